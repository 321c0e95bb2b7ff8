"""Folders under the state directory, which several accounts may share."""

import os
import stat
from pathlib import Path

from tenure.errors import InvalidError


def make_state_folder(state_dir: Path, name: str) -> Path:
    """A new state directory is private. What is made inside an existing one takes on its mode."""
    folder = state_dir / name
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)
            if folder.stat().st_uid == os.getuid():
                folder.chmod(stat.S_IMODE(state_dir.stat().st_mode))
    except OSError as error:
        raise unwritable(folder, error) from None
    return folder


def make_shared_file(path: Path) -> None:
    """Create an empty file that whoever may use its folder may use."""
    try:
        descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)
    except FileExistsError:
        return
    except OSError as error:
        raise unwritable(path, error) from None
    os.fchmod(descriptor, path.parent.stat().st_mode & 0o666)
    os.close(descriptor)


def unwritable(path: Path, error: OSError) -> InvalidError:
    return InvalidError(
        "unwritable",
        f"{path} cannot be written: {error.strerror}.",
        "Check the permissions and the free space there.",
    )
