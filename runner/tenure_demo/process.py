"""Run the stand-in cluster in a child process, so that this one imports no server code."""

import contextlib
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from tenure.errors import FailedError
from tenure_demo.records import Connection


class ClusterProcess:
    def __init__(self, child: "subprocess.Popen[str]") -> None:
        self._child = child
        self.pid = child.pid
        fields = self._read_line()
        paths = {name: Path(fields[name]) for name in ("ca_file", "token_file")}
        self.connection = Connection(**fields | paths)

    def take_counts(self) -> Counter[str]:
        """Requests since the last call, by endpoint, such as "GET /nodes/{node}/qemu"."""
        print("counts", file=self._child.stdin, flush=True)
        return Counter(self._read_line())

    def close(self) -> None:
        with self._child:
            self._child.terminate()

    def _read_line(self) -> Any:
        if self._child.stdout and (line := self._child.stdout.readline()):
            return json.loads(line)
        raise FailedError(
            "stand_in_ended",
            "The stand-in cluster ended unexpectedly.",
            "Check that tenure is installed with its extra: in a clone, pip install '.[demo]'.",
        )


def start_cluster(
    folder: Path | None, *, detached: bool = False, **options: float
) -> ClusterProcess:
    """`options` are those of `tenure_demo.server`, such as `latency=0.01, clone_seconds=2`.

    Unless it is `detached`, it ends with this process at the latest.
    """
    command = [sys.executable, "-m", "tenure_demo.server"]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command += [f"--folder={folder}"] if folder else []
    command += ["--detached"] if detached else []
    child = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # A detached one must not hold open the pipe of whoever reads this process's errors.
        stderr=subprocess.DEVNULL if detached else None,
        text=True,
        # In its own session, so that it outlives a Ctrl-C for as long as its clients need to undo.
        start_new_session=True,
    )
    return ClusterProcess(child)


def cluster_process(
    folder: Path | None = None, **options: float
) -> contextlib.closing[ClusterProcess]:
    return contextlib.closing(start_cluster(folder, detached=False, **options))
