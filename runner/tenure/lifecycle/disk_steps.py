"""The steps that replace or remove a disk. Each names the volume that the plan saw."""

from dataclasses import dataclass

from tenure.errors import FailedError
from tenure.ledger.stored import StepName
from tenure.lifecycle.guest_match import LostError
from tenure.lifecycle.guest_state import GuestState, read_state
from tenure.lifecycle.steps import Destroy, Step, Unprotect, check_unprotected
from tenure.model.notes import marker_line
from tenure.proxmox import calls, properties
from tenure.proxmox.calls import Call, Params
from tenure.proxmox.guest import Drive, GuestRef


@dataclass(frozen=True)
class ReplaceDisk(Step):
    """Proxmox attaches the copy only once it is whole, and keeps the old volume as unused."""

    stored_as = StepName.REPLACE_DISK
    verb = "copying a new disk"
    old: Drive
    source: str | None
    """The volume to copy. None means the boot disk of the spare guest."""
    disk_format: str | None
    queue: str

    def call(self, state: GuestState) -> Call | None:
        if _has_left(state, self.old):
            return None
        _check_untouched(state, self.old)
        options = properties.parse(state.guest.text(self.old.slot), "file")
        drive = {
            "": f"{self.old.storage}:0",
            **options,
            "file": None,
            "volume": None,
            "size": None,
            "format": self.disk_format,
            "import-from": self.source or _disk_of_spare(state),
        }
        return calls.configure(state.guest, {self.old.slot: properties.join(drive)}, allocates=True)

    def copies_to(self) -> str:
        return self.queue


@dataclass(frozen=True)
class DetachDisk(Step):
    stored_as = StepName.DETACH_DISK
    verb = "detaching a disk"
    disk: Drive

    def call(self, state: GuestState) -> Call | None:
        if _has_left(state, self.disk):
            return None
        _check_untouched(state, self.disk)
        return calls.configure(state.guest, {"delete": self.disk.slot}, allocates=True)


@dataclass(frozen=True)
class ApplyPendingDisk(Step):
    """For a copy whose task died just before it attached it. Any write puts that in force."""

    stored_as = StepName.ATTACH_DISK
    verb = "attaching the new disk"
    slot: str

    def call(self, state: GuestState) -> Call | None:
        guest = state.guest
        if state.proxmox.guest_in_force(guest.ref).text(self.slot) == guest.text(self.slot):
            return None
        return calls.configure(guest, {self.slot: guest.text(self.slot)})


@dataclass(frozen=True)
class FreeVolume(Step):
    stored_as = StepName.FREE_VOLUME
    verb = "destroying the old disk"
    volume: str

    def call(self, state: GuestState) -> Call | None:
        if (key := state.guest.unused_key(self.volume)) is None:
            return None
        check_unprotected(state.vm, state.guest)
        return calls.configure(state.guest, {"delete": key}, allocates=True)

    def storages(self, state: GuestState) -> set[str]:
        return {self.volume.partition(":")[0]}


class RecordKeeping(Step):
    """A write that changes nothing, for the sake of its task.

    An old copy of the ledger does not know that a volume was kept. `permit_destroy` then finds
    this task in Proxmox's list, and keeps the volume again.
    """

    stored_as = StepName.RECORD_KEEPING
    verb = "keeping the old disk"

    def call(self, state: GuestState) -> Call:
        return calls.configure(state.guest, {"onboot": state.guest.flag("onboot")}, allocates=True)

    def reached(self, state: GuestState) -> bool:
        return True


def _has_left(state: GuestState, disk: Drive) -> bool:
    return disk.volume in state.guest.unused_volumes


def _check_untouched(state: GuestState, disk: Drive) -> None:
    now = state.guest.disks.get(disk.slot)
    if now is None or now.volume != disk.volume:
        what = f"{disk.slot} of {state.vm.name} has been changed"
    elif state.running:
        what = f"{state.vm.name} has been started"
    else:
        check_unprotected(state.vm, state.guest)
        return
    raise FailedError("plan_changed", f"{what} since the job started.", "Run the command again.")


# Proxmox copies a disk only from a guest on the same node. So for a VM on another node than its
# template, the template is first cloned to a spare guest there, which is never started.


def read_spare(state: GuestState) -> GuestState | None:
    """Its marker holds the VM's ID and its own VMID, so no other guest can pass for it."""
    vmid = state.vm.pending and state.vm.pending.spare_vmid
    if not vmid:
        return None
    try:
        return read_state(state.proxmox, state.vm.replace(vmid=vmid, fingerprint=None))
    except LostError:
        return None


def _disk_of_spare(state: GuestState) -> str:
    spare = read_spare(state)
    if spare is None or spare.guest.boot_disk is None:
        message = f"The temporary copy of the template of {state.vm.name} is gone."
        raise FailedError("plan_changed", message, "Run the command again.")
    return spare.guest.boot_disk.volume


@dataclass(frozen=True)
class MakeSpare(Step):
    stored_as = StepName.MAKE_SPARE
    verb = "copying the template to its node"
    repeatable = False
    template: GuestRef
    vmid: int
    pool: str | None
    queue: str | None
    """None for a linked clone."""

    def call(self, state: GuestState) -> Call | None:
        if read_spare(state):
            return None
        params: Params = {
            "newid": self.vmid,
            "name": f"tenure-spare-{self.vmid}",
            "description": marker_line(state.vm.id, self.vmid),
            "target": state.guest.ref.node,
            "full": self.queue is not None,
            "pool": self.pool,
        }
        return calls.clone(self.template, params)

    def copies_to(self) -> str | None:
        return self.queue


@dataclass(frozen=True)
class OnSpare(Step):
    stored_as = StepName.REMOVE_SPARE
    verb = "removing the temporary copy of the template"
    step: Step

    def call(self, state: GuestState) -> Call | None:
        spare = read_spare(state)
        return self.step.call(spare) if spare else None

    def storages(self, state: GuestState) -> set[str]:
        spare = read_spare(state)
        return self.step.storages(spare) if spare else set()


REMOVE_SPARE = (OnSpare(Unprotect()), OnSpare(Destroy()))
