"""What a guest used over time, from the round-robin database of its node."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

from tenure.model.record import Record, Time
from tenure.proxmox.client import Proxmox
from tenure.proxmox.guest import GuestRef

TIMEFRAMES = {
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(days=7),
    "month": timedelta(days=30),
    "year": timedelta(days=360),
}
"""How far back each of Proxmox's archives reaches at least, finest first."""


class UsagePoint(Record):
    """A figure is None where nothing was measured, as while the guest was stopped."""

    time: Time
    cpu: float | None
    """From 0 to 1, of all its cores together."""
    memory_mib: float | None
    net_in: float | None
    """Bytes per second."""
    net_out: float | None


def timeframe_for(within: timedelta) -> str:
    """The finest archive that reaches back so far, else the longest."""
    return next((name for name, span in TIMEFRAMES.items() if span >= within), "year")


def usage_points(
    proxmox: Proxmox, ref: GuestRef, timeframe: str, since: datetime, *, peak: bool = False
) -> list[UsagePoint]:
    """The points whose whole interval lies after `since`, oldest first.

    Proxmox keeps the history by VMID and never clears it, so what is older than a guest's creation
    was another guest's.
    """
    function = "MAX" if peak else "AVERAGE"
    rows = proxmox.api.get(*ref.path, "rrddata", timeframe=timeframe, cf=function)
    rows.sort(key=lambda row: row["time"])
    # A point covers the time since the one before it.
    return [_point(row) for last, row in pairwise(rows) if last["time"] >= since.timestamp()]


def _point(row: Mapping[str, Any]) -> UsagePoint:
    def figure(key: str, unit: int = 1) -> float | None:
        return None if row.get(key) is None else float(row[key]) / unit

    return UsagePoint(
        time=datetime.fromtimestamp(row["time"], UTC),
        cpu=figure("cpu"),
        memory_mib=figure("mem", 2**20),
        net_in=figure("netin"),
        net_out=figure("netout"),
    )
