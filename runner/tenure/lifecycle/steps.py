"""The steps that plans are made of.

A step is a goal: given the guest, it returns the one request that is still needed. So the step
runner can read before every write, read again after a lost answer, and check the result.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from pydantic import SecretStr

from tenure.errors import FailedError, RefusedError
from tenure.ledger.stored import StepName
from tenure.lifecycle.config_diff import DesiredConfig, differences
from tenure.lifecycle.guest_state import GuestState
from tenure.model.job_request import SHUTDOWN_SECONDS
from tenure.model.vm import Vm
from tenure.proxmox import calls
from tenure.proxmox.calls import Call
from tenure.proxmox.guest import Guest

# Under HA a power task only hands the request on, and the guest follows later.
_HA_SECONDS = 120


class HibernatedError(FailedError):
    def __init__(self, vm: Vm) -> None:
        hint = f"Run `tenure start {vm.name}` first."
        super().__init__("locked", f"{vm.name} is hibernated.", hint)


class Step:
    stored_as: ClassVar[StepName]
    verb: ClassVar[str]
    """What progress shows."""
    repeatable: ClassVar[bool] = True
    """Whether it may be sent again when its answer was lost."""
    suits_hibernated: ClassVar[bool] = False
    """Whether it can be taken behind the lock that a hibernated guest keeps."""
    can_be_put_back: ClassVar[bool] = False
    """Whether the keys that it writes get their old values again if the change fails."""
    boots: ClassVar[bool] = False
    """Whether it starts the guest, which must have its IP filter by then."""

    def call(self, state: GuestState) -> Call | None:
        raise NotImplementedError

    def reached(self, state: GuestState) -> bool:
        return self.call(state) is None

    def patience(self) -> float:
        """Seconds that the goal may take to show after the task has ended."""
        return 0

    def passes_lock(self, state: GuestState) -> bool:
        return False

    def storages(self, state: GuestState) -> set[str]:
        """Those on which it must wait for its turn."""
        return set()

    def copies_to(self) -> str | None:
        """The storage to which it copies a whole disk. It then queues with the full clones."""
        return None


class _PowerStep(Step):
    def patience(self) -> float:
        return _HA_SECONDS


@dataclass(frozen=True)
class Configure(Step):
    stored_as = StepName.CONFIGURE
    verb = "configuring"
    can_be_put_back = True
    desired: DesiredConfig

    def call(self, state: GuestState) -> Call | None:
        found = differences(self.desired, state.vm, state.guest)
        keys = {key: value for difference in found for key, value in difference.keys.items()}
        if not keys:
            return None
        allocates = any(difference.allocates for difference in found)
        return _write(state.guest, keys, allocates=allocates)

    def reached(self, state: GuestState) -> bool:
        if not differences(self.desired, state.vm, state.guest):
            return True
        return not differences(self.desired, state.vm, state.proxmox.with_pending(state.guest))


def _write(guest: Guest, keys: Mapping[str, str | int | None], *, allocates: bool = False) -> Call:
    deleted = ",".join(key for key, value in keys.items() if value is None)
    return calls.configure(guest, {**keys, "delete": deleted or None}, allocates=allocates)


@dataclass(frozen=True)
class SetKeys(Step):
    """For keys that Proxmox stores at once, just as they are written. None deletes one."""

    stored_as = StepName.CONFIGURE
    verb = "configuring"
    suits_hibernated = True
    keys: Mapping[str, str | None]

    def differing(self, guest: Guest) -> dict[str, str | None]:
        return {k: v for k, v in self.keys.items() if guest.text(k).strip() != (v or "").strip()}

    def call(self, state: GuestState) -> Call | None:
        keys = self.differing(state.guest)
        return _write(state.guest, keys) if keys else None


def naming_step(vm: Vm) -> SetKeys:
    return SetKeys({"hostname" if vm.kind == "lxc" else "name": vm.name})


class TurnOffOnboot(Step):
    stored_as = StepName.CONFIGURE
    verb = "configuring"
    can_be_put_back = True
    suits_hibernated = True

    def call(self, state: GuestState) -> Call | None:
        return _write(state.guest, {"onboot": 0}) if state.guest.flag("onboot") else None


class PutBack(SetKeys):
    stored_as = StepName.PUT_BACK
    verb = "restoring its settings"

    def call(self, state: GuestState) -> Call | None:
        return super().call(replace(state, guest=state.proxmox.with_pending(state.guest)))


def configuring(desired: DesiredConfig) -> list[Step]:
    """A new CD drive would put itself into the old boot order, so a new order comes after it."""
    request = desired.request
    if request.boot and "media=cdrom" in " ".join((request.options or {}).values()):
        return [Configure(replace(desired, request=request.without("boot"))), Configure(desired)]
    return [Configure(desired)]


@dataclass(frozen=True)
class SetPassword(Step):
    stored_as = StepName.SET_PASSWORD
    verb = "setting the password"
    password: SecretStr

    def call(self, state: GuestState) -> Call:
        return calls.configure(state.guest, {"cipassword": self.password.get_secret_value()})

    def reached(self, state: GuestState) -> bool:
        return bool(state.guest.text("cipassword"))


@dataclass(frozen=True)
class EditAuthorizedKeys(Step):
    """It sends Proxmox no request: the job's `KeyEditor` takes it, over SSH. A repeat is safe."""

    verb = "updating its SSH keys"
    add: tuple[str, ...]
    remove: tuple[str, ...]
    seconds: int
    """How long the guest may take to let the provisioning key in."""


@dataclass(frozen=True)
class Grow(Step):
    stored_as = StepName.GROW
    verb = "growing a disk"
    slot: str
    mib: int

    def call(self, state: GuestState) -> Call | None:
        disk = state.guest.disks.get(self.slot)
        if disk and disk.size_mib >= self.mib:
            return None
        return calls.resize(state.guest, self.slot, self.mib)


class Start(_PowerStep):
    stored_as = StepName.START
    verb = "starting"
    boots = True
    suits_hibernated = True

    def call(self, state: GuestState) -> Call | None:
        if state.power == "running":
            return None
        return (calls.resume if state.power == "paused" else calls.start)(state.guest.ref)

    def reached(self, state: GuestState) -> bool:
        return _has_started(state)

    def passes_lock(self, state: GuestState) -> bool:
        """Proxmox starts a VM inside the process of its backup, and a container not at all."""
        return state.guest.text("lock") == "backup" and not state.guest.is_container


@dataclass(frozen=True)
class ShutDown(_PowerStep):
    stored_as = StepName.SHUT_DOWN
    verb = "shutting down"
    suits_hibernated = True
    timeout: int = SHUTDOWN_SECONDS

    def call(self, state: GuestState) -> Call | None:
        return calls.shut_down(state.guest.ref, self.timeout) if state.running else None

    def patience(self) -> float:
        return self.timeout + super().patience()


@dataclass(frozen=True)
class ForceStop(_PowerStep):
    stored_as = StepName.FORCE_STOP
    verb = "stopping"
    suits_hibernated = True
    to_delete: bool = False

    def call(self, state: GuestState) -> Call | None:
        if self.to_delete:
            check_unprotected(state.vm, state.guest)
        return calls.force_stop(state.guest.ref) if state.running else None


@dataclass(frozen=True)
class Reboot(_PowerStep):
    """Its task covers only the shutdown. Another process then starts the guest."""

    stored_as = StepName.REBOOT
    verb = "rebooting"
    boots = True
    repeatable = False
    timeout: int = SHUTDOWN_SECONDS

    def call(self, state: GuestState) -> Call:
        ref = state.guest.ref
        return calls.reboot(ref, self.timeout) if state.running else calls.start(ref)

    def reached(self, state: GuestState) -> bool:
        return _has_started(state)


def _has_started(state: GuestState) -> bool:
    """With the option `freeze`, Proxmox starts a VM paused."""
    return state.running if state.guest.flag("freeze") else state.power == "running"


class Unprotect(Step):
    """Only for undoing a guest that was never handed over."""

    stored_as = StepName.UNPROTECT
    verb = "removing the protection copied from the template"

    def call(self, state: GuestState) -> Call | None:
        protected = state.guest.flag("protection")
        return calls.configure(state.guest, {"protection": 0}) if protected else None


class Destroy(Step):
    """Its goal shows as the LostError of the next read."""

    stored_as = StepName.DESTROY
    verb = "destroying"
    suits_hibernated = True

    def call(self, state: GuestState) -> Call:
        check_unprotected(state.vm, state.guest)
        return calls.destroy(state.guest.ref)

    def storages(self, state: GuestState) -> set[str]:
        """Proxmox waits only 10 s for a storage's lock, and then leaves the disk behind."""
        guest = state.guest
        owned = [drive.volume for drive in guest.own_drives]
        return {volume.partition(":")[0] for volume in (*owned, *guest.unused_volumes)}


@dataclass(frozen=True)
class TakeSnapshot(Step):
    stored_as = StepName.SNAPSHOT
    verb = "taking a snapshot"
    name: str

    def call(self, state: GuestState) -> Call | None:
        return None if state.has_snapshot(self.name) else calls.snapshot(state.guest.ref, self.name)


@dataclass(frozen=True)
class DeleteSnapshot(Step):
    stored_as = StepName.DELETE_SNAPSHOT
    verb = "deleting a snapshot"
    name: str

    def call(self, state: GuestState) -> Call | None:
        ref = state.guest.ref
        return calls.delete_snapshot(ref, self.name) if state.has_snapshot(self.name) else None


@dataclass(frozen=True)
class RollBack(Step):
    stored_as = StepName.ROLL_BACK
    verb = "rolling back"
    name: str

    def call(self, state: GuestState) -> Call:
        return calls.roll_back(state.guest.ref, self.name)

    def reached(self, state: GuestState) -> bool:
        return state.guest.text("parent") in ("", self.name) and not state.guest.text("lock")


def check_unprotected(vm: Vm, guest: Guest) -> None:
    if guest.flag("protection"):
        raise RefusedError(
            "protected",
            f"{vm.name} is protected against deletion in Proxmox.",
            f"An admin can turn that off with `{admin_tool(vm)} set {vm.vmid} --protection 0`.",
        )


def admin_tool(vm: Vm) -> str:
    return "pct" if vm.kind == "lxc" else "qm"
