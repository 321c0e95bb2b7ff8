"""A node's storages, the files on them, and what a guest's volumes allow."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from tenure.proxmox import properties
from tenure.proxmox.client import Proxmox
from tenure.proxmox.guest import Drive, Guest, GuestRef

# These keep plain block devices, which have no snapshots.
_BLOCK_TYPES = ("lvm", "iscsi", "iscsidirect")


@dataclass(frozen=True)
class Storage:
    name: str
    type: str
    shared: bool
    content: tuple[str, ...]
    formats: tuple[str, ...] = ()
    """The disk formats that it supports."""

    @property
    def disk_format(self) -> str | None:
        """The format to ask for. A new disk in a file is raw otherwise, and has no snapshots."""
        return "qcow2" if "qcow2" in self.formats else None


def storages(proxmox: Proxmox, node: str, content: str) -> dict[str, Storage]:
    """The node's active storages for this kind of content, as far as the token may see them.

    Without `content`, Proxmox probes every storage, and waits for each one that is down.
    """
    return {
        row["storage"]: Storage(
            row["storage"],
            type=row.get("type", ""),
            shared=properties.flag(row.get("shared")),
            content=tuple(row.get("content", "").split(",")),
            # `formats` replaces `format`, which is a pair of the supported ones and the default.
            formats=tuple(
                row["formats"]["supported"]
                if "formats" in row
                else (name for name, has in (row.get("format") or [{}])[0].items() if has)
            ),
        )
        for row in proxmox.api.get("nodes", node, "storage", content=content, format=True)
        if properties.flag(row.get("active", 1)) and properties.flag(row.get("enabled", 1))
    }


def volumes(proxmox: Proxmox, node: str, storage: str, content: str) -> list[str]:
    rows = proxmox.api.get("nodes", node, "storage", storage, "content", content=content)
    return sorted(row["volid"] for row in rows)


def has_feature(proxmox: Proxmox, ref: GuestRef, feature: Literal["clone", "snapshot"]) -> bool:
    """Whether all of the guest's disks allow it. `clone` means a linked clone."""
    return properties.flag(proxmox.api.get(*ref.path, "feature", feature=feature).get("hasFeature"))


def drives_without_snapshots(guest: Guest, known: Mapping[str, Storage]) -> list[Drive]:
    """The likely reasons why a guest lacks the feature `snapshot`. Proxmox names none."""

    def lacks_them(drive: Drive) -> bool:
        storage = known.get(drive.storage or "")
        if drive.volume.endswith(".qcow2") or (storage and storage.type == "btrfs"):
            return False
        is_block = storage is not None and storage.type in _BLOCK_TYPES
        return is_block or not drive.storage or drive.volume.endswith((".raw", ".vmdk", ".subvol"))

    drives = [drive for drive in guest.drives if not drive.is_cdrom]
    return list(filter(lacks_them, drives)) or drives
