"""Times commands, and weighs all the processes that they start."""

import ctypes
import os
import statistics
import subprocess
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
# The reads that pveproxy hands to pvedaemon, which has three workers.
_QUEUED_READS = ("/{upid}/status", "/status/current", "/storage", "/content", "/feature")


@dataclass(frozen=True)
class Command:
    words: list
    environment: dict = field(default_factory=dict)
    status: int = 0

    def start(self, output):
        words = list(map(str, self.words))
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
        return subprocess.Popen(words, env=os.environ | self.environment, **options)


@dataclass
class Figure:
    seconds: list = field(default_factory=list)
    requests: Counter = field(default_factory=Counter)
    peak_mib: float = 0
    cpu_seconds: list = field(default_factory=list)
    output: str = ""

    @property
    def median(self):
        return statistics.median(self.seconds)

    @property
    def cpu(self):
        return statistics.median(self.cpu_seconds)

    def __str__(self):
        spread = f"{min(self.seconds):.2f}-{max(self.seconds):.2f}"
        requests = self.requests.total()
        return f"{self.median:.2f} s ({spread}) | {requests:,} | {self.peak_mib:.0f} MiB"

    @property
    def queued_reads_per_write(self):
        queued = sum(n for name, n in self.requests.items() if name.endswith(_QUEUED_READS))
        return queued / sum(n for name, n in self.requests.items() if not name.startswith("GET"))


class Meter:
    def __init__(self, cluster, folder, runs):
        self._cluster = cluster
        self._log = folder / "output"
        self._runs = runs
        # podman's monitor leaves its parent. This keeps it, and so the container, among ours.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def compare(self, *cases):
        """Each case is `(command, afterwards)`."""
        return compare(self._runs, *((self, *case) for case in cases))

    def add_run(self, figure, command, *, weigh):
        self._cluster.take_counts()
        spent = _children_cpu_seconds()
        seconds, peak = self._run(command, weigh=weigh)
        spent = _children_cpu_seconds() - spent
        figure.requests = self._cluster.take_counts()
        figure.output = self._log.read_text()
        if weigh:
            figure.peak_mib = peak
        else:
            figure.seconds.append(seconds)
            figure.cpu_seconds.append(spent)

    def run(self, command):
        self._run(command, weigh=False)

    def _run(self, command, *, weigh):
        others, peak = _descendants(), 0
        with self._log.open("w") as log:
            started = time.perf_counter()
            process = command.start(log)
            while weigh and process.poll() is None:
                peak = max(peak, sum(map(_proportional_mib, _descendants() - others)))
                time.sleep(0.02)
            status = process.wait()
            seconds = time.perf_counter() - started
        if status != command.status:
            raise SystemExit(
                f"{command.words[:3]} exited {status}:\n{self._log.read_text()[-3000:]}"
            )
        return seconds, peak


def compare(runs, *cases):
    """Measure each `(meter, command, afterwards)`, taking turns so that drift meets all alike.

    The first round warms caches and weighs memory. Sampling costs time, so it is not timed.
    """
    figures = [Figure() for _ in cases]
    for number in range(runs + 1):
        for figure, (meter, command, afterwards) in zip(figures, cases, strict=True):
            meter.add_run(figure, command, weigh=number == 0)
            afterwards()
    return figures


def _children_cpu_seconds():
    """Of those that have ended. podman's monitor, which counts its container's, is one."""
    for pid in _descendants():
        with suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "conmon\n":
                os.waitpid(pid, 0)
    times = os.times()
    return times.children_user + times.children_system


def _descendants(pid=None):
    found = set()
    with suppress(OSError):
        for thread in Path(f"/proc/{pid or os.getpid()}/task").iterdir():
            for child in map(int, (thread / "children").read_text().split()):
                found |= {child, *_descendants(child)}
    return found


def _proportional_mib(pid):
    """PSS, which counts a page that forked workers share once."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
            if line.startswith("Pss:"):
                return int(line.split()[1]) / 1024
    return 0
