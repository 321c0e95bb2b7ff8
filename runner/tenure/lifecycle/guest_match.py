"""Finds the guest that a ledger row means, and updates the row from it.

Proxmox reuses VMIDs at once, a clone copies notes and tags, and a restore copies the UUID, so a
guest is ours only when its VMID, kind and fingerprint all match.
"""

from tenure.errors import FailedError, RefusedError
from tenure.model.actions import Action
from tenure.model.notes import marker_line
from tenure.model.site import Site
from tenure.model.vm import Vm
from tenure.proxmox.client import Proxmox
from tenure.proxmox.cloud_init import may_have_booted_with
from tenure.proxmox.errors import ForbiddenError, ProxmoxError, UnreachableError
from tenure.proxmox.guest import Guest, GuestRef

UNKNOWN_MARKER = (
    "a tenure marker that this ledger does not know. This ledger may have been restored from a "
    "backup that is older than the guest, or another ledger may manage the guest."
)


class LostError(FailedError):
    """Proxmox says that the VMID is free, or a different guest has it. Nothing less proves loss."""

    def __init__(self, vm: Vm, *, replaced: bool = False) -> None:
        what = "another guest has" if replaced else "its guest no longer exists under"
        super().__init__(
            "lost",
            f"{vm.name} is lost: {what} VMID {vm.vmid}.",
            "Restore it and run `tenure reconcile`, "
            f"or remove its record with `tenure delete {vm.label}`.",
        )
        self.replaced = replaced


class RemainsError(LostError):
    """A destroy has freed the disks, and has not cleared up after that."""

    def __init__(self, vm: Vm) -> None:
        super().__init__(vm, replaced=True)


class UnclearError(FailedError):
    """Something holds the VMID, and it cannot be told what."""

    def __init__(self, vm: Vm, why: str, hint: str) -> None:
        super().__init__("unclear", f"VMID {vm.vmid} of {vm.name} is in use, but {why}.", hint)


class HiddenError(UnclearError):
    """The token lacks a right, so this is a fault of the set-up."""

    status = "invalid"

    def __init__(self, vm: Vm) -> None:
        hint = "Put the guest back into tenure's pool, or grant the token VM.Audit on /vms."
        super().__init__(vm, "the token lacks VM.Audit on that guest", hint)


class TemplateError(RefusedError):
    def __init__(self, vm: Vm) -> None:
        super().__init__(
            "template",
            f"{vm.name} has been converted to a template, so tenure does not change it.",
            f"An admin can run `tenure release {vm.label}`.",
        )


def find(proxmox: Proxmox, vm: Vm) -> Guest:
    """Return the VM's guest, wherever it now is, or raise one of the errors above."""
    guest = _read(proxmox, vm)
    if not guest.matches(vm.fingerprint, marker_line(vm.id, vm.vmid)):
        if guest.is_being_made:
            raise UnclearError(vm, "that guest is still being created", "Try again in a while.")
        if guest.text("lock") == "destroyed":
            raise RemainsError(vm)
        raise LostError(vm, replaced=True)
    if guest.flag("template"):
        raise TemplateError(vm)
    return guest


def _read(proxmox: Proxmox, vm: Vm) -> Guest:
    recorded = GuestRef(vm.node, vm.kind, vm.vmid)
    try:
        return proxmox.guest(recorded)
    except (ProxmoxError, ForbiddenError, UnreachableError) as error:
        failure = error
    if proxmox.vmid_is_free(vm.vmid):
        raise LostError(vm)
    listed = proxmox.listing().guests.get(vm.vmid)
    if listed is None:
        if proxmox.vmid_is_free(vm.vmid):
            raise LostError(vm)
        raise HiddenError(vm)
    if listed.ref.kind != vm.kind:
        raise LostError(vm, replaced=True)
    if listed.ref == recorded and isinstance(failure, UnreachableError):
        raise failure
    return proxmox.guest(listed.ref)


def network_of(site: Site, guest: Guest, preferred: str | None) -> str | None:
    nic = guest.nic
    matching = [
        name
        for name, network in site.networks.items()
        if network.bridge == nic.get("bridge") and str(network.vlan or "") == nic.get("tag", "")
    ]
    # Two networks may share a bridge and a VLAN, and differ in their addresses alone.
    address = guest.address
    matching = [
        name for name in matching if address and site.networks[name].is_host(address)
    ] or matching
    return preferred if preferred in matching else next(iter(matching), None)


def updated_from(site: Site, vm: Vm, guest: Guest) -> Vm:
    still_in_use = (vm.ip, *vm.other_ips) if vm.rekeys_at_boot else ()
    others = {*guest.addresses, *filter(None, still_in_use)} - {guest.address}
    attached = {disk.volume: disk.size_mib for disk in guest.disks.values()}
    detached = guest.unused_volumes - attached.keys()
    unused = {volume: mib for volume, mib in vm.volumes.items() if volume in detached}
    return vm.replace(
        node=guest.ref.node,
        network=network_of(site, guest, vm.network),
        ip=guest.address,
        held_ip=None,
        other_ips=tuple(sorted(others)),
        # A container without a limit keeps the count of its node's CPUs that it was adopted with.
        cores=max(vm.cores, 1) if guest.uses_all_cores else guest.cores * guest.sockets,
        memory_mib=guest.memory_mib,
        disk_mib=guest.disk_mib + sum(unused.values()),
        volumes=attached | unused,
        login=guest.text("ciuser") or vm.login,
    )


def measured(proxmox: Proxmox, site: Site, vm: Vm, guest: Guest) -> Vm:
    """Like `updated_from`, but a guest that shrinks at its next boot counts as large until then."""
    row = updated_from(site, vm, guest)
    if _gave_up_unused_address(proxmox, vm, guest):
        row = row.replace(other_ips=tuple(ip for ip in row.other_ips if ip != vm.ip))
    if (
        row.cores >= vm.cores
        and row.memory_mib >= vm.memory_mib
        and row.ip == (vm.held_ip or vm.ip)
    ):
        return row
    waiting = updated_from(site, vm, proxmox.with_pending(guest))
    unused = {vm.ip} - {*row.other_ips} if row.ip != vm.ip else set()
    row = waiting.replace(other_ips=tuple(ip for ip in waiting.other_ips if ip not in unused))
    in_force = updated_from(site, vm, proxmox.guest_in_force(guest.ref))
    return row.replace(
        cores=max(row.cores, in_force.cores), memory_mib=max(row.memory_mib, in_force.memory_mib)
    )


def _gave_up_unused_address(proxmox: Proxmox, vm: Vm, guest: Guest) -> bool:
    """Whether a `configure` has just replaced an address that was still waiting for a boot."""
    is_configure = vm.pending is not None and vm.pending.action is Action.CONFIGURE
    if not (is_configure and vm.rekeys_at_boot and vm.ip) or vm.ip in guest.addresses:
        return False
    # With this hotplug, each write rebuilds the drive, which so tells nothing about the last boot.
    return "cloudinit" not in guest.text("hotplug") and not may_have_booted_with(
        proxmox, guest.ref, guest.address_key, vm.ip
    )


def marker_of(proxmox: Proxmox, ref: GuestRef) -> str | None:
    return proxmox.guest(ref).notes.marker


def foreign_guest(vmid: int, name: str | None) -> str:
    return (
        f"Guest {vmid} ({name or 'unnamed'}) has {UNKNOWN_MARKER} "
        f"To adopt it, give its VMID: `tenure adopt {vmid}`."
    )


def check_running(proxmox: Proxmox, vm: Vm, guest: Guest) -> None:
    if not proxmox.is_running(guest.ref):
        raise FailedError("not_running", f"{vm.name} is stopped.", f"Run `tenure start {vm.name}`.")
