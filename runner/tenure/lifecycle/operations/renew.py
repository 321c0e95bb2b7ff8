"""Plans `renew`."""

from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.model.actions import Action
from tenure.policy import lease


def renew(planning: Planning) -> list[VmPlan]:
    named = planning.named()
    planning.require_idle(vm for _, vm in named)
    plans = []
    for request, vm in named:
        end = lease.grant(planning.permissions, vm, request.lease, planning.now)
        # Without a lease named, renewing never takes time away.
        shortens = end is not None and (vm.expires is None or end < vm.expires)
        if end == vm.expires or (shortens and request.lease is None):
            plans.append(unchanged(vm, "unknown", *lease.limit_warnings(planning.permissions, vm)))
            continue
        after = lease.with_end(vm, end)
        changes, warnings = (
            lease.end_change(vm, after),
            lease.limit_warnings(planning.permissions, after),
        )
        plans.append(VmPlan(Action.RENEW, vm, after, changes=changes, warnings=warnings))
    return plans
