"""The steps that plans are made of.

A step is no action but a goal: shown the guest, it names the one request that is still needed. So
the driver can look before every write, look again after a lost answer, and read success back.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from pydantic import SecretStr

from tenure.errors import RefusedError
from tenure.lifecycle.config_diff import DesiredConfig, differences
from tenure.model.vm import Vm
from tenure.proxmox import calls
from tenure.proxmox.calls import Call
from tenure.proxmox.client import Proxmox
from tenure.proxmox.guest import Guest

SHUTDOWN_SECONDS = 60
# Under HA a power task only hands the request on, and the guest follows later.
_HA_SECONDS = 120


@dataclass(frozen=True)
class Seen:
    """A guest that has just passed the identity check."""

    proxmox: Proxmox
    vm: Vm
    guest: Guest
    at: float
    """When the look began, in seconds since the epoch."""

    @cached_property
    def running(self) -> bool:
        return self.proxmox.is_running(self.guest.ref)

    def has_snapshot(self, name: str) -> bool:
        return any(snapshot.name == name for snapshot in self.proxmox.snapshots(self.guest.ref))


class Step:
    verb: ClassVar[str]
    repeatable: ClassVar[bool] = True
    """Whether it may be sent again when its answer was lost."""
    suits_hibernated: ClassVar[bool] = False
    """Whether it can be taken behind the lock that a hibernated guest keeps."""

    def call(self, seen: Seen) -> Call | None:
        raise NotImplementedError

    def reached(self, seen: Seen) -> bool:
        return self.call(seen) is None

    def patience(self) -> float:
        """Seconds that the goal may take to show after the task has ended."""
        return 0


class _PowerStep(Step):
    def patience(self) -> float:
        return _HA_SECONDS


@dataclass(frozen=True)
class Configure(Step):
    verb = "configuring"
    desired: DesiredConfig

    def call(self, seen: Seen) -> Call | None:
        found = differences(self.desired, seen.vm, seen.guest)
        keys = {key: value for difference in found for key, value in difference.keys.items()}
        if not keys:
            return None
        deleted = ",".join(key for key, value in keys.items() if value is None)
        allocates = any(difference.allocates for difference in found)
        return calls.configure(seen.guest, keys | {"delete": deleted or None}, allocates=allocates)

    def reached(self, seen: Seen) -> bool:
        if not differences(self.desired, seen.vm, seen.guest):
            return True
        return not differences(self.desired, seen.vm, seen.proxmox.with_pending(seen.guest))


def configuring(desired: DesiredConfig) -> list[Step]:
    """A new CD drive would put itself into the old boot order, so a new order comes after it."""
    request = desired.request
    if request.boot and "media=cdrom" in " ".join((request.options or {}).values()):
        return [Configure(replace(desired, request=request.without("boot"))), Configure(desired)]
    return [Configure(desired)]


@dataclass(frozen=True)
class SetPassword(Step):
    verb = "setting the password"
    password: SecretStr

    def call(self, seen: Seen) -> Call:
        return calls.configure(seen.guest, {"cipassword": self.password.get_secret_value()})

    def reached(self, seen: Seen) -> bool:
        return bool(seen.guest.text("cipassword"))


@dataclass(frozen=True)
class Grow(Step):
    verb = "growing a disk"
    slot: str
    mib: int

    def call(self, seen: Seen) -> Call | None:
        disk = seen.guest.disks.get(self.slot)
        if disk and disk.size_mib >= self.mib:
            return None
        return calls.resize(seen.guest, self.slot, self.mib)


class Start(_PowerStep):
    verb = "starting"
    suits_hibernated = True

    def call(self, seen: Seen) -> Call | None:
        return None if seen.running else calls.start(seen.guest.ref)


@dataclass(frozen=True)
class ShutDown(_PowerStep):
    verb = "shutting down"
    timeout: int = SHUTDOWN_SECONDS

    def call(self, seen: Seen) -> Call | None:
        return calls.shut_down(seen.guest.ref, self.timeout) if seen.running else None

    def patience(self) -> float:
        return self.timeout + super().patience()


@dataclass(frozen=True)
class ForceStop(_PowerStep):
    verb = "stopping"
    suits_hibernated = True
    to_delete: bool = False

    def call(self, seen: Seen) -> Call | None:
        if self.to_delete:
            check_unprotected(seen.vm, seen.guest)
        return calls.force_stop(seen.guest.ref) if seen.running else None


@dataclass(frozen=True)
class Reboot(_PowerStep):
    """Its task covers only the shutdown. Another process then starts the guest."""

    verb = "rebooting"
    repeatable = False
    timeout: int = SHUTDOWN_SECONDS

    def call(self, seen: Seen) -> Call:
        ref = seen.guest.ref
        return calls.reboot(ref, self.timeout) if seen.running else calls.start(ref)

    def reached(self, seen: Seen) -> bool:
        return seen.running


class Unprotect(Step):
    """Only for undoing a guest that was never handed over."""

    verb = "lifting the template's protection"

    def call(self, seen: Seen) -> Call | None:
        protected = seen.guest.flag("protection")
        return calls.configure(seen.guest, {"protection": 0}) if protected else None


class Destroy(Step):
    """Its goal shows as the LostError of the next look."""

    verb = "destroying"
    suits_hibernated = True

    def call(self, seen: Seen) -> Call:
        check_unprotected(seen.vm, seen.guest)
        return calls.destroy(seen.guest.ref)


@dataclass(frozen=True)
class TakeSnapshot(Step):
    verb = "taking a snapshot"
    name: str

    def call(self, seen: Seen) -> Call | None:
        return None if seen.has_snapshot(self.name) else calls.snapshot(seen.guest.ref, self.name)


@dataclass(frozen=True)
class DeleteSnapshot(Step):
    verb = "deleting a snapshot"
    name: str

    def call(self, seen: Seen) -> Call | None:
        ref = seen.guest.ref
        return calls.delete_snapshot(ref, self.name) if seen.has_snapshot(self.name) else None


@dataclass(frozen=True)
class RollBack(Step):
    verb = "rolling back"
    name: str

    def call(self, seen: Seen) -> Call:
        return calls.roll_back(seen.guest.ref, self.name)

    def reached(self, seen: Seen) -> bool:
        return seen.guest.text("parent") in ("", self.name) and not seen.guest.text("lock")


def check_unprotected(vm: Vm, guest: Guest) -> None:
    if guest.flag("protection"):
        raise RefusedError(
            "protected",
            f"{vm.name} is protected against deletion in Proxmox.",
            f"An admin can lift that with `{admin_tool(vm)} set {vm.vmid} --protection 0`.",
        )


def admin_tool(vm: Vm) -> str:
    return "pct" if vm.kind == "lxc" else "qm"
