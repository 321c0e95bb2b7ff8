"""Plans `delete`, and a batch's `destroy`."""

from tenure.lifecycle.guest_match import LostError
from tenure.lifecycle.planning.cluster_cache import Sighting
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.steps import Destroy, ForceStop, check_unprotected
from tenure.model.actions import Action
from tenure.model.vm import Pending, State, Vm


def delete(planning: Planning) -> list[VmPlan]:
    return [plan_deletion(planning, vm) for _, vm in planning.targets(or_deleted=True)]


def destroy(planning: Planning) -> list[VmPlan]:
    members = planning.db.vms.in_batch(planning.permissions.user, str(planning.job_request.batch))
    vms = [vm for vm in members if planning.permissions.may_use(vm)]
    planning.prepare(vms)
    return [plan_deletion(planning, vm) for vm in vms]


def plan_deletion(planning: Planning, vm: Vm) -> VmPlan:
    if vm.state is State.DELETED:
        return unchanged(vm, "stopped")
    after = vm.replace(state=State.DELETED)
    changes = {"state": (vm.shown_state(planning.now), State.DELETED.value)}

    def plan(now: Sighting) -> VmPlan:
        check_unprotected(vm, now.guest)
        steps = (ForceStop(to_delete=True), Destroy())
        pending = Pending(Action.DELETE, now.power, began=int(planning.now.timestamp()))
        return VmPlan(Action.DELETE, vm, after, "stopped", changes, steps=steps, pending=pending)

    found = planning.on_guest(Action.DELETE, vm, plan)
    if isinstance(found.error, LostError):
        warning = "Its guest was gone already, so only its record is cleared."
        return VmPlan(Action.DELETE, vm, after, "stopped", changes, warnings=(warning,))
    return found
