"""A guest's configuration, read as tolerantly as its many spellings need."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_interface
from typing import Any
from urllib.parse import unquote

from tenure.model.notes import Notes
from tenure.model.vm import Kind
from tenure.proxmox import properties

_DRIVE = re.compile(r"(?:scsi|virtio|sata|ide|mp)\d+|rootfs")
_NIC = re.compile(r"net\d+")
# Proxmox's own rule. An ISO or a storage may have "cloudinit" in its name too.
_CLOUD_INIT = re.compile(r"[:/](?:vm-\d+-)?cloudinit(?:\.(?:raw|qcow2?|qed|vmdk|cloop))?$")
_STATE_DRIVES = ("efidisk0", "tpmstate0")
_MAC = re.compile(r"(?:[0-9A-F]{2}:){5}[0-9A-F]{2}", re.IGNORECASE)


@dataclass(frozen=True)
class GuestRef:
    node: str
    kind: Kind
    vmid: int

    @property
    def path(self) -> tuple[str | int, ...]:
        return "nodes", self.node, self.kind, self.vmid


@dataclass(frozen=True)
class Drive:
    slot: str
    volume: str
    size_mib: int
    is_cdrom: bool

    @property
    def storage(self) -> str | None:
        storage, colon, _ = self.volume.partition(":")
        return storage if colon and not storage.startswith("/") else None

    @property
    def is_cloud_init(self) -> bool:
        return bool(_CLOUD_INIT.search(self.volume))


@dataclass(frozen=True)
class Guest:
    ref: GuestRef
    config: Mapping[str, Any]

    def text(self, key: str) -> str:
        value = self.config.get(key)
        return "" if value is None else str(value)

    def flag(self, key: str) -> bool:
        return properties.flag(self.config.get(key))

    @property
    def is_container(self) -> bool:
        return self.ref.kind == "lxc"

    @property
    def is_hibernated(self) -> bool:
        return self.text("lock") == "suspended"

    @property
    def is_being_made(self) -> bool:
        return self.text("lock") in ("clone", "create")

    @property
    def name(self) -> str:
        return self.text("hostname" if self.is_container else "name")

    @property
    def notes(self) -> Notes:
        return Notes(self.text("description").rstrip())

    @property
    def fingerprint(self) -> str | None:
        """What a clone gets anew and a migration keeps."""
        if self.is_container:
            macs = (self.mac(slot) for slot in sorted(self.config) if _NIC.fullmatch(slot))
            return next(filter(None, macs), None)
        return properties.parse(self.text("smbios1")).get("uuid", "").lower() or None

    def matches(self, fingerprint: str | None, marker: str) -> bool:
        """Whether it is the guest of a ledger row. The marker decides until a fingerprint can."""
        if fingerprint:
            return self.fingerprint == fingerprint
        return marker in self.text("description")

    def mac(self, slot: str | None = None) -> str | None:
        """Of the first NIC, unless another is named."""
        values = properties.parse(self.text(slot or self.nic_slot)).values()
        return next((value.lower() for value in values if _MAC.fullmatch(value)), None)

    @property
    def nics(self) -> dict[str, dict[str, str]]:
        """The properties of each NIC by its slot, lowest first."""
        slots = sorted(filter(_NIC.fullmatch, self.config), key=lambda slot: int(slot[3:]))
        return {slot: properties.parse(self.text(slot)) for slot in slots}

    @property
    def nic_slot(self) -> str:
        """The first NIC is the lowest one, which need not be net0."""
        return next(iter(self.nics), "net0")

    @property
    def nic(self) -> dict[str, str]:
        return self.nics.get(self.nic_slot, {})

    @property
    def cores(self) -> int:
        """In each socket. Like Proxmox, count a container without `cores` by its `cpulimit`."""
        limit = math.ceil(float(self.text("cpulimit") or 0)) if self.is_container else 0
        return int(self.text("cores") or limit or 1)

    @property
    def uses_all_cores(self) -> bool:
        """A container with no limit runs on all CPUs of its node."""
        return self.is_container and not (self.text("cores") or float(self.text("cpulimit") or 0))

    @property
    def sockets(self) -> int:
        return int(self.text("sockets") or 1)

    @property
    def memory_mib(self) -> int:
        return int(properties.parse(self.text("memory"), "current").get("current", 512))

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(sorted(set(re.findall(r"[^;,\s]+", self.text("tags").lower()))))

    @property
    def takes_cloud_init_login(self) -> bool:
        """Whether the keys and password in its settings reach it. A user snippet replaces them."""
        return self.has_cloud_init and "user" not in properties.parse(self.text("cicustom"))

    @property
    def ssh_keys(self) -> tuple[str, ...]:
        """Without their comments, unless a line starts with options."""
        lines = (line.split() for line in unquote(self.text("sshkeys")).splitlines())
        return tuple(
            " ".join(words[:2] if words[1].startswith("AAAA") else words)
            for words in lines
            if len(words) > 1 and not words[0].startswith("#")
        )

    @property
    def agent_enabled(self) -> bool:
        return properties.flag(properties.parse(self.text("agent"), "enabled").get("enabled"))

    @cached_property
    def drives(self) -> list[Drive]:
        drives = []
        for slot in sorted(self.config):
            if _DRIVE.fullmatch(slot) or slot in _STATE_DRIVES:
                parts = properties.parse(self.text(slot), "file")
                volume = parts.get("file") or parts.get("volume", "")
                # `storage:8` asks for 8 GiB, and has no size of its own until it is allocated.
                size = properties.size_mib(parts.get("size", volume.partition(":")[2] + "G"))
                is_cdrom = parts.get("media") == "cdrom" or bool(_CLOUD_INIT.search(volume))
                drives.append(Drive(slot, volume, size, is_cdrom))
        return drives

    @property
    def disks(self) -> dict[str, Drive]:
        """The drives that count against quota."""
        return {
            drive.slot: drive
            for drive in self.drives
            if not drive.is_cdrom and drive.slot not in _STATE_DRIVES
        }

    @property
    def disk_mib(self) -> int:
        return sum(disk.size_mib for disk in self.disks.values())

    @property
    def unused_volumes(self) -> set[str]:
        """Detached, as a rollback leaves later disks, and still taking their space."""
        return set(self._unused().values())

    def unused_key(self, volume: str) -> str | None:
        return next((key for key, held in self._unused().items() if held == volume), None)

    def _unused(self) -> dict[str, str]:
        keys = (key for key in self.config if re.fullmatch(r"unused\d+", key))
        return {key: self.text(key).partition(",")[0] for key in keys}

    @property
    def boot_disk(self) -> Drive | None:
        disks = self.disks
        order = properties.parse(self.text("boot")).get("order", "").split(";")
        slots = ("rootfs", *order, self.text("bootdisk"), "scsi0", "virtio0", *disks)
        return next((disks[slot] for slot in slots if slot in disks), None)

    @property
    def own_drives(self) -> list[Drive]:
        """The drives that a clone gets a copy of: all but mounted ISOs and empty CD drives."""
        return [drive for drive in self.drives if drive.is_cloud_init or not drive.is_cdrom]

    @property
    def main_storage(self) -> str | None:
        """Where a new drive goes if no storage is named for it."""
        drives = (self.boot_disk, *self.disks.values(), *self.own_drives)
        return next((drive.storage for drive in drives if drive and drive.storage), None)

    @property
    def has_cloud_init(self) -> bool:
        return any(drive.is_cloud_init for drive in self.drives)

    @property
    def address_key(self) -> str:
        """The key that holds the first NIC's address."""
        return self.nic_slot if self.is_container else self.nic_slot.replace("net", "ipconfig")

    @property
    def address(self) -> str | None:
        """The first NIC's static address."""
        return next(iter(_addresses(self.text(self.address_key))), None)

    def addresses_of(self, slot: str) -> set[str]:
        """The static addresses of one NIC."""
        key = slot if self.is_container else slot.replace("net", "ipconfig")
        return set(_addresses(self.text(key)))

    @property
    def addresses(self) -> set[str]:
        """Every static address of every NIC."""
        keys = (key for key in self.config if re.fullmatch(r"(?:ipconfig|net)\d+", key))
        return {address for key in keys for address in _addresses(self.text(key))}


def _addresses(text: str) -> list[str]:
    parts = properties.parse(text)
    found = []
    for key in ("ip", "ip6"):
        try:
            found.append(str(ip_interface(parts.get(key, "")).ip))
        except ValueError:
            continue  # dhcp, auto, manual or absent
    return found
