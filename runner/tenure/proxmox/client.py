"""The questions that tenure asks a cluster, with the answers parsed once."""

import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from tenure.clock import Clock
from tenure.model.cluster import ProxmoxAccess
from tenure.model.sitefile import SiteFile
from tenure.proxmox import properties
from tenure.proxmox.calls import Call
from tenure.proxmox.errors import ProxmoxError
from tenure.proxmox.guest import Guest, GuestRef
from tenure.proxmox.listing import Listing

if TYPE_CHECKING:
    from tenure.proxmox.connection import Connection

T = TypeVar("T")
R = TypeVar("R")
Check = Callable[["Proxmox"], None]
Power = Literal["running", "paused", "stopped"]

# QEMU's states in which the guest is in memory and does not run.
_PAUSED = ("paused", "suspended", "prelaunch", "io-error")
_LOG_LINES = 5000
_CHECK_WAIT_SECONDS = 1


@dataclass(frozen=True)
class Snapshot:
    name: str
    taken: datetime | None
    with_memory: bool


@dataclass(frozen=True)
class TaskEnd:
    exit_status: str

    @property
    def warned(self) -> bool:
        return self.exit_status.startswith("WARNINGS")

    @property
    def succeeded(self) -> bool:
        return self.exit_status == "OK" or self.warned


class Proxmox:
    def __init__(
        self, connection: "Connection", access: ProxmoxAccess, check: Check | None = None
    ) -> None:
        """`check` may refuse the cluster. It runs before the first request to each URL."""
        self._connection = connection
        self._access = access
        self._check = check
        self._checked: set[str] = set()
        self._checking = threading.Lock()

    @classmethod
    def of_site(cls, file: SiteFile, clock: Clock, check: Check | None = None) -> Self:
        from tenure.proxmox.connection import Connection  # Most refusals need no HTTP client.

        access = file.site.proxmox
        return cls(Connection(access, file.api_secret(), file.ca_file, clock), access, check)

    @property
    def api(self) -> "Connection":
        self.check_cluster()
        return self._connection

    def check_cluster(self) -> None:
        if self._check and self._connection.url not in self._checked:
            self._run(self._check)

    def close(self) -> None:
        self._connection.close()

    def _run(self, check: Check) -> None:
        unchecked = Proxmox(self._connection, self._access)
        # While the cluster is down, each thread fails by itself and none waits for the others.
        if self._checking.acquire(timeout=_CHECK_WAIT_SECONDS):
            try:
                if self._connection.url not in self._checked:
                    check(unchecked)
                    self._checked.add(self._connection.url)
            finally:
                self._checking.release()
        else:
            check(unchecked)

    def each(self, ask: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Ask about many things side by side. The answers keep the order of `items`."""
        items = list(items)
        if len(items) < 2:
            return [ask(item) for item in items]
        pool = ThreadPoolExecutor(self._access.parallel)
        try:
            return list(pool.map(ask, items))
        finally:
            pool.shutdown(cancel_futures=True)

    def listing(self, only: str | None = None) -> Listing:
        return Listing.parse(self.api.get("cluster", "resources", type=only))

    def vmid_is_free(self, vmid: int) -> bool:
        """The one answer that no ACL filters."""
        try:
            self.api.get("cluster", "nextid", vmid=vmid)
        except ProxmoxError as error:
            if error.vmid_taken:
                return False
            raise
        return True

    def guest(self, ref: GuestRef, *, snapshot: str | None = None) -> Guest:
        """The configuration, with pending values shown as if they were in force."""
        return Guest(ref, self.api.get(*ref.path, "config", snapshot=snapshot))

    def guest_in_force(self, ref: GuestRef) -> Guest:
        return Guest(ref, self.api.get(*ref.path, "config", current=True))

    def with_pending(self, guest: Guest) -> Guest:
        """`guest` with every value that waits for a restart, from the list that names them."""
        config = dict(guest.config)
        for row in self.api.get(*guest.ref.path, "pending"):
            if row.get("delete"):
                config.pop(row["key"], None)
            elif "pending" in row:
                config[row["key"]] = row["pending"]
        return Guest(guest.ref, config)

    def power(self, ref: GuestRef) -> Power:
        """Live, unlike the listing."""
        return power_of(self.api.get(*ref.path, "status", "current"))

    def is_running(self, ref: GuestRef) -> bool:
        """True for a paused guest too."""
        return self.power(ref) != "stopped"

    def snapshots(self, ref: GuestRef) -> list[Snapshot]:
        rows = sorted(self.api.get(*ref.path, "snapshot"), key=lambda row: row.get("snaptime", 0))
        return [
            Snapshot(
                row["name"],
                datetime.fromtimestamp(row["snaptime"], UTC) if "snaptime" in row else None,
                properties.flag(row.get("vmstate")),
            )
            for row in rows
            if row["name"] != "current"
        ]

    def send(self, call: Call) -> str | None:
        """Send a write, once. Return the ID of its task, if it started one."""
        answer = self.api.request(call.method, call.path, call.params)
        return answer if isinstance(answer, str) and answer.startswith("UPID:") else None

    def task_end(self, upid: str) -> TaskEnd | None:
        """How the task ended, or None while it runs."""
        answer = self.api.get(*_task_path(upid), "status")
        if answer.get("status") == "running" or not answer.get("exitstatus"):
            return None
        return TaskEnd(str(answer["exitstatus"]))

    def task_log(self, upid: str) -> list[str]:
        rows = self.api.get(*_task_path(upid), "log", limit=_LOG_LINES)
        return [str(row.get("t", "")) for row in rows]

    def has_running_task(self, node: str, vmid: int) -> bool:
        """A clone's task is filed under its template's VMID. An open console does not count."""
        return any("proxy" not in row.get("type", "") for row in self.running_tasks(node, vmid))

    def running_tasks(self, node: str, vmid: int | None = None) -> list[dict[str, Any]]:
        rows = self.api.get("nodes", node, "tasks", source="active", vmid=vmid, limit=1000)
        return [row for row in rows if not row.get("endtime")]

    def privileges(self, path: str) -> set[str]:
        """What the token holds on an ACL path. The flags only say what passes down."""
        return set(self.api.get("access", "permissions", path=path).get(path, {}))


def power_of(status: Mapping[str, Any]) -> Power:
    """`status` alone says `running` of a paused VM, and of a stopped one during its backup."""
    machine = status.get("qmpstatus")
    in_backup = status.get("lock") == "backup" and machine in ("prelaunch", "shutdown")
    if status.get("status") == "stopped" or in_backup:
        return "stopped"
    return "paused" if machine in _PAUSED else "running"


def node_of_task(upid: str) -> str:
    return upid.split(":")[1]


def _task_path(upid: str) -> tuple[str, ...]:
    return "nodes", node_of_task(upid), "tasks", upid
