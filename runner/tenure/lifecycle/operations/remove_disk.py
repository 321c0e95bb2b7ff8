"""Plans `configure --remove-disk`: detach one extra disk, and destroy it."""

import re

from tenure.errors import InvalidError, RefusedError
from tenure.lifecycle.disk_steps import DetachDisk, FreeVolume
from tenure.lifecycle.guest_match import updated_from
from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.operations.power import booted
from tenure.lifecycle.planning.change_checks import check_may_allocate
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.steps import ShutDown, Start, Step, check_unprotected
from tenure.model.actions import Action
from tenure.model.units import format_size
from tenure.model.vm import Pending, Vm
from tenure.policy import lease
from tenure.proxmox.guest import Guest


def remove_disk(planning: Planning) -> list[VmPlan]:
    for request in planning.job_request.vms:
        if others := sorted(request.given().keys() - {"name", "vmid"}):
            message = (
                f"A disk cannot be removed in the same command that changes {', '.join(others)}."
            )
            raise InvalidError("usage", message, "Change those with a second command.")
    return planning.on_each_guest(lambda vm, now: _plan(planning, vm, now))


def _plan(planning: Planning, vm: Vm, now: GuestState) -> VmPlan:
    job_request, guest = planning.job_request, now.guest
    slot = str(job_request.remove_disk)
    if slot not in guest.config:
        return unchanged(vm, now.power, f"It has no disk {slot}.")
    volume = _volume(vm, guest, slot)
    _check_may_free(planning, vm, guest, slot, volume)
    disk = guest.disks.get(slot)
    # A guest may be writing to the disk, and Proxmox cannot always unplug one.
    restarts = now.running and disk is not None
    if restarts and not job_request.restart:
        message = f"{slot} cannot be removed while {vm.name} is running."
        raise RefusedError("needs_restart", message, "Stop it first, or allow the restart.")
    steps: list[Step] = [*([DetachDisk(disk)] if disk else []), FreeVolume(volume)]
    if restarts:
        lease.check_may_run(vm, planning.now)
        steps = [ShutDown(job_request.shutdown_seconds), *steps, Start()]

    row = updated_from(planning.site, vm, guest)
    size = row.volumes.get(volume, 0)
    after_swap = {"extra_disks": tuple(other for other in vm.extra_disks if other != slot)}
    after = (booted(vm, now) if restarts else vm).replace(
        disk_mib=row.disk_mib - size, volumes=row.volumes, **after_swap
    )
    power = "running" if restarts else None
    return VmPlan(
        Action.CONFIGURE,
        vm,
        after,
        power or now.power,
        {slot: (f"{volume} ({format_size(size)})" if size else volume, "destroyed")},
        steps=tuple(steps),
        pending=Pending(Action.REMOVE_DISK, power, slot=slot, volume=volume, after_swap=after_swap),
        restarts=restarts,
        warnings=("If its batch file lists this disk, `apply` makes a new one.",) * bool(vm.batch),
        on_success=after_swap,
        destroys=(volume,),
    )


def _volume(vm: Vm, guest: Guest, slot: str) -> str:
    if slot.startswith("unused"):
        return guest.text(slot).partition(",")[0]
    extra = [other for other, disk in guest.disks.items() if disk != guest.boot_disk]
    if guest.boot_disk and guest.boot_disk.slot in vm.extra_disks:
        # A new boot order does not turn the disk from its image into an extra one.
        extra = [other for other in extra if other in vm.extra_disks]
    if slot not in extra:
        raise RefusedError(
            "not_an_extra_disk",
            f"{slot} of {vm.name} is {'its boot disk' if slot in guest.disks else 'not a disk'}.",
            f"Its extra disks are: {', '.join(extra) or 'none'}.",
        )
    return guest.disks[slot].volume


def _check_may_free(planning: Planning, vm: Vm, guest: Guest, slot: str, volume: str) -> None:
    check_unprotected(vm, guest)
    check_owns(vm, slot, volume)
    check_may_allocate(planning, volume.partition(":")[0], f"destroy {slot} of {vm.name}")
    for snapshot in planning.cluster.snapshots(guest.ref):
        then = planning.cluster.guest(guest.ref, snapshot.name)
        if any(drive.volume == volume for drive in then.drives):
            raise RefusedError(
                "has_snapshots",
                f"The snapshot {snapshot.name} of {vm.name} includes {slot}.",
                f"Run `tenure snapshot delete {vm.name} {snapshot.name}` first.",
            )


def check_owns(vm: Vm, slot: str, volume: str) -> None:
    """Proxmox tells by a volume's name whose it is, and frees only a guest's own."""
    own = rf"[^/:]+:(?:.+/)?(?:(?:vm|subvol)-{vm.vmid}-|{vm.vmid}/)[^/]+"
    if not re.fullmatch(own, volume):
        raise RefusedError(
            "foreign_disk",
            f"{slot} of {vm.name} is {volume}, which does not belong to that guest.",
            "An admin can change it in Proxmox.",
        )
