"""VMs, plans and results, for people."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

from tenure.api import Quota, VmInfo
from tenure.cli import output
from tenure.cli.gate.allowed import command_line
from tenure.model.actions import Action
from tenure.model.units import GIB, format_size
from tenure.text import counted

_SIGNS: dict[str, str] = {
    Action.CREATE: "+",
    Action.ADOPT: "+",
    Action.DELETE: "-",
    Action.RELEASE: "-",
}
_STEP_OUTCOMES = {
    "ok": "nothing to change",
    "changed": "done",
    "failed": "failed",
    "skipped": "not run",
}
_MOST_VALUE_CHARACTERS = 60


def gib(size: float) -> str:
    return f"{size:g}G"


def short_time(time: datetime | str | None) -> str | None:
    """Text is a time as the audit and a VM's `changes` hold it."""
    return str(time)[:16].replace("T", " ") if time else None


def ssh_line(vm: VmInfo) -> str | None:
    if not vm.ip:
        return None
    port = f"-p {vm.ssh_port} " if vm.ssh_port != 22 else ""
    return f"ssh {port}{vm.login + '@' if vm.login else ''}{vm.ip}"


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
                vm.power if vm.state == "active" else vm.state,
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
    disks = ", ".join(f"{slot} {gib(size)}" for slot, size in (vm.disks or {}).items())
    output.print_pairs(
        {
            "name": vm.name,
            "guest": f"{vm.kind} {vm.vmid} on {vm.node}",
            "state": f"{vm.state}, {vm.power}" + (", protected" if vm.protected else ""),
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
        "traffic": f"{received:,.1f} MiB in, {sent:,.1f} MiB out since its start",
    }


def console_line(vm: VmInfo) -> str | None:
    return f"{vm.console}\nThe console needs a Proxmox login." if vm.console else None


def print_plan(vms: Sequence[VmInfo], say: Callable[[str], None]) -> None:
    for vm in vms:
        if vm.error:
            say(f"! {vm.name}: {vm.error.message}")
        elif vm.action and vm.action is not Action.NONE:
            where = f"VMID {vm.vmid}{vm.node and f' on {vm.node}'}, owner {vm.owner}"
            restart = ", with a restart" if vm.restart else ""
            action = vm.action.replace("_", " ")
            say(f"{_SIGNS.get(vm.action, '~')} {vm.name}: {action}{restart} ({where})")
            for line in _change_lines(vm):
                say(f"    {line}")
    actions = Counter(str(vm.action) for vm in vms if not vm.error)
    counts = [
        f"{n} to {action.replace('_', ' ')}" for action, n in actions.items() if action != "none"
    ]
    if len(vms) > 1 and counts:
        say(
            ", ".join([*counts, *([f"{actions['none']} unchanged"] if actions["none"] else [])])
            + "."
        )
    elif not counts and not any(vm.error for vm in vms):
        say("Nothing to do.")


def print_outcomes(vms: Sequence[VmInfo]) -> None:
    changed = [vm for vm in vms if not vm.error and vm.action is not Action.NONE]
    unchanged = [vm for vm in vms if not vm.error and vm.action is Action.NONE]
    for vm in changed + (unchanged if len(unchanged) <= 3 else []):
        done = Action(str(vm.action)).done + (" and restarted" if vm.restart else "")
        details = list(_change_lines(vm))
        if vm.action is Action.CREATE:
            done += f" as {vm.vmid} on {vm.node}, {vm.power}"
            done += f", until {vm.expires.date()}" if vm.expires else ""
            details = (console_line(vm) or ssh_line(vm) or "Its address comes from DHCP.").split(
                "\n"
            )
            if vm.console and vm.ip:
                details.append(f"Give the installer the address {vm.ip}.")
        elif vm.action is Action.DELETE and vm.state == "trashed":
            done = f"in the trash until {short_time(vm.earliest_deletion)} UTC"
            details = [f"To bring it back: {command_line(['undelete', str(vm.vmid)])}"]
        elif vm.action is Action.UNDELETE:
            done += f", {vm.power}"
        elif vm.action is Action.OFFER:
            done, details = f"offered to {vm.offered_to}, who has yet to accept", []
        elif vm.action is Action.DECLINE:
            details = []
        elif vm.action is Action.SETTLE:
            done += f", now {vm.power if vm.state == 'active' else vm.state}"
        elif vm.action is Action.REBOOT and "power" in vm.changes:
            done, details = "started, as it was stopped", []
        elif vm.action in (Action.START, Action.STOP, Action.REBOOT, Action.EXPIRE):
            details = []
        output.say(f"{vm.name}: {done}")
        for line in details:
            output.say(f"  {line}")
    if len(unchanged) > 3:
        output.say(f"{len(unchanged)} VMs: nothing to do")


def print_steps(vms: Sequence[VmInfo]) -> None:
    for vm in vms:
        for step, outcome in (vm.steps or {}).items():
            output.say(f"{vm.name}: step {step}: {_STEP_OUTCOMES[outcome]}")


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
            output.say(f"The quota of {quota.name} holds until {quota.until:%Y-%m-%d}.")


def _change_lines(vm: VmInfo) -> list[str]:
    if vm.action is Action.DELETE and vm.state == "trashed":
        return [f"It stays in the trash until {short_time(vm.earliest_deletion)} UTC."]
    if vm.action is Action.DELETE:
        return []
    return [
        f"{field}: {_value(field, new)}"
        if old is None
        else f"{field}: {_value(field, old)} -> {_value(field, new)}"
        for field, (old, new) in vm.changes.items()
    ]


def _value(field: str, value: Any) -> str:
    if value is None or value in ([], {}):
        return "none"
    if isinstance(value, bool):
        return "on" if value else "off"
    if field in ("memory", "balloon"):
        return format_size(value)
    if isinstance(value, int | float) and field.rstrip("0123456789") in (
        "disk",
        "scsi",
        "virtio",
        "sata",
    ):
        return gib(value)
    if field == "expires":
        return f"{short_time(value)} UTC"
    if field == "ssh_keys":
        return ", ".join(f"...{key[-8:]}" for key in value)
    if isinstance(value, dict):
        return " ".join(f"{key}={item}" for key, item in value.items())
    text = " ".join((", ".join(value) if isinstance(value, list) else str(value)).split())
    return text if len(text) <= _MOST_VALUE_CHARACTERS else text[:_MOST_VALUE_CHARACTERS] + "..."
