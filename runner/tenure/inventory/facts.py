"""A guest's facts, under the names and in the shapes that community.proxmox gives them."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from tenure.inventory.names import identifier
from tenure.inventory.readings import Details
from tenure.proxmox.listing import ListedGuest

# A prefix match, as there: `scsihw` too becomes {"disk_image": ...}.
_DRIVES = ("rootfs", "virtio", "sata", "ide", "scsi")

_fact_name = cache(identifier)


def guest_facts(listed: ListedGuest, name: str, details: Details, prefix: str) -> dict[str, Any]:
    ref = listed.ref
    facts: dict[str, Any] = {"node": ref.node, "vmid": ref.vmid, "vmtype": ref.kind}
    facts |= {"name": name, "status": listed.status, "template": listed.template}
    if tags := listed.row.get("tags"):
        facts["tags"] = tags
    if details.config is not None:
        facts |= _config_facts(details.config)
    if details.live:
        facts |= details.live
        if details.interfaces:
            facts["lxc_interfaces" if ref.kind == "lxc" else "agent_interfaces"] = (
                details.interfaces
            )
    if details.failure:
        facts |= {"fact_gathering_failed": True, "fact_gathering_error": details.failure}
    return {_fact_name(prefix, key): value for key, value in facts.items()}


def _config_facts(config: Mapping[str, Any]) -> dict[str, Any]:
    facts = {key: _parsed(key, value) for key, value in config.items()}
    if tags := str(config.get("tags", "")).strip():
        facts["tags_parsed"] = [tag.strip() for tag in re.split("[,;]", tags)]
    return facts


def _parsed(key: str, value: Any) -> Any:
    if key == "lxc" and isinstance(value, list):
        return {name.removeprefix("lxc."): setting for name, setting in value}
    if key == "description" or not isinstance(value, str):
        return value
    text = f"disk_image={value}" if key.startswith(_DRIVES) else value
    parts = [part.partition("=") for part in text.split(",")]
    if all(equals for _, equals, _ in parts):
        return {name: setting for name, _, setting in parts}
    return text
