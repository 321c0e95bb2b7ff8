"""A node's storages, the files on them, and what a guest's volumes allow."""

from dataclasses import dataclass
from typing import Literal

from tenure.proxmox import properties
from tenure.proxmox.client import Proxmox
from tenure.proxmox.guest import GuestRef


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
