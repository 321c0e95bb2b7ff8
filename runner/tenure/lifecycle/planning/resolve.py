"""Turns a request's names and sizes into what a particular guest must get."""

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Literal, TypeVar

from tenure.errors import InvalidError, RefusedError
from tenure.lifecycle.config_diff import SLOTS_ON_BUS, total_cores
from tenure.lifecycle.planning.allocator import Allocator
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.steps import Grow
from tenure.model.network import Network
from tenure.model.notes import MAX_DESCRIPTION, Notes
from tenure.model.request import DHCP, VmRequest
from tenure.model.site import Site
from tenure.model.units import format_size
from tenure.model.validation import suggest
from tenure.model.vm import Vm
from tenure.policy.access import Permissions
from tenure.proxmox.guest import Guest
from tenure.proxmox.storage import storages

T = TypeVar("T")

NOT_FOR_CONTAINERS = ("sockets", "vcpus", "balloon", "disks", "agent", "boot", "vga", "user")
_CODE_IF_UNKNOWN = {
    "image": "unknown_image",
    "size": "unknown_size",
    "network": "unknown_network",
    "step": "unknown_step",
}


def hint_from_catalog(permissions: Permissions, typed: str, catalog: Mapping[str, T]) -> str:
    """It names only what `tenure catalog` shows to the caller."""
    names = [
        name
        for name, entry in catalog.items()
        if permissions.allows(getattr(entry, "allow", None), permissions.user)
    ]
    return suggest(typed, names) if names or not catalog else "There is none that you may use."


def from_catalog(permissions: Permissions, what: str, name: str, catalog: Mapping[str, T]) -> T:
    if name not in catalog:
        message = f"The site has no {what} {name}."
        raise InvalidError(
            _CODE_IF_UNKNOWN[what], message, hint_from_catalog(permissions, name, catalog)
        )
    return catalog[name]


def image_name(permissions: Permissions, asked: str) -> str:
    """A survey may name an image by its template's VMID."""
    site = permissions.site
    by_template = (name for name, image in site.images.items() if image.template == asked)
    name = asked if asked in site.images else next(by_template, asked)
    from_catalog(permissions, "image", name, site.images)
    return name


def with_size(permissions: Permissions, request: VmRequest) -> VmRequest:
    """Spell out `size`. Numbers in the request itself outrank it."""
    if request.size is None:
        return request
    size = from_catalog(permissions, "size", request.size, permissions.site.sizes)
    return request.without("size").over(VmRequest.model_construct(**size.numbers()))


def without_outranked_options(request: VmRequest) -> VmRequest:
    """A field outranks a raw option for the same key."""
    given = request.given()
    options = {key: value for key, value in (request.options or {}).items() if key not in given}
    if (disc := options.pop("cdrom", None)) is not None:  # Proxmox stores it as ide2.
        options["ide2"] = disc and f"{disc},media=cdrom"
    return request.model_copy(update={"options": options})


def with_dns(request: VmRequest, network: Network) -> VmRequest:
    return request.over(
        VmRequest.model_construct(nameserver=network.nameserver, searchdomain=network.searchdomain)
    )


def unchangeable(vm: Vm, field: str, why: str) -> RefusedError:
    return RefusedError(
        "unchangeable",
        f"The field {field} of {vm.name} cannot be changed: {why}.",
        "tenure never replaces a VM: keep the value, or delete the VM and create it again.",
    )


def check_container_fields(request: VmRequest) -> None:
    for field in NOT_FOR_CONTAINERS:
        if getattr(request, field) not in (None, "root"):
            raise InvalidError(
                "bad_value", f"{field} does not apply to a container.", "Leave it out."
            )


def check_storages(site: Site, request: VmRequest) -> None:
    allowed = site.proxmox.storages
    for storage in (request.storage, *(disk.storage for disk in request.disks or ())):
        if storage and allowed is not None and storage not in allowed:
            raise RefusedError(
                "storage_not_allowed",
                f"The site does not allow the storage {storage}.",
                suggest(storage, allowed),
            )


def check_consistent(request: VmRequest, guest: Guest, notes: Notes) -> None:
    total = total_cores(request, guest)
    memory = request.memory or guest.memory_mib
    problem = None
    if (request.vcpus or 0) > total:
        problem = f"vcpus is {request.vcpus}, more than the VM's {total} cores"
    elif (request.balloon or 0) > memory:
        problem = f"balloon is more than the VM's {format_size(memory)} of memory"
    elif len(notes.with_request(request.notes, request.meta).description) > MAX_DESCRIPTION:
        problem = f"Notes and metadata exceed Proxmox's limit of {MAX_DESCRIPTION} characters"
    if problem:
        raise InvalidError("bad_value", f"{problem}.", "Ask for less.")


def check_first_nic_options(request: VmRequest, guest: Guest) -> None:
    """The request's own fields set the first NIC, which need not be net0."""
    options = request.options or {}
    after = Guest(guest.ref, {**guest.config, **options})
    for key in (guest.nic_slot, guest.address_key, after.nic_slot if guest.nics else None):
        if key in options:
            raise InvalidError(
                "bad_value",
                f"{key} cannot be set as a raw option: it belongs to the VM's first NIC.",
                "Use the fields network, ip and firewall.",
            )


def drive_formats(planning: Planning, node: str) -> dict[str, str | None]:
    there = planning.cluster.ask(storages, node, "images")
    return {name: storage.disk_format for name, storage in there.items()}


def forbidden_networks(site: Site, owner: str) -> tuple[Network, ...]:
    """Where two networks share a bridge and a VLAN, the right to one of them is enough."""
    if site.is_admin(owner):
        return ()
    networks = site.networks.values()
    allowed = {
        (network.bridge, network.vlan)
        for network in networks
        if network.allow is None or site.includes(network.allow, owner)
    }
    return tuple(network for network in networks if (network.bridge, network.vlan) not in allowed)


@dataclass(frozen=True)
class Disks:
    slots: tuple[str, ...]
    growths: tuple[Grow, ...]
    added_mib: int


def plan_disks(request: VmRequest, vm: Vm, guest: Guest, *, disk_was_typed: bool) -> Disks:
    """A `disk` that comes from a size or a default is a least size. A typed one is meant."""
    has, growths, added = guest.disks, [], 0
    boot = guest.boot_disk
    if request.disk is not None:
        if boot is None:
            raise InvalidError("bad_value", f"{vm.name} has no disk to grow.", "Leave disk out.")
        if request.disk > boot.size_mib:
            growths.append(Grow(boot.slot, request.disk))
        elif request.disk < boot.size_mib and disk_was_typed:
            raise _cannot_shrink(vm, "disk", boot.size_mib)
    slots = list(vm.extra_disks)
    if request.disks is not None and any(slot in has for slot in slots[len(request.disks) :]):
        raise unchangeable(vm, "disks", "a disk is never removed")
    for index, disk in enumerate(request.disks or ()):
        if index < len(slots) and (drive := has.get(slots[index])):
            if not drive.slot.startswith(disk.bus) or disk.storage not in (None, drive.storage):
                raise unchangeable(vm, "disks", f"{drive.slot} is on {drive.storage}")
            if disk.size < drive.size_mib:
                raise _cannot_shrink(vm, "disks", drive.size_mib)
            if disk.size > drive.size_mib:
                growths.append(Grow(drive.slot, disk.size))
            continue
        used = {*guest.config, *(request.options or {}), *slots[:index], *slots[index + 1 :]}
        names = (f"{disk.bus}{number}" for number in range(SLOTS_ON_BUS[disk.bus]))
        if (slot := next((name for name in names if name not in used), None)) is None:
            raise InvalidError("bad_value", f"The {disk.bus} bus is full.", "Use another bus.")
        slots[index : index + 1] = [slot]
        added += disk.size
    added += sum(growth.mib - has[growth.slot].size_mib for growth in growths)
    return Disks(tuple(slots), tuple(growths), added)


def _cannot_shrink(vm: Vm, field: str, mib: int) -> RefusedError:
    return RefusedError(
        "unchangeable",
        f"The field {field} of {vm.name} cannot be below {format_size(mib)}: disks only grow.",
        f"Ask for {format_size(mib)} or more.",
    )


def network_holding(site: Site, address: str | None, default: str) -> str:
    """An address that is asked for without a network implies one."""
    if address is None or address == DHCP:
        return default
    names = (default, *site.networks)
    return next((name for name in names if site.networks[name].is_host(address)), default)


def plan_address(
    planning: Planning,
    allocator: Allocator,
    request: VmRequest,
    network_name: str | None,
    vm: Vm,
    current: str | None,
) -> tuple[Literal["dhcp", "static"], str | None]:
    """How a VM that has the address `current` is to be addressed on this network."""
    network = planning.site.networks.get(network_name or "")
    if request.ip != DHCP and network_name and network and network.subnet:
        if request.gateway and ip_address(request.gateway).version != network.subnet.version:
            raise InvalidError(
                "bad_value",
                "gateway and the VM's address are not of the same IP version.",
                "Use IPv4 for both, or IPv6 for both.",
            )
        # Its own address needs no allocating, even where it has to be written back.
        if request.ip in vm.other_ips and network.is_host(str(request.ip)):
            return "static", request.ip
        for own in (current, vm.ip):
            if own and request.ip in (None, own) and network.is_host(own):
                return "static", own
        return "static", allocator.address(network_name, request.ip)
    if request.ip not in (None, DHCP) or request.gateway:
        raise InvalidError(
            "bad_value",
            f"{vm.name} cannot have a static address: its network has no subnet in the site file.",
            "Choose a network that has one, or leave ip and gateway out.",
        )
    return "dhcp", None
