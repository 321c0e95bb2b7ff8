"""Run the stand-in cluster in a child process, so that this one imports no server code."""

import contextlib
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tenure.demo.records import Connection
from tenure.errors import FailedError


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

    def _read_line(self) -> Any:
        if self._child.stdout and (line := self._child.stdout.readline()):
            return json.loads(line)
        raise FailedError(
            "stand-in-ended",
            "The stand-in cluster ended unexpectedly.",
            "Check that tenure is installed with its extra: pip install 'tenure[demo]'.",
        )


@contextlib.contextmanager
def cluster_process(folder: Path | None = None, **options: float) -> Iterator[ClusterProcess]:
    """`options` are those of `tenure.demo.server`, such as `latency=0.01, clone_seconds=2`."""
    command = [sys.executable, "-m", "tenure.demo.server"]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command += [f"--folder={folder}"] if folder else []
    # In its own session, so that it outlives a Ctrl-C for as long as its clients need to undo.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as child:
        try:
            yield ClusterProcess(child)
        finally:
            child.terminate()
