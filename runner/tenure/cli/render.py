"""VMs, quotas and the catalog, for people."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from tenure.api import Quota, VmInfo
from tenure.api.wording import ssh_line, state_of
from tenure.cli import colour, output
from tenure.cli.gate.allowed import command_line
from tenure.model.units import GIB, format_size
from tenure.text import counted

if TYPE_CHECKING:
    from tenure.api import Catalog


def gib(size: float) -> str:
    return f"{size:g}G"


def short_time(time: datetime | str | None) -> str | None:
    """Text is a time as the audit and a VM's `changes` hold it."""
    return str(time)[:16].replace("T", " ") if time else None


def print_vms(vms: Sequence[VmInfo], me: str, *, with_nodes: bool = False) -> None:
    if own := [vm for vm in vms if not vm.is_only_offered]:
        _print_vm_table(own, me, with_nodes=with_nodes)
    for vm in vms:
        if vm.offered_to == me:
            size = f"{counted(vm.cores, 'core')}, {format_size(vm.memory_mib)}, {gib(vm.disk_gib)}"
            output.say(f"{vm.name} of {vm.owner} is offered to you ({size} disk). To answer:")
            output.say(f"  {command_line(['transfer', vm.name, '--accept'])}, or --decline")
        elif vm.offered_to:
            output.say(f"{vm.name} is offered to {vm.offered_to}.")


def _print_vm_table(vms: Sequence[VmInfo], me: str, *, with_nodes: bool) -> None:
    """Kept within 80 columns for usual names: `show` and `--json` have the rest."""
    in_trash = all(vm.state == "trashed" for vm in vms)
    others = any(vm.owner != me for vm in vms)
    output.print_table(
        (
            "NAME",
            "VMID",
            "NODE",
            "OWNER",
            "STATE",
            "ADDRESS",
            "CPU",
            "MEM",
            "DISK",
            "KEPT UNTIL" if in_trash else "EXPIRES",
        ),
        (
            (
                vm.name,
                vm.vmid,
                vm.node if with_nodes else None,
                vm.owner if others else None,
                state_of(vm),
                vm.ip or "dhcp",
                vm.cores,
                format_size(vm.memory_mib),
                gib(vm.disk_gib),
                short_time(vm.earliest_deletion) if in_trash else vm.expires and vm.expires.date(),
            )
            for vm in vms
        ),
    )


def print_vm(vm: VmInfo) -> None:
    kept_by = "undeleted" if vm.state == "trashed" else "renewed"
    state = (colour.state(vm.state), ", ", colour.state(vm.power))
    disks = ", ".join(f"{slot} {gib(size)}" for slot, size in (vm.disks or {}).items())
    output.print_pairs(
        {
            "name": vm.name,
            "guest": f"{vm.kind} {vm.vmid} on {vm.node}",
            "state": (*state, ", protected" * bool(vm.protected)),
            **{key: getattr(vm, key) for key in ("owner", "team", "batch", "image")},
            "template": vm.template,
            "shared with": ", ".join(vm.shared_with),
            **_usage(vm),
            "cores": vm.cores,
            "memory": format_size(vm.memory_mib),
            "disks": disks or gib(vm.disk_gib),
            "network": vm.network,
            "address": vm.ip or "dhcp",
            "log in": None if vm.state == "trashed" else console_line(vm) or ssh_line(vm),
            "offered to": vm.offered_to,
            "expires": f"{short_time(vm.expires)} UTC" if vm.expires else "never",
            "deletion": (end := short_time(vm.earliest_deletion))
            and f"from {end} UTC, unless it is {kept_by}",
            "tags": ", ".join(vm.tags or ()),
            "meta": json.dumps(vm.meta, ensure_ascii=False) if vm.meta else None,
            "notes": vm.notes,
        }
    )


def _usage(vm: VmInfo) -> dict[str, str]:
    if (usage := vm.usage) is None:
        return {}
    received, sent = (n / 2**20 for n in (usage.network_in_bytes, usage.network_out_bytes))
    return {
        "uptime": str(timedelta(seconds=usage.uptime_seconds)),
        "in use": f"{usage.cpu_percent:g}% of its CPU, {usage.memory_mib} MiB of memory",
        "traffic": f"{received:,.1f} MiB in, {sent:,.1f} MiB out since it started",
    }


def console_line(vm: VmInfo) -> str | None:
    return f"{vm.console}\nThe console needs a Proxmox login." if vm.console else None


def print_quotas(quotas: Sequence[Quota]) -> None:
    def cell(quota: Quota, key: str, show: Callable[[Any], str]) -> str:
        used, allowed = getattr(quota.used, key), getattr(quota.allowed, key)
        return show(used) if allowed is None else f"{show(used)} of {show(allowed)}"

    output.print_table(
        ("QUOTA OF", "VMS", "CORES", "MEMORY", "DISK"),
        (
            (
                quota.name if quota.kind == "user" else f"team {quota.name}",
                cell(quota, "vms", str),
                cell(quota, "cores", str),
                cell(quota, "memory_mib", lambda mib: gib(round(mib / GIB, 2))),
                cell(quota, "disk_gib", gib),
            )
            for quota in quotas
        ),
    )
    for quota in quotas:
        if quota.until:
            output.say(f"The quota of {quota.name} is valid until {quota.until:%Y-%m-%d}.")


def print_catalog(catalog: "Catalog") -> None:
    tables: dict[tuple[str, ...], list[tuple[Any, ...]]] = {
        ("IMAGE", "KIND", "LOGIN", "DESCRIPTION"): [
            (image, image.kind, image.user, image.description) for image in catalog.images
        ],
        ("SIZE", "CORES", "MEMORY", "DISK"): [
            (
                s,
                s.cores,
                s.memory_mib and format_size(s.memory_mib),
                s.disk_gib and gib(s.disk_gib),
            )
            for s in catalog.sizes
        ],
        ("NETWORK", "BRIDGE", "VLAN", "ADDRESSES"): [
            (n, n.bridge, n.vlan, n.range or n.subnet or "dhcp") for n in catalog.networks
        ],
        ("PROVISIONING STEP", "ROLE"): [(step, step.role) for step in catalog.steps],
    }
    for headers, rows in tables.items():
        if rows:
            named = ((item.name + " (default)" * item.default, *rest) for item, *rest in rows)
            output.print_table(headers, named)
            output.say()
    output.print_pairs(catalog.limits)
