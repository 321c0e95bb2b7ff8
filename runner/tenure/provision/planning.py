"""Decides which steps run on which VMs. It changes nothing."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tenure.errors import InvalidError, RefusedError
from tenure.ledger.ledger import LedgerSession
from tenure.lifecycle.context import Context
from tenure.lifecycle.planning.cluster_cache import ClusterCache
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.planning.resolve import from_catalog
from tenure.lifecycle.result import JobResult, VmInfo, VmResult
from tenure.model.actions import Action
from tenure.model.job_request import JobRequest
from tenure.model.request import VmRequest
from tenure.model.site import Site
from tenure.model.variables import STATS, VARIABLES
from tenure.model.vm import Vm
from tenure.policy import lease

_SET_BY_A_CONTROLLER = re.compile(
    r"(tower|awx|ascender)_(job_(id|launch_type)|user_(id|name|email|first_name|last_name)"
    r"|workflow_job_(id|name|launch_type)|(parent_job_)?schedule_(id|name)"
    r"|(inventory|job_template)_(id|name)|project_(revision|scm_branch)|execution_node)"
    r"|semaphore_vars"
)
"""By AWX, its fork Ascender, or Semaphore. Neither Ansible nor tenure's role reads any of them."""


@dataclass(frozen=True)
class Target:
    vm: Vm
    steps: tuple[str, ...]


def find_targets(context: Context, db: LedgerSession, job_request: JobRequest) -> list[Target]:
    """The request is admitted whole or not at all. Raises BusyError while another job has a VM."""
    context.permissions.check_caller("provision")
    planning = Planning(context, ClusterCache(context), db, job_request)
    targets = [Target(vm, _steps(context, request)) for request, vm in planning.named()]
    for target in targets:
        lease.check_may_run(target.vm, planning.now)
    planning.require_idle(target.vm for target in targets)
    return targets


def preview(context: Context, job_request: JobRequest) -> JobResult:
    with context.ledger.read() as db:
        targets = find_targets(context, db, job_request)
    now = context.clock.now()
    outcomes = (
        VmResult(target.vm, Action.PROVISION, "unknown", True, {"provision": (None, target.steps)})
        for target in targets
    )
    return JobResult(changed=True, vms=[outcome.info(now) for outcome in outcomes])


def stray_variables(given: Iterable[str]) -> list[str]:
    known = {*VARIABLES, *STATS}
    return sorted(n for n in given if n not in known and not _SET_BY_A_CONTROLLER.fullmatch(n))


def check_extra_vars(given: Iterable[str]) -> None:
    if stray := stray_variables(given):
        raise RefusedError(
            "stray_variables",
            "Provisioning is refused, because these extra vars are not tenure's: "
            f"{', '.join(stray)[:200]}.",
            "Leave them out. A step's variables belong in the site file.",
        )


def steps_for_new(
    site: Site, job_request: JobRequest, result: JobResult
) -> dict[str, tuple[str, ...]]:
    """The steps of each VM that the result shows as made or rebuilt, by its name."""
    if job_request.operation in ("rebuild", "clone"):
        # A rebuild's plan names its steps. A clone has what its source's steps left on the disk.
        planned = (vm for vm in result.vms if "provision" in vm.changes and not vm.error)
        return {vm.name: tuple(vm.changes["provision"][1]) for vm in planned}
    asked = {request.name: request.provision for request in job_request.vms}
    steps = {
        vm.name: site.defaults.provision if asked[vm.name] is None else asked[vm.name]
        for vm in result.vms
        if vm.action is Action.CREATE and not vm.error
    }
    return {name: tuple(names) for name, names in steps.items() if names}


def with_planned_steps(site: Site, job_request: JobRequest, predicted: JobResult) -> JobResult:
    steps = steps_for_new(site, job_request, predicted)

    def planned(vm: VmInfo) -> VmInfo:
        if vm.name not in steps or why_not(site, vm):
            return vm
        return vm.replace(changes=vm.changes | {"provision": [None, list(steps[vm.name])]})

    return replace(predicted, vms=[planned(vm) for vm in predicted.vms])


def why_not(site: Site, new_vm: VmInfo) -> str | None:
    """Why nothing can log in to a VM that has just been made."""
    if site.images[str(new_vm.image)].iso:
        return "is not installed yet"
    return None if new_vm.power == "running" else "is stopped"


def _steps(context: Context, request: VmRequest) -> tuple[str, ...]:
    site = context.site
    if not site.provision or not site.provision.steps:
        hint = "An admin can list some under provision.steps in the site file."
        raise InvalidError("unknown_step", "The site has no provisioning steps.", hint)
    if not (steps := request.provision or site.defaults.provision):
        hint = f"Choose from {', '.join(site.provision.steps)}."
        raise InvalidError("no_step", f"No provisioning step was named for {request.label}.", hint)
    for step in steps:
        from_catalog(context.permissions, "step", step, site.provision.steps)
    context.file.provision_secret()
    return tuple(dict.fromkeys(steps))
