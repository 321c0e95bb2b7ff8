"""Turns the metadata in a guest's notes into variables, and into its place under `managed`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tenure.inventory.names import identifier
from tenure.inventory.options import Options
from tenure.model.notes import check_meta
from tenure.proxmox import properties
from tenure.proxmox.guest import Guest

Path = tuple[str, ...]
"""Groups from the outermost to the one that holds the host."""

FIXED_PATHS: tuple[Path, ...] = (
    ("managed", "by_network"),
    ("managed", "by_environment"),
    ("managed", "by_failover_stack", "no_failover"),
)
_NAMING_KEYS = ("service", "instance", "component", "subcomponent", "fostack", "environment")


@dataclass(frozen=True)
class Placement:
    variables: dict[str, Any] = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)


def place(guest: Guest, options: Options, *, is_template: bool) -> Placement:
    """Raises ValueError, saying why, if the notes have a block that cannot be used."""
    if not (meta := guest.notes.meta()):
        return Placement()
    check_meta(meta)
    names = {key: meta[key] for key in _NAMING_KEYS if _is_given(key, meta.get(key))}
    nic, paths = guest.nic, []
    in_service = "service" in names and "instance" in names
    if in_service and not properties.flag(nic.get("link_down")) and not is_template:
        names["network"] = _network(nic, options)
        names.setdefault(
            "environment", "prod" if identifier("", names["instance"]) == "prod" else "dev"
        )
        paths = _paths(names)
    return Placement({"inv__data": meta} | {f"inv__{k}": v for k, v in names.items()}, paths)


def _paths(names: Mapping[str, Any]) -> list[Path]:
    service = names["service"]
    top = ("managed", identifier("svc_", service))
    stack = identifier("fostack_", names["fostack"]) if "fostack" in names else "no_failover"
    paths: list[Path] = [
        ("managed", "by_network", identifier("net_", names["network"])),
        ("managed", "by_environment", identifier("env_", names["environment"])),
        ("managed", "by_failover_stack", stack),
        (*top, identifier("svin_", service, names["instance"])),
    ]
    parts = (names[key] for key in ("component", "subcomponent") if key in names)
    if components := dict.fromkeys(identifier("svcm_", service, part) for part in parts):
        paths.append((*top, *components))
    return paths


def _network(nic: Mapping[str, str], options: Options) -> str:
    tag, networks = nic.get("tag", ""), options.networks
    return networks.get((nic.get("bridge"), tag)) or networks.get((None, tag)) or "unknown"


def _is_given(key: str, value: object) -> bool:
    if isinstance(value, bool | list | dict):
        raise ValueError(f"{key} in its ansible block is neither text nor a number")
    return value is not None and bool(str(value).strip())
