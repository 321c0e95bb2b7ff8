"""The operations that make what is missing: `create`, `ensure` and a batch's `apply`."""

from collections.abc import Callable

from tenure.errors import InvalidError, RefusedError
from tenure.lifecycle.operations.configure import plan_change
from tenure.lifecycle.operations.create import plan_new
from tenure.lifecycle.operations.delete import plan_deletion
from tenure.lifecycle.planning.allocator import Allocator, name_taken
from tenure.lifecycle.planning.batch_skips import BatchSkips
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.planning.quota_usage import check_growth
from tenure.model.actions import Action
from tenure.model.request import VmRequest
from tenure.model.units import lease_end
from tenure.model.vm import State, Vm
from tenure.text import counted

Existing = Callable[[Planning, Allocator, VmRequest, Vm], VmPlan]


def create(planning: Planning) -> list[VmPlan]:
    return _converge(planning, _repeat)


def ensure(planning: Planning) -> list[VmPlan]:
    return _converge(planning, _unless_expired)


def apply(planning: Planning) -> list[VmPlan]:
    job_request = planning.job_request
    named = {request.name for request in job_request.vms}
    members = planning.db.vms.in_batch(planning.permissions.user, str(job_request.batch))
    left = [vm for vm in members if vm.name not in named and planning.permissions.may_use(vm)]
    kept = _kept_for_bad_rows(planning, left)
    left = [vm for vm in left if vm.id not in kept]
    if (
        job_request.prune
        and job_request.max_delete is not None
        and len(left) > job_request.max_delete
    ):
        raise RefusedError(
            "too_many_deletions",
            f"Pruning would delete {counted(len(left), 'VM')}, "
            f"and the limit is {job_request.max_delete}.",
            "Check that the file is complete, then raise --max-delete.",
        )
    plans = [*_converge(planning, _unless_expired), *kept.values()]
    if not job_request.prune:
        warning = "It is no longer in the file: --prune would delete it."
        return [*plans, *(unchanged(vm, "unknown", warning) for vm in left)]
    left = [vm for vm in left if not BatchSkips(planning).skips_busy(vm)]
    planning.prepare(left, to_delete=True)
    return [*plans, *(plan_deletion(planning, vm) for vm in left)]


def _kept_for_bad_rows(planning: Planning, left: list[Vm]) -> dict[str, VmPlan]:
    """A typing mistake in `people` drops its person from `for_each`, and must not cost their VMs.

    A bad row may have lost its name, so it could be that of any owner who has no good one.
    """
    site = planning.site
    doubtful = [vm for vm in left if not site.listed.get(vm.owner)]
    doubtful = [vm for vm in doubtful if site.listed.has_row(vm.owner) or site.has_left(vm.owner)]
    if not doubtful or not (problems := site.listed.problems()):
        return {}
    warning = "It is kept until the people file is corrected: "
    return {
        vm.id: unchanged(vm, "unknown", warning + (site.listed.problem_of(vm.owner) or problems[0]))
        for vm in doubtful
    }


def _converge(planning: Planning, existing: Existing) -> list[VmPlan]:
    permissions, batch = planning.permissions, planning.job_request.batch
    entries: list[tuple[VmRequest, str, Vm | None]] = []
    skips = BatchSkips(planning)
    for request in planning.job_request.vms:
        owner, vm = request.owner or permissions.user, planning.db.vms.live(request.label)
        permissions.check_request(request, owner)
        if vm and batch and (vm.batch, vm.batch_owner) != (batch, permissions.user):
            outside = RefusedError(
                "name_taken",
                f"{vm.name} exists, but is not part of the batch {batch}. "
                "This happens when a VM is transferred.",
                "Remove that name from the file, or ask the VM's owner to delete it.",
            )
            skips.skip_or_raise(vm.name, vm, outside)
        elif vm and (vm.owner != owner or not permissions.may_use(vm)):
            raise name_taken(vm.name)
        elif not (vm and skips.skips_busy(vm)):
            entries.append((request, owner, vm))
    planning.prepare(vm for _, _, vm in entries if vm)
    new = [(request, owner) for request, owner, vm in entries if vm is None]
    # Another person's VM that is made again may yet be skipped for their quota.
    new = [(r, who) for r, who in new if who == permissions.user or not skips.has_made(r.label)]
    _check_count(planning, new)
    allocator, plans = Allocator(planning), []
    for request, owner, vm in entries:
        try:
            plans.append(
                existing(planning, allocator, request, vm)
                if vm
                else plan_new(planning, allocator, request, owner)
            )
        except (InvalidError, RefusedError) as error:
            if len(entries) > 1:
                error.name_subject(request.label)
            skips.skip_or_raise(request.label, vm, error)
    plans = skips.within_quotas(plans)
    skips.refuse_if_none_left(plans)
    return plans


def _check_count(planning: Planning, new: list[tuple[VmRequest, str]]) -> None:
    """The number of VMs needs no word from the cluster, so too many are refused at once."""
    site, blank = planning.site, Vm("", "", 0, "qemu", "", "", State.CREATING, planning.now)
    drafts = [
        (None, blank.replace(owner=owner, team=request.team_or(site.default_team(owner))))
        for request, owner in new
    ]
    check_growth(site, planning.db, drafts)


def _repeat(planning: Planning, allocator: Allocator, request: VmRequest, vm: Vm) -> VmPlan:
    plan = plan_change(planning, allocator, request.without("power"), vm)
    if plan.changes:
        raise RefusedError(
            "exists",
            f"{vm.name} already exists, and differs in {', '.join(plan.changes)}.",
            f"Change it with `tenure configure {vm.name}`.",
        )
    # Counted from its creation, so that the very same command stays a repeat.
    if request.lease and not plan.error and lease_end(request.lease, vm.created) != vm.expires:
        warning = f"It exists, and keeps its lease. Change that with `tenure renew {vm.name}`."
        return unchanged(vm, plan.power, warning)
    return plan


def _unless_expired(planning: Planning, allocator: Allocator, request: VmRequest, vm: Vm) -> VmPlan:
    if vm.state is State.ACTIVE and vm.expired(planning.now):
        warning = f"It has expired and is skipped: run `tenure renew {vm.name}`."
        return planning.on_guest(
            Action.CONFIGURE, vm, lambda now: unchanged(vm, now.power, warning)
        )
    return plan_change(planning, allocator, request, vm)
