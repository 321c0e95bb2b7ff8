"""Every write that tenure can send. Building a call sends nothing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from tenure.model.vm import Kind
from tenure.proxmox.guest import Guest, GuestRef

Method = Literal["GET", "POST", "PUT", "DELETE"]
Params = Mapping[str, str | int | bool | None]

_GUEST_PATH_LENGTH = 4


@dataclass(frozen=True)
class Call:
    method: Method
    path: tuple[str | int, ...]
    params: Params = field(default_factory=dict, repr=False)

    @property
    def destroys_guest(self) -> bool:
        return self.destroys_data and self.method == "DELETE" and not self.path[_GUEST_PATH_LENGTH:]

    @property
    def vmid(self) -> str | int:
        return self.path[_GUEST_PATH_LENGTH - 1]

    @property
    def freed_keys(self) -> list[str]:
        """To delete an `unusedN` key is to free its volume."""
        return re.findall(r"unused\d*", str(self.params.get("delete") or ""))

    @property
    def destroys_data(self) -> bool:
        """Judged from the request itself, so that no new step can forget to declare it."""
        below_guest = self.path[_GUEST_PATH_LENGTH:]
        if self.path[:1] == ("nodes",) and self.path[2:3] == ("tasks",):
            return False
        if self.method == "DELETE":
            return below_guest[:1] != ("firewall",)
        frees_disk = bool(self.freed_keys)
        overwrites = any(self.params.get(key) for key in ("force", "archive", "restore"))
        return frees_disk or overwrites or below_guest[-1:] in (("rollback",), ("unlink",))


def clone(template: GuestRef, params: Params) -> Call:
    return Call("POST", (*template.path, "clone"), params)


def create(node: str, kind: Kind, params: Params) -> Call:
    return Call("POST", ("nodes", node, kind), params)


def configure(guest: Guest, params: Params, *, allocates: bool = False) -> Call:
    """The digest makes Proxmox refuse the write if the guest is no longer the one that was read."""
    method: Method = "POST" if allocates and not guest.is_container else "PUT"
    return Call(
        method, (*guest.ref.path, "config"), {**params, "digest": guest.config.get("digest")}
    )


def resize(guest: Guest, slot: str, mib: int) -> Call:
    """The size is absolute, so sending it twice is safe."""
    size = f"{mib // 1024}G" if mib % 1024 == 0 else f"{mib}M"
    params = {"disk": slot, "size": size, "digest": guest.config.get("digest")}
    return Call("PUT", (*guest.ref.path, "resize"), params)


def start(ref: GuestRef) -> Call:
    return Call("POST", (*ref.path, "status", "start"))


def resume(ref: GuestRef) -> Call:
    return Call("POST", (*ref.path, "status", "resume"))


def force_stop(ref: GuestRef) -> Call:
    return Call("POST", (*ref.path, "status", "stop"))


def abort_task(node: str, upid: str) -> Call:
    return Call("DELETE", ("nodes", node, "tasks", upid))


def shut_down(ref: GuestRef, timeout: int) -> Call:
    return Call("POST", (*ref.path, "status", "shutdown"), {"timeout": timeout, "forceStop": True})


def reboot(ref: GuestRef, timeout: int) -> Call:
    return Call("POST", (*ref.path, "status", "reboot"), {"timeout": timeout})


def destroy(ref: GuestRef) -> Call:
    # Purged from HA and backup jobs, which would otherwise pass to the VMID's next holder.
    # Never `destroy-unreferenced-disks`: it frees anybody's volume that bears this VMID.
    return Call("DELETE", ref.path, {"purge": True})


def snapshot(ref: GuestRef, name: str) -> Call:
    return Call("POST", (*ref.path, "snapshot"), {"snapname": name})


def roll_back(ref: GuestRef, name: str) -> Call:
    return Call("POST", (*ref.path, "snapshot", name, "rollback"))


def delete_snapshot(ref: GuestRef, name: str) -> Call:
    return Call("DELETE", (*ref.path, "snapshot", name))
