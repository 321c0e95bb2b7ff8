"""Plans a request and admits it whole, or not at all."""

from tenure.errors import RefusedError
from tenure.ledger.ledger import LedgerSession
from tenure.lifecycle.context import Context
from tenure.lifecycle.operations import planner_of
from tenure.lifecycle.planning.cluster_cache import ClusterCache
from tenure.lifecycle.planning.ipfilter_checks import with_ipfilter_rules
from tenure.lifecycle.planning.plan import Confirmed, Plan, VmPlan
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.planning.quota_usage import (
    Quota,
    check_growth,
    check_membership,
    growth,
    quota_of,
    used_by,
)
from tenure.model.actions import Action
from tenure.model.job_request import JobRequest
from tenure.model.vm import State


def plan_job(
    context: Context,
    cluster: ClusterCache,
    db: LedgerSession,
    job_request: JobRequest,
    *,
    is_precheck: bool = False,
) -> Plan:
    operation = job_request.definition
    context.permissions.check_operation(operation, names_vms=bool(job_request.vms))
    planning = Planning(context, cluster, db, job_request, is_precheck=is_precheck)
    vms = [with_ipfilter_rules(planning, plan) for plan in planner_of(operation)(planning)]
    if not operation.exempt_from_quota:
        check_membership(context.permissions, [(plan.before, plan.reserved) for plan in vms])
        check_growth(context.site, db, [(plan.before, plan.reserved) for plan in vms])
    return Plan(vms, planning.drift, planning.warnings, planning.facts)


def preview(context: Context, job_request: JobRequest) -> Plan:
    """Apply the policy and change nothing."""
    with context.ledger.read() as db:
        return plan_job(context, ClusterCache(context), db, job_request)


def precheck(context: Context, job_request: JobRequest) -> Plan:
    """A preview that nobody sees. It leaves other guests' addresses for the job to read."""
    with context.ledger.read() as db:
        return plan_job(context, ClusterCache(context), db, job_request, is_precheck=True)


def quotas_after(context: Context, plan: Plan) -> list[Quota]:
    """The quotas that the plan draws on, as they would then stand."""
    site = context.site
    changes = growth(site, [(vm.before, vm.after) for vm in plan.vms])
    with context.ledger.read() as db:
        return [
            quota_of(site, account, used_by(site, db, account) + change)
            for account, change in changes.items()
            if any(change.values())
        ]


def confirmation(plan: Plan) -> Confirmed:
    return {
        _key(vm): {
            "action": vm.action,
            "fields": sorted(vm.changes),
            "restarts": vm.restarts,
            "destroys": _destroyed_guest(vm),
        }
        for vm in plan.vms
    }


def check_within(confirmed: Confirmed, plan: Plan, job_request: JobRequest) -> None:
    """A job may turn out to need less than was confirmed, and never more."""
    for vm in plan.vms:
        if not vm.changes_something or vm.error:
            continue
        seen = confirmed.get(_key(vm))
        beyond = (
            seen is None
            or (vm.restarts and not seen["restarts"])
            or _destroyed_guest(vm) not in (None, seen["destroys"])
        )
        if seen and job_request.definition.exact_plan:
            more_fields = vm.before is not None and not set(vm.changes) <= set(seen["fields"])
            beyond = beyond or vm.action != seen["action"] or more_fields
        if beyond:
            raise RefusedError(
                "plan_changed",
                f"{vm.after.name} has changed since the plan was confirmed.",
                "Run the command again to see the new plan.",
            )


def _destroyed_guest(vm: VmPlan) -> str | None:
    """A lost row can be revived, or bound to another guest, and keep its ID."""
    guest = f"{vm.after.vmid}:{vm.after.fingerprint}"
    if vm.destroys and vm.before:
        # Proxmox gives a freed volume's name to the next new one, so the name alone is not enough.
        # Each rebuild raises the key epoch. Unlike the revision, a start or a stop need not.
        version = vm.before.key_epoch if vm.action is Action.REBUILD else vm.before.revision
        return f"{guest} at {version} loses {', '.join(vm.destroys)}"
    if vm.action is Action.DELETE and vm.after.state is State.TRASHED:
        return f"{guest} into the trash"
    if vm.before and vm.before.trashed:
        guest += " from the trash"  # That yes does not hold once it has been brought back.
    return guest if vm.pending is not None and vm.after.state is State.DELETED else None


def _key(vm: VmPlan) -> str:
    return vm.before.id if vm.before else f"new:{vm.after.name}"
