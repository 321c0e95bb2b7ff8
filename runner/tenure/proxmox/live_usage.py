"""What a running guest uses right now."""

from tenure.model.record import Record
from tenure.proxmox.client import Proxmox, power_of
from tenure.proxmox.guest import GuestRef


class LiveUsage(Record):
    uptime_seconds: int
    cpu_percent: float
    """Of all its cores together."""
    memory_mib: int
    network_in_bytes: int
    """Like the bytes out, counted since the guest's start."""
    network_out_bytes: int


def live_usage(proxmox: Proxmox, ref: GuestRef) -> LiveUsage | None:
    """None for a guest that is stopped."""
    status = proxmox.api.get(*ref.path, "status", "current")
    if power_of(status) == "stopped":
        return None

    def figure(name: str) -> float:
        return float(status.get(name) or 0)

    return LiveUsage(
        uptime_seconds=int(figure("uptime")),
        cpu_percent=round(100 * figure("cpu"), 1),
        memory_mib=round(figure("mem") / 2**20),
        network_in_bytes=int(figure("netin")),
        network_out_bytes=int(figure("netout")),
    )
