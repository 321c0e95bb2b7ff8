"""Provisions the VMs that a job has just made, as a second job, and joins the two results."""

from collections.abc import Callable
from dataclasses import replace

from tenure.errors import TenureError
from tenure.lifecycle.context import Context
from tenure.lifecycle.result import JobResult, VmInfo
from tenure.model.job_request import JobRequest
from tenure.model.request import VmRequest
from tenure.provision.planning import steps_for_new, why_not


def provision_new(
    context: Context,
    job_request: JobRequest,
    result: JobResult,
    run: Callable[[JobRequest], JobResult],
) -> JobResult:
    steps = steps_for_new(context.site, job_request, result)
    if not steps:
        return result
    obstacles = {vm.name: why_not(context.site, vm) for vm in result.vms if vm.name in steps}
    requests = tuple(
        VmRequest(name=vm.name, vmid=vm.vmid, provision=steps[vm.name])
        for vm in result.vms
        if vm.name in steps and not obstacles[vm.name]
    )
    second = JobResult()
    if requests:
        try:
            second = run(
                JobRequest(operation="provision", vms=requests, ssh_timeout=job_request.ssh_timeout)
            )
        except TenureError as error:
            second = JobResult.of_error(error)
    provisioned = {vm.name: vm for vm in second.vms}

    def joined(vm: VmInfo) -> VmInfo:
        name = vm.name
        if name not in steps:
            return vm
        again = f"run `{command_for(name, steps[name])}`"
        if obstacle := obstacles[name]:
            warning = f"It {obstacle}, so it was not provisioned. Later, {again}."
            return vm.replace(warnings=[*vm.warnings, warning])
        done = provisioned.get(name)
        error, outcomes = (done.error, done.steps) if done else (second.error, {})
        if error and error.code != "step_failed":
            error = error.replace(hint=f"{error.hint} The VM is kept. Later, {again}.".strip())
        return vm.replace(error=error, steps=outcomes, provision_job=second.job)

    return with_vms(result, [joined(vm) for vm in result.vms])


def with_vms(result: JobResult, vms: list[VmInfo]) -> JobResult:
    """VMs were made, so whatever went wrong with them since is a failure and no refusal."""
    error = result.error or next((vm.error for vm in vms if vm.error), None)
    status = "failed" if error and not result.error else result.status
    return replace(result, vms=vms, error=error, status=status)


def command_for(name: str, steps: tuple[str, ...]) -> str:
    return f"tenure provision {name} --step {','.join(steps)}"
