"""A guest's firewall settings, and the switches that must be on before any of them filters."""

from dataclasses import dataclass
from typing import Any

from tenure.proxmox import properties
from tenure.proxmox.calls import Call
from tenure.proxmox.client import Proxmox
from tenure.proxmox.guest import GuestRef


@dataclass(frozen=True)
class IpSetEntry:
    cidr: str
    """As Proxmox spells it: an address, a subnet or an alias."""
    excludes: bool


def guest_options(proxmox: Proxmox, ref: GuestRef) -> dict[str, Any]:
    return dict(proxmox.api.get(*ref.path, "firewall", "options"))


def guest_firewall_is_on(proxmox: Proxmox, ref: GuestRef) -> bool:
    return properties.flag(guest_options(proxmox, ref).get("enable"))


def cluster_firewall_is_on(proxmox: Proxmox) -> bool | None:
    """None if the token may not read it."""
    if "Sys.Audit" not in proxmox.privileges("/"):
        return None
    return bool(int(proxmox.api.get("cluster", "firewall", "options").get("enable", 0)))


def ip_sets(proxmox: Proxmox, ref: GuestRef) -> dict[str, str]:
    """The comment of each IP set, by its name."""
    return {row["name"]: row.get("comment", "") for row in proxmox.api.get(*_sets_path(ref))}


def ip_set_entries(proxmox: Proxmox, ref: GuestRef, name: str) -> list[IpSetEntry]:
    rows = proxmox.api.get(*_sets_path(ref), name)
    return [IpSetEntry(row["cidr"], properties.flag(row.get("nomatch"))) for row in rows]


def set_options(ref: GuestRef, options: dict[str, str | int]) -> Call:
    return Call("PUT", (*ref.path, "firewall", "options"), options)


def save_ip_set(ref: GuestRef, name: str, comment: str, *, exists: bool) -> Call:
    """A set's comment is changed by renaming the set to its own name."""
    params = {"name": name, "comment": comment, "rename": name if exists else None}
    return Call("POST", _sets_path(ref), params)


def delete_ip_set(ref: GuestRef, name: str) -> Call:
    return Call("DELETE", (*_sets_path(ref), name), {"force": True})


def add_entry(ref: GuestRef, name: str, cidr: str) -> Call:
    return Call("POST", (*_sets_path(ref), name), {"cidr": cidr})


def remove_entry(ref: GuestRef, name: str, cidr: str) -> Call:
    return Call("DELETE", (*_sets_path(ref), name, cidr))


def _sets_path(ref: GuestRef) -> tuple[str | int, ...]:
    return *ref.path, "firewall", "ipset"
