"""The private folder of one run. It lasts from before the job's row until after its seal."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tenure.files import make_state_folder, unwritable


class RunFolder:
    def __init__(self, state_dir: Path, job_id: str) -> None:
        self.state_dir = state_dir
        self.job_id = job_id
        self.path = state_dir / "runs" / job_id
        self.runner = self.path / "runner"
        """ansible-runner's private data folder, which a container can write."""
        self.secrets = self.path / "secrets"
        self.artifacts = self.runner / "artifacts" / job_id

    @property
    def container(self) -> str:
        return f"ansible_runner_{self.job_id}"

    @contextmanager
    def create(self) -> Iterator[None]:
        """Make the folder, and hold the lock that shows its launcher to be alive."""
        make_state_folder(self.state_dir, "runs")
        # Under a name that no sweep looks at, until it is locked.
        draft = self.path.with_name(f".{self.job_id}")
        try:
            draft.mkdir(mode=0o700)
        except OSError as error:
            raise unwritable(draft, error) from None
        with _lock(draft):
            draft.rename(self.path)
            yield

    @contextmanager
    def if_abandoned(self) -> Iterator[bool]:
        """Yield whether its launcher is dead. Another account's folder never counts."""
        with _lock(self.path) as taken:
            yield taken

    def write(self, folder: Path, files: Mapping[str, str]) -> None:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for name, text in files.items():
                (folder / name).touch(mode=0o600)
                (folder / name).write_text(text, encoding="utf-8")
        except OSError as error:
            raise unwritable(folder, error) from None

    def remove_secrets(self) -> None:
        shutil.rmtree(self.secrets, ignore_errors=True)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


def run_folders(state_dir: Path) -> list[RunFolder]:
    return [RunFolder(state_dir, path.name) for path in sorted(state_dir.glob("runs/[0-9]*"))]


@contextmanager
def _lock(folder: Path) -> Iterator[bool]:
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        yield False
        return
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
    finally:
        os.close(descriptor)
