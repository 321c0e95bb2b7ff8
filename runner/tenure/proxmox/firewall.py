"""The two switches that must be on, besides a NIC's own, before any rule filters a guest."""

from tenure.proxmox.client import Proxmox
from tenure.proxmox.guest import GuestRef


def guest_firewall_is_on(proxmox: Proxmox, ref: GuestRef) -> bool:
    return bool(int(proxmox.api.get(*ref.path, "firewall", "options").get("enable", 0)))


def cluster_firewall_is_on(proxmox: Proxmox) -> bool | None:
    """None if the token may not read it."""
    if "Sys.Audit" not in proxmox.privileges("/"):
        return None
    return bool(int(proxmox.api.get("cluster", "firewall", "options").get("enable", 0)))
