"""The cluster's identity and clock, and its memory of the past: tasks, destroys and usage."""

from collections.abc import Callable
from datetime import UTC, datetime

from tenure_demo.control.handle import Handle, on_loop
from tenure_demo.records import ROOT, Destroy, Guest
from tenure_demo.standin.base import copy_of
from tenure_demo.standin.listing import new_fingerprint
from tenure_demo.standin.usage import RATES, UsagePeriod


class History(Handle):
    @on_loop
    def identity(self) -> str:
        """The fingerprint that `certificates/info` gives for the CA. Each cluster has its own."""
        return self._pve.ca_fingerprint

    @on_loop
    def set_identity(self, fingerprint: str | None = None, *, readable: bool = True) -> None:
        """Report this CA, or a new one as after a reinstall. TLS and the token go on working.

        A CA that is not `readable` is left out of the answer.
        """
        self._pve.ca_fingerprint = fingerprint or new_fingerprint()
        self._pve.ca_is_readable = readable

    @on_loop
    def now(self) -> datetime:
        """The cluster's time: that of `time`, the Date header, tasks, snapshots and `rrddata`."""
        return datetime.fromtimestamp(self._pve.now(), UTC)

    @on_loop
    def follow_clock(self, now: Callable[[], datetime]) -> None:
        """Take the time from `now`, such as a test clock's, instead of from this machine."""
        self._pve.clock = lambda: now().timestamp()

    @on_loop
    def set_clock_offset(self, seconds: float) -> None:
        """Run this far ahead of the clock that is followed. A negative number runs behind."""
        self._pve.clock_offset = seconds

    @on_loop
    def add_task(
        self,
        task_type: str,
        vmid: int | str = "",
        *,
        node: str = "pve1",
        user: str = ROOT,
        at: datetime | None = None,
        exitstatus: str = "OK",
    ) -> None:
        """Put a finished task into a node's history. Seeing another's task needs Sys.Audit."""
        started = int(at.timestamp()) if at else None
        self._pve.add_ended_task(node, task_type, vmid, user, started, exitstatus)

    @on_loop
    def restore_task(self, upid: str, exitstatus: str = "OK") -> None:
        """Put a finished task into its node's history, under the ID that it had."""
        self._pve.restore_task(upid, exitstatus)

    @on_loop
    def truncate_task_history(self, keep: int = 0) -> None:
        """Keep only each node's newest finished tasks in its list. A known UPID can still be read.

        Nodes do this by themselves beyond `Settings.history_length`.
        """
        pve = self._pve
        kept = {task["upid"] for node in pve.nodes for task in pve.history_of(node)[:keep]}
        pve.unlisted_tasks |= pve.tasks.keys() - pve.workers.keys() - kept

    @on_loop
    def destroys(self) -> list[Destroy]:
        """Every destroy that removed a guest, in order. `delete()` counts as one by root@pam."""
        return list(self._pve.destroys)

    @on_loop
    def guests_that_ran(self) -> list[Guest]:
        """Every guest that has ever run, the destroyed ones first. A backup is not a run."""
        guests = [x.guest for x in self._pve.destroys] + list(map(copy_of, self._pve._guests()))
        return [guest for guest in guests if guest.has_run]

    @on_loop
    def set_usage(self, /, vmid: int, **figures: float) -> None:
        """Set what the listing and the status report, until the guest next starts or stops.

        `cpu` is a share of the guest's cores, `mem` is bytes and `uptime` seconds. `netin`,
        `netout`, `diskread` and `diskwrite` count bytes since the start.
        """
        _check_names(figures, (*RATES, "uptime"))
        self._existing(vmid).stats.update(figures)

    @on_loop
    def add_usage_history(
        self, /, vmid: int, start: datetime, end: datetime, **rates: float
    ) -> None:
        """Fill a period of `rrddata`, which otherwise has only gaps.

        The names are those of `set_usage`, with counters as bytes a second. The others are 0.
        """
        _check_names(rates, RATES)
        period = UsagePeriod(start.timestamp(), end.timestamp(), dict.fromkeys(RATES, 0.0) | rates)
        self._pve.usage_history.setdefault(vmid, []).append(period)


def _check_names(figures: dict[str, float], known: tuple[str, ...]) -> None:
    if unknown := figures.keys() - known:
        raise TypeError(f"{min(unknown)} is not one of {', '.join(known)}")
