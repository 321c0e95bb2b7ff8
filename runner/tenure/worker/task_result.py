"""A report as the result of an Ansible task."""

from typing import Any

from tenure.lifecycle.result import JobResult
from tenure.worker.summary import sentence


def task_result(report: JobResult, *, with_diff: bool) -> dict[str, Any]:
    result = report.as_json()
    result["warnings"] = [
        *report.warnings,
        *(drift["message"] for drift in report.drift),
        *(f"{vm['name']}: {warning}" for vm in report.vms for warning in vm["warnings"]),
    ]
    if report.error:
        result |= {"failed": True, "msg": sentence(report.error)}
    if with_diff:
        result["diff"] = [_diff(vm) for vm in report.vms if vm["changes"]]
    return result


def _diff(vm: dict[str, Any]) -> dict[str, Any]:
    def side(index: int) -> dict[str, Any]:
        return {
            k: change[index] for k, change in vm["changes"].items() if change[index] is not None
        }

    name = vm["name"]
    return {"before_header": name, "after_header": name, "before": side(0), "after": side(1)}
