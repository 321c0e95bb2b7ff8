"""A job's page. The ledger is enough for it, so it outlives the portal that began the job."""

from starlette.responses import Response

from tenure.api import JobResult
from tenure.model.actions import Action
from tenure.portal.passwords import password_for, seed_in_address
from tenure.portal.visit import Visit

_TITLES = {
    "create": "Create",
    "configure": "Change",
    "reboot": "Restart",
    "snapshot": "Take a snapshot of",
    "snapshot_delete": "Delete a snapshot of",
    "rollback": "Roll back",
    "undelete": "Bring back",
    "reconcile": "Check",
    "sync_keys": "Update the keys of",
}


def show_job(visit: Visit) -> Response:
    progress = visit.client.job_progress(visit.request.path_params["job"])
    job, result, steps = progress.job, progress.result, {step.vm: step for step in progress.vms}
    # Only the process that runs it knows the finer steps, and the provisioning that follows it.
    if running := visit.portal.jobs.find(job.id):
        steps |= running.progress
        result = running.wait() if running.done else None
    names = [vm.name for vm in result.vms] if result and result.vms else list(steps)
    return visit.page(
        "job.html",
        job=job,
        verb=_TITLES.get(job.operation, job.operation.replace("_", " ").capitalize()),
        names=names,
        steps=list(steps.values()),
        result=result,
        is_silent=progress.is_silent and not running,
        seed=seed_in_address(visit),
        passwords=_passwords(visit, result) if result else {},
    )


def _passwords(visit: Visit, result: JobResult) -> dict[str, str]:
    seed = seed_in_address(visit)
    return {
        vm.name: password_for(visit, vm.name, seed)
        for vm in result.vms
        # An installer asks for a password of its own.
        if seed and vm.action in (Action.CREATE, Action.CONFIGURE) and not vm.console
        if "password" in vm.changes and vm.state in ("active", "expired")
        if not vm.error or vm.steps
    }
