"""Plans `renew`."""

from tenure.clock import timestamp
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.model.actions import Action
from tenure.policy import lease


def renew(planning: Planning) -> list[VmPlan]:
    named = planning.named()
    planning.require_idle(vm for _, vm in named)
    plans = []
    for request, vm in named:
        end = lease.grant(planning.permissions, request.lease, planning.now)
        # Without a lease named, renewing never takes time away.
        shortens = end is not None and (vm.expires is None or end < vm.expires)
        if end == vm.expires or (shortens and request.lease is None):
            plans.append(unchanged(vm))
            continue
        changes = {"expires": (vm.expires and timestamp(vm.expires), end and timestamp(end))}
        after = lease.with_end(vm, end)
        plans.append(VmPlan(Action.RENEW, vm, after, changes=changes))
    return plans
