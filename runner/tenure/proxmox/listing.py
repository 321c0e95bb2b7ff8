"""The cluster's resource listing.

VMID, node, kind, lock and pool are current. Name, status and the template flag lag by some
seconds, and a new guest has none of them. Guests that the token may not audit are missing.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tenure.proxmox import properties
from tenure.proxmox.guest import GuestRef

_TAG = re.compile(r"[^;,\s]+")


@dataclass(frozen=True)
class ListedGuest:
    ref: GuestRef
    name: str | None
    status: str
    template: bool
    pool: str | None
    tags: tuple[str, ...]
    memory_mib: int
    row: Mapping[str, Any]

    def has_tag(self, tag: str | None) -> bool:
        """Every guest has the tag None."""
        return tag is None or tag.lower() in map(str.lower, self.tags)


@dataclass(frozen=True)
class ListedNode:
    name: str
    online: bool
    memory_mib: int | None
    cpus: int | None
    """Both are None without Sys.Audit on the node."""


@dataclass(frozen=True)
class Listing:
    guests: dict[int, ListedGuest]
    nodes: dict[str, ListedNode]

    @classmethod
    def parse(cls, rows: Iterable[Mapping[str, Any]]) -> "Listing":
        listing = cls({}, {})
        for row in rows:
            memory = int(row.get("maxmem") or 0) // 2**20
            if row.get("type") == "node":
                online = row.get("status") != "offline"
                cpus = int(row.get("maxcpu") or 0) or None
                listing.nodes[row["node"]] = ListedNode(row["node"], online, memory or None, cpus)
            elif row.get("type") in ("qemu", "lxc"):
                listing.guests[int(row["vmid"])] = ListedGuest(
                    GuestRef(row["node"], row["type"], int(row["vmid"])),
                    name=row.get("name"),
                    status=row.get("status", "unknown"),
                    template=properties.flag(row.get("template")),
                    pool=row.get("pool"),
                    tags=tuple(_TAG.findall(str(row.get("tags") or ""))),
                    memory_mib=memory,
                    row=row,
                )
        return listing

    def known_as(self, template: str) -> list[ListedGuest]:
        """The guests that an image's `template` stands for: one VMID, or each copy of a name."""
        if template.isdecimal():
            return [self.guests[int(template)]] if int(template) in self.guests else []
        # By the flag as well as the name, so that nobody's VM can pose as the template.
        return [g for g in self.guests.values() if g.name == template and g.template]

    def is_online(self, node: str) -> bool:
        return node not in self.nodes or self.nodes[node].online
