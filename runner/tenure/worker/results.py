"""A job's result for Ansible: as the task's result, as `set_stats`, and as a summary for people."""

from typing import Any

from tenure.api import JobResult, VmInfo
from tenure.model.variables import ONE_VM_STATS
from tenure.text import one_line


def task_result(result: JobResult, *, with_diff: bool) -> dict[str, Any]:
    fields = result.as_json()
    fields["warnings"] = [
        *result.warnings,
        *(drift.message for drift in result.drift),
        *(f"{vm.name}: {warning}" for vm in result.vms for warning in vm.warnings),
    ]
    if result.error:
        fields |= {"failed": True, "msg": one_line(result.error)}
    if with_diff:
        fields["diff"] = [_diff(vm) for vm in result.vms if vm.changes]
    return fields


def stats(result: JobResult, *, check_mode: bool) -> dict[str, Any]:
    """Later nodes of a workflow get these as extra vars, so none has the name of an input."""
    machines = [_facts(vm) for vm in result.vms if _is_there(vm)]
    only = machines[0] if len(machines) == 1 else {}
    return {
        "tenure_status": result.status,
        "tenure_job": result.job,
        "tenure_summary": "\n".join(_summary(result, check_mode=check_mode)),
        "tenure_machines": machines,
        **{f"tenure_vm_{key}": only.get(key) for key in ONE_VM_STATS},
    }


def _diff(vm: VmInfo) -> dict[str, Any]:
    def side(index: int) -> dict[str, Any]:
        return {k: change[index] for k, change in vm.changes.items() if change[index] is not None}

    return {"before_header": vm.name, "after_header": vm.name, "before": side(0), "after": side(1)}


def _is_there(vm: VmInfo) -> bool:
    """A VM whose provisioning failed is up, and its owner needs to know where."""
    return not vm.error or vm.steps is not None


def _facts(vm: VmInfo) -> dict[str, Any]:
    fields = vm.as_json()
    kept = ("name", "vmid", "state", "power", "login", "expires")
    return {key: fields[key] for key in kept} | {"address": vm.ip}


def _summary(result: JobResult, *, check_mode: bool) -> list[str]:
    lines = []
    for vm in result.vms:
        title = f"{vm.name} (VMID {vm.vmid})"
        if _is_there(vm):
            lines.append(f"{title}: {_status_line(vm)}")
        if vm.error:
            lines.append(f"{title}: {one_line(vm.error)}")
    if result.error and all(vm.error != result.error for vm in result.vms):
        lines.append(one_line(result.error))
    if check_mode and result.changed:
        lines.insert(0, "Check mode changes nothing. The result would be:")
    return lines or ["No VMs."]


def _status_line(vm: VmInfo) -> str:
    if vm.state in ("deleted", "released"):
        return vm.state
    if vm.state == "trashed":
        until = vm.earliest_deletion
        return f"in the trash until {until:%Y-%m-%d %H:%M} UTC" if until else "in the trash"
    if vm.is_only_offered:
        return f"offered to you by {vm.owner}" if vm.offered_to else "offer declined"
    facts = (
        vm.state if vm.state != "active" else None,
        vm.power if vm.power != "unknown" else None,
        f"address {vm.ip or 'from DHCP'}",
        vm.login and f"login {vm.login}",
        f"SSH port {vm.ssh_port}" if vm.ssh_port != 22 else None,
        f"ends {vm.expires:%Y-%m-%d %H:%M} UTC" if vm.expires else "no end date",
        vm.offered_to and f"offered to {vm.offered_to}",
        *(f"step {step} {outcome}" for step, outcome in (vm.steps or {}).items()),
    )
    return ", ".join(filter(None, facts))
