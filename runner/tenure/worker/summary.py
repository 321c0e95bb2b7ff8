"""A report for someone who filled in a survey: the job's output, and the same for `set_stats`."""

from collections.abc import Mapping
from typing import Any

from tenure.lifecycle.result import JobResult
from tenure.text import one_line


def stats(report: JobResult, *, rehearsed: bool) -> dict[str, Any]:
    """Later nodes of a workflow get these as extra vars, so none has the name of an input."""
    machines = [_facts(vm) for vm in report.vms if _is_there(vm)]
    only = machines[0] if len(machines) == 1 else {}
    return {
        "tenure_status": report.status,
        "tenure_job": report.job,
        "tenure_summary": "\n".join(_lines(report, rehearsed=rehearsed)),
        "tenure_machines": machines,
        **{f"tenure_vm_{key}": only.get(key) for key in ("name", "address", "login", "expires")},
    }


def sentence(error: Mapping[str, str]) -> str:
    return one_line(f"{error['message']} {error['hint']}")


def _is_there(vm: Mapping[str, Any]) -> bool:
    """A VM whose provisioning failed is up, and its owner needs to know where."""
    return not vm["error"] or "steps" in vm


def _facts(vm: Mapping[str, Any]) -> dict[str, Any]:
    kept = ("name", "vmid", "state", "power", "login", "expires")
    return {key: vm[key] for key in kept} | {"address": vm["ip"]}


def _lines(report: JobResult, *, rehearsed: bool) -> list[str]:
    lines = []
    for vm in report.vms:
        title = f"{vm['name']} (VMID {vm['vmid']})"
        if _is_there(vm):
            lines.append(f"{title}: {_standing(vm)}")
        if vm["error"]:
            lines.append(f"{title}: {sentence(vm['error'])}")
    if report.error and all(vm["error"] != report.error for vm in report.vms):
        lines.append(sentence(report.error))
    if rehearsed and report.changed:
        lines.insert(0, "Check mode changes nothing. The result would be:")
    return lines or ["No VMs."]


def _standing(vm: Mapping[str, Any]) -> str:
    if vm["state"] in ("deleted", "released"):
        return str(vm["state"])
    facts = (
        vm["state"] != "active" and vm["state"],
        vm["power"] != "unknown" and vm["power"],
        f"address {vm['ip'] or 'from DHCP'}",
        vm["login"] and f"login {vm['login']}",
        vm["ssh_port"] != 22 and f"SSH port {vm['ssh_port']}",
        f"ends {vm['expires'][:16].replace('T', ' ')} UTC" if vm["expires"] else "no end date",
        *(f"step {step} {outcome}" for step, outcome in vm.get("steps", {}).items()),
    )
    return ", ".join(filter(None, facts))
