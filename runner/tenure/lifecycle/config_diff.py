"""The difference between what was asked for and a guest's configuration.

The planner shows it, the step sends it, and the read-back expects it to be empty. Only keys that
differ appear, and a field that was not asked for is never looked at.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import quote

from tenure.errors import InvalidError
from tenure.model.network import Network
from tenure.model.request import DHCP, VmRequest
from tenure.model.units import GIB, format_size
from tenure.model.vm import Vm
from tenure.proxmox import properties, spelling
from tenure.proxmox.cloud_init import INSTANCE_KEY
from tenure.proxmox.guest import Guest

Keys = Mapping[str, str | int | None]
"""Configuration keys to write. None deletes one."""

_LIVE_OPTIONS = ("protection", "onboot", "startup", "tags", "cpulimit", "cpuunits")
_DRIVE_OPTION = re.compile(r"(?:scsi|virtio|sata|ide|efidisk|tpmstate|mp)\d+")
SLOTS_ON_BUS = {"scsi": 31, "virtio": 16, "sata": 6}


@dataclass(frozen=True)
class DesiredConfig:
    request: VmRequest
    network: Network | None = None
    """Where the first NIC belongs, or None to leave it where it is."""
    address: Literal["keep", "dhcp", "static"] = "keep"
    """A static address is the one that the VM's row holds."""
    is_new: bool = False
    needs_cloud_init: bool = False
    formats: Mapping[str, str | None] = field(default_factory=dict)
    """For each storage, the format that a new drive gets there."""
    forbidden_networks: tuple[Network, ...] = ()
    """A new clone keeps no connection to these."""


@dataclass(frozen=True)
class Difference:
    field: str
    old: Any
    new: Any
    keys: Keys
    effect: Literal["at once", "at boot", "cloud-init"] = "at once"
    allocates: bool = False


def differences(desired: DesiredConfig, vm: Vm, guest: Guest) -> list[Difference]:
    parts = (
        _processors,
        _memory,
        _machine,
        _labels,
        _access,
        _network,
        _other_nics,
        _drives,
        _options,
    )
    return [found for part in parts for found in part(desired, vm, guest)]


def total_cores(request: VmRequest, guest: Guest) -> int:
    return (request.cores or guest.cores) * (request.sockets or guest.sockets)


def _processors(desired: DesiredConfig, vm: Vm, guest: Guest) -> Iterator[Difference]:
    request = desired.request
    for key, has in (("cores", guest.cores), ("sockets", guest.sockets)):
        asked = getattr(request, key)
        # A container with no `cores` has all of its host's.
        if asked is not None and (asked != has or (guest.is_container and not guest.text(key))):
            yield Difference(key, has, asked, {key: asked}, "at boot")
    has_vcpus, vcpus = int(guest.text("vcpus") or 0), request.vcpus
    if vcpus is None and has_vcpus > total_cores(request, guest):
        vcpus = 0
    if vcpus is not None and vcpus != has_vcpus:
        yield Difference("vcpus", has_vcpus, vcpus, {"vcpus": vcpus or None}, "at boot")


def _memory(desired: DesiredConfig, vm: Vm, guest: Guest) -> Iterator[Difference]:
    memory, balloon = desired.request.memory, desired.request.balloon
    if memory is not None and memory != guest.memory_mib:
        yield Difference("memory", guest.memory_mib, memory, {"memory": memory}, "at boot")
    has_balloon = int(guest.text("balloon")) if guest.text("balloon") else None
    if balloon is None and memory is not None and (has_balloon or 0) > memory:
        balloon = memory  # Proxmox refuses memory below the balloon.
    if balloon is not None and balloon != has_balloon:
        yield Difference("balloon", has_balloon, balloon, {"balloon": balloon}, "at boot")


def _machine(desired: DesiredConfig, vm: Vm, guest: Guest) -> Iterator[Difference]:
    request = desired.request
    if request.agent is not None and request.agent != guest.agent_enabled:
        rest = properties.parse(guest.text("agent"), "enabled")
        agent = properties.join({"": int(request.agent), **rest, "enabled": None})
        yield Difference("agent", guest.agent_enabled, request.agent, {"agent": agent}, "at boot")
    for key in ("boot", "vga"):
        asked, has = getattr(request, key), guest.text(key).removeprefix("type=")
        if asked is not None and asked != has:
            yield Difference(key, has or None, asked, {key: asked}, "at boot")
    if request.onboot is not None and request.onboot != guest.flag("onboot"):
        yield Difference("onboot", not request.onboot, request.onboot, {"onboot": request.onboot})
    # A template is protected for its own sake. Its clone's owner could never lift that.
    if desired.is_new and guest.flag("protection") and "protection" not in (request.options or {}):
        yield Difference("protection", True, False, {"protection": 0})


def _labels(desired: DesiredConfig, vm: Vm, guest: Guest) -> Iterator[Difference]:
    request, old = desired.request, guest.notes
    if request.tags is not None and (tags := tuple(sorted(set(request.tags)))) != guest.tags:
        yield Difference("tags", guest.tags, tags, {"tags": ";".join(tags) or None})
    new = old.with_request(request.notes, request.meta)
    keys = {"description": new.description or None}
    if new.text != old.text:
        yield Difference("notes", old.text or None, new.text or None, keys)
    if new.usable_meta() != old.usable_meta():
        yield Difference("meta", old.usable_meta(), new.usable_meta(), keys)


def _access(desired: DesiredConfig, vm: Vm, guest: Guest) -> Iterator[Difference]:
    request = desired.request
    if request.user is not None and request.user != guest.text("ciuser"):
        has = guest.text("ciuser") or None
        yield Difference("user", has, request.user, {"ciuser": request.user}, "cloud-init")
    if request.ssh_keys is not None and set(request.ssh_keys) != set(guest.ssh_keys):
        encoded = quote("".join(f"{key}\n" for key in request.ssh_keys), safe="")
        keys = {"sshkeys": encoded or None}
        yield Difference("ssh_keys", guest.ssh_keys, request.ssh_keys, keys, "cloud-init")
    for key in ("nameserver", "searchdomain"):
        asked, has_list = getattr(request, key), tuple(re.findall(r"[^\s,;]+", guest.text(key)))
        if asked is not None and asked != has_list:
            yield Difference(key, has_list, asked, {key: " ".join(asked) or None}, "cloud-init")


def _network(desired: DesiredConfig, vm: Vm, guest: Guest) -> Iterator[Difference]:
    """A NIC is written whole, so its MAC and other options are carried over."""
    request, network, old = desired.request, desired.network, guest.nic
    blank = {"name": "eth0"} if guest.is_container else {"": "virtio"}
    nic: dict[str, str | None] = {**(old or blank)}
    if network:
        nic |= {"bridge": network.bridge, "tag": str(network.vlan) if network.vlan else None}
    if _reaches(nic, desired.forbidden_networks):
        nic["trunks"] = None
    had_firewall = properties.flag(old.get("firewall"))
    if request.firewall is not None and request.firewall != had_firewall:
        nic["firewall"] = str(int(request.firewall))
    has = properties.parse(guest.text(guest.address_key))
    addressing = _addressing(desired, vm, has)
    if guest.is_container:
        nic |= addressing
    keys = {guest.nic_slot: properties.join(nic)}
    if network and any(nic[key] != old.get(key) for key in ("bridge", "tag")):
        yield Difference("network", _place(old), _place(nic), keys)
    if nic.get("trunks") != old.get("trunks"):
        yield Difference("trunks", old.get("trunks"), None, keys)
    if nic.get("firewall") != old.get("firewall"):
        yield Difference("firewall", had_firewall, request.firewall, keys)
    if not guest.is_container:
        keys = {guest.address_key: properties.join(has | addressing)}
    for label, names in (("ip", ("ip", "ip6")), ("gateway", ("gw", "gw6"))):
        for name in names:
            if name in addressing and (asked := addressing[name]) != has.get(name):
                yield Difference(label, has.get(name), asked, keys, "cloud-init")


def _other_nics(desired: DesiredConfig, vm: Vm, guest: Guest) -> Iterator[Difference]:
    """A new clone must not share its template's addresses, or its forbidden networks."""
    if not desired.is_new:
        return
    options, removed = desired.request.options or {}, set()
    for slot, nic in guest.nics.items():
        if slot not in (guest.nic_slot, *options) and _reaches(nic, desired.forbidden_networks):
            address_key = slot.replace("net", "ipconfig")
            removed.add(address_key)
            keys = [key for key in (slot, address_key) if key in guest.config]
            yield Difference(slot, _place(nic), None, dict.fromkeys(keys))
    for key in guest.config:
        is_static = re.fullmatch(r"ipconfig\d+", key) and "/" in guest.text(key)
        if is_static and key not in (guest.address_key, *options, *removed):
            yield Difference(key, guest.text(key), "ip=dhcp", {key: "ip=dhcp"}, "cloud-init")


def _reaches(nic: Mapping[str, str | None], networks: tuple[Network, ...]) -> bool:
    """Whether the NIC is on one of these networks, or has it among its trunks."""
    trunks = [part.split("-") for part in re.findall(r"\d+(?:-\d+)?", nic.get("trunks") or "")]
    return any(
        int(nic.get("tag") or 0) == (network.vlan or 0)
        or any(int(ends[0]) <= (network.vlan or 0) <= int(ends[-1]) for ends in trunks)
        for network in networks
        if network.bridge == nic.get("bridge")
    )


def _addressing(desired: DesiredConfig, vm: Vm, has: Mapping[str, str]) -> dict[str, str | None]:
    """The address properties to replace."""
    if desired.address == "keep":
        return {}
    # A static IPv6 address goes if it is the template's, or the one that is being replaced.
    goes = "/" in has.get("ip6", "") and (desired.is_new or "/" not in has.get("ip", ""))
    cleared: dict[str, str | None] = {"ip6": None, "gw6": None} if goes else {}
    if desired.address == DHCP or not desired.network or not desired.network.subnet:
        return cleared | {"ip": DHCP, "gw": None}
    subnet = desired.network.subnet
    address = f"{vm.held_ip or vm.ip}/{subnet.prefixlen}"
    gateway = desired.request.gateway or desired.network.gateway
    if subnet.version == 6:
        return {"ip": None, "gw": None, "ip6": address, "gw6": gateway}
    return cleared | {"ip": address, "gw": gateway}


def _place(nic: Mapping[str, str | None]) -> str | None:
    return f"{nic.get('bridge')} VLAN {nic['tag']}" if nic.get("tag") else nic.get("bridge")


def cloud_init_slot(guest: Guest, taken: Iterable[str] = ()) -> str:
    """ARM machines have no IDE bus, and under OVMF many cloud images do not see one in time."""
    scsi = [f"scsi{number}" for number in range(SLOTS_ON_BUS["scsi"])]
    slots = ["ide2", "ide0", "ide3", "ide1", "sata5", *reversed(scsi)]
    if guest.text("bios") == "ovmf" or guest.text("arch") == "aarch64":
        slots = scsi[1:]
    used = {*guest.config, *taken}
    if slot := next((slot for slot in slots if slot not in used), None):
        return slot
    raise InvalidError("bad_value", "The VM has no free slot for a cloud-init drive.")


def _new_drive(
    desired: DesiredConfig, storage: str | None, size: str, cache: str | None = None
) -> str:
    if storage is None:
        raise InvalidError(
            "bad_value", "The VM has no disk, so a new drive needs a storage.", "Name a storage."
        )
    disk_format = desired.formats.get(storage)
    return properties.join({"": f"{storage}:{size}", "format": disk_format, "cache": cache})


def _drives(desired: DesiredConfig, vm: Vm, guest: Guest) -> Iterator[Difference]:
    storage, options = guest.main_storage or desired.request.storage, desired.request.options or {}
    with_options = Guest(guest.ref, {**guest.config, **options})
    if desired.needs_cloud_init and not with_options.has_cloud_init:
        slot = cloud_init_slot(with_options, vm.extra_disks)
        keys = {slot: _new_drive(desired, storage, "cloudinit")}
        yield Difference("cloud_init_drive", None, slot, keys, "at boot", allocates=True)
    for slot, disk in zip(vm.extra_disks, desired.request.disks or (), strict=False):
        has = properties.parse(guest.text(slot))
        if not has:
            size = f"{disk.size / GIB:.10g}"
            keys = {slot: _new_drive(desired, disk.storage or storage, size, disk.cache)}
            effect: Literal["at once", "at boot"] = "at boot" if disk.bus == "sata" else "at once"
            yield Difference(slot, None, format_size(disk.size), keys, effect, allocates=True)
        elif disk.cache and disk.cache != has.get("cache", "none"):
            keys = {slot: properties.join(has | {"cache": disk.cache})}
            yield Difference(f"{slot}.cache", has.get("cache"), disk.cache, keys, "at boot")


def _options(desired: DesiredConfig, vm: Vm, guest: Guest) -> Iterator[Difference]:
    for key, value in (desired.request.options or {}).items():
        has = guest.text(key)
        allocates = bool(
            _DRIVE_OPTION.fullmatch(key)
            and re.fullmatch(
                r"[\w.-]+:(?:[\d.]+|cloudinit)", spelling.parts(key, value).get("file", "")
            )
        )
        if (has and allocates) or spelling.is_stored(key, value, has):
            continue
        effect: Literal["at once", "at boot", "cloud-init"] = "at boot"
        if key in _LIVE_OPTIONS:
            effect = "at once"
        elif _changes_instance_id(guest, key, value):
            effect = "cloud-init"
        keys = {key: _with_old_mac(guest, key, value) or None}
        yield Difference(f"options.{key}", has or None, value or None, keys, effect, allocates)


def _changes_instance_id(guest: Guest, key: str, value: str) -> bool:
    if not key.startswith("net"):
        return bool(INSTANCE_KEY.fullmatch(key))
    # Of a NIC, cloud-init gets only the MAC address, and only if the NIC has address settings.
    mac = spelling.parts(key, _with_old_mac(guest, key, value)).get("macaddr")
    return bool(guest.text(key.replace("net", "ipconfig"))) and mac != guest.mac(key)


def _with_old_mac(guest: Guest, key: str, value: str) -> str:
    """A NIC that is written without a MAC address gets a new one."""
    mac = guest.mac(key) if key in guest.nics else None
    if not mac or not value or "macaddr" in spelling.parts(key, value):
        return value
    if guest.is_container:
        return f"{value},hwaddr={mac.upper()}"
    rest = properties.parse(value, "model")
    return properties.join({rest.pop("model", "virtio"): mac.upper(), **rest})
