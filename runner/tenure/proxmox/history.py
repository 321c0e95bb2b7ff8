"""What a node remembers of a guest's tasks, and what time the cluster has.

A node keeps only its last 500 to 1,100 tasks, and without Sys.Audit it shows a token only its own.
So a task that is listed proves something, and one that is missing may not.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from tenure.proxmox.client import Proxmox, TaskEnd
from tenure.proxmox.errors import ForbiddenError, ProxmoxError
from tenure.proxmox.guest import GuestRef

STARTS = ("qmstart", "vzstart", "hastart", "qmresume", "vzresume", "qmreboot", "vzreboot")
RESTORES = ("qmrestore", "vzrestore")
STOPS = ("qmstop", "vzstop", "hastop", "qmshutdown", "vzshutdown")
DESTROYS = ("qmdestroy", "vzdestroy")
CREATES = ("qmclone", "qmcreate", "vzclone", "vzcreate")
OTHER_USES = (
    *("qmsnapshot", "vzsnapshot", "qmrollback", "vzrollback", "qmdelsnapshot", "vzdelsnapshot"),
    *("qmigrate", "vzmigrate", "hamigrate", "qmmove", "move_volume"),
)

# A rollback replaces the disks, and starts a VM with no task of its own if memory was saved.
_REVIVALS = (*STARTS, *RESTORES, "qmrollback", "vzrollback")

_ALL = 2000
_KILLED = ("", "unknown", "unexpected status", "RUNNING", "running")


@dataclass(frozen=True)
class PastTask:
    upid: str
    type: str
    started: int
    ended: int | None
    exit_status: str

    @property
    def succeeded(self) -> bool:
        return TaskEnd(self.exit_status).succeeded

    @property
    def failed(self) -> bool:
        """False too where its end is not known."""
        return not self.succeeded and self.exit_status not in _KILLED


def tasks_since(proxmox: Proxmox, ref: GuestRef, since: int) -> list[PastTask]:
    """The tasks on this VMID that the guest's node lists, oldest first."""
    tasks = _tasks(proxmox, ref.node, vmid=ref.vmid, since=since, limit=_ALL)
    return [task for task in tasks if task.started >= since]


def tasks_until(proxmox: Proxmox, node: str, until: int) -> list[PastTask]:
    """Any guest's. They tell how far back the node's list reaches."""
    return [
        task for task in _tasks(proxmox, node, until=until, limit=_ALL) if task.started <= until
    ]


def has_run_since(proxmox: Proxmox, ref: GuestRef, moment: datetime) -> bool:
    """Whether the node lists a start, a restore or a rollback after that moment."""
    tasks = tasks_since(proxmox, ref, int(moment.timestamp()) + 1)
    return any(task.type in _REVIVALS and not task.failed for task in tasks)


def has_run_anywhere_since(proxmox: Proxmox, ref: GuestRef, moment: datetime) -> bool:
    """A guest's tasks stay behind when it moves, so this asks every node that is online."""
    online = {row["node"] for row in proxmox.api.get("nodes") if row.get("status") == "online"}
    return any(
        has_run_since(proxmox, replace(ref, node=node), moment)
        for node in sorted({ref.node, *online})
    )


def shows_all_tasks(proxmox: Proxmox, node: str) -> bool:
    return "Sys.Audit" in proxmox.privileges(f"/nodes/{node}")


def start_of(upid: str) -> int:
    """When a task began, by its node's clock."""
    return int(upid.split(":")[4], 16)


def cluster_time(proxmox: Proxmox) -> datetime | None:
    """A reverse proxy may rewrite the Date header, so that is only the second choice."""
    try:
        return datetime.fromtimestamp(proxmox.api.get("nodes", "localhost", "time")["time"], UTC)
    except (ForbiddenError, ProxmoxError):
        return proxmox.api.cluster_time


def _tasks(proxmox: Proxmox, node: str, **filters: int) -> list[PastTask]:
    rows: list[dict[str, Any]] = proxmox.api.get("nodes", node, "tasks", source="all", **filters)
    # Within one second, the order is that of their processes.
    rows.sort(key=lambda row: [int(row.get(key) or 0) for key in ("starttime", "pstart", "pid")])
    return [
        PastTask(
            row["upid"],
            row.get("type", ""),
            int(row.get("starttime") or 0),
            row.get("endtime"),
            str(row.get("status") or ""),
        )
        for row in rows
    ]
