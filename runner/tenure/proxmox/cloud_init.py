"""The inputs of cloud-init's instance ID. With a new ID, a guest makes new SSH host keys."""

import hashlib
import json
import re

from tenure.proxmox.client import Proxmox
from tenure.proxmox.errors import ForbiddenError, ProxmoxError
from tenure.proxmox.guest import Guest, GuestRef

INSTANCE_KEY = re.compile(
    r"name|ci(?:user|password|upgrade|type|custom)|sshkeys|nameserver|searchdomain|ipconfig\d+"
)


def instance_digest(proxmox: Proxmox, guest: Guest) -> str | None:
    """It changes when the instance ID does, except for a new password or an edited snippet."""
    if not guest.has_cloud_init:
        return None
    inputs: dict[str, object] = {
        key: guest.text(key) for key in guest.config if INSTANCE_KEY.fullmatch(key)
    }
    for slot in guest.nics:
        if slot.replace("net", "ipconfig") in inputs:
            inputs[slot] = guest.mac(slot)
    if not (guest.text("nameserver") and guest.text("searchdomain")):
        inputs["node"] = _resolver(proxmox, guest.ref.node)
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def may_have_booted_with(proxmox: Proxmox, ref: GuestRef, key: str, address: str) -> bool:
    """For the address that `key` has, or had until just now. Each start rebuilds the drive."""
    try:
        rows = proxmox.api.get(*ref.path, "cloudinit")
    except (ForbiddenError, ProxmoxError):
        return True
    row = next((row for row in rows if row.get("key") == key), None)
    if row is None or row.get("delete"):
        return True  # Proxmox does not say what the drive holds.
    return address in Guest(ref, {key: row.get("value", "")}).addresses


def _resolver(proxmox: Proxmox, node: str) -> object:
    """Proxmox fills unset DNS settings from the node. If those are hidden, its name must do."""
    try:
        return proxmox.api.get("nodes", node, "dns")
    except (ForbiddenError, ProxmoxError):
        return node
