"""Plans an order and admits it whole, or not at all."""

from collections.abc import Mapping
from typing import Any

from tenure.errors import RefusedError
from tenure.ledger.ledger import Books
from tenure.lifecycle.context import Context
from tenure.lifecycle.plan import Plan, VmPlan
from tenure.lifecycle.planners import PLANNERS
from tenure.lifecycle.planning import Planning
from tenure.lifecycle.usage import check_growth, growth, quota_json, used_by
from tenure.lifecycle.view import ClusterView
from tenure.model.order import Order
from tenure.model.vm import State

Confirmed = Mapping[str, Mapping[str, Any]]
"""A plan that the caller saw. Existing VMs are keyed by ID, since a name can change hands."""

# These take in what already exists, so refusing would only hide it from the quota.
_EXEMPT_FROM_QUOTA = ("adopt", "reconcile", "reap")


def plan_order(context: Context, view: ClusterView, books: Books, order: Order) -> Plan:
    context.rights.check_caller(order.operation)
    planning = Planning(context, view, books, order)
    vms = list(PLANNERS[order.operation](planning))
    if order.operation not in _EXEMPT_FROM_QUOTA:
        check_growth(context.site, books, [(plan.before, plan.reserved) for plan in vms])
    return Plan(vms, planning.drift, planning.warnings, planning.facts)


def preview(context: Context, order: Order) -> Plan:
    """Apply the policy and change nothing."""
    with context.ledger.read() as books:
        return plan_order(context, ClusterView(context), books, order)


def quotas_after(context: Context, plan: Plan) -> list[dict[str, Any]]:
    """The quotas that the plan draws on, as they would then stand."""
    site = context.site
    changes = growth(site, [(vm.before, vm.after) for vm in plan.vms])
    with context.ledger.read() as books:
        return [
            quota_json(site, account, used_by(site, books, account) + change)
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


def check_within(confirmed: Confirmed, plan: Plan, order: Order) -> None:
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
        if seen and order.operation == "apply":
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
    destroys = vm.pending is not None and vm.after.state is State.DELETED
    return f"{vm.after.vmid}:{vm.after.fingerprint}" if destroys else None


def _key(vm: VmPlan) -> str:
    return vm.before.id if vm.before else f"new:{vm.after.name}"
