"""Plans `delete`, and a batch's `destroy`."""

from dataclasses import replace
from datetime import timedelta

from tenure.clock import timestamp
from tenure.errors import FailedError
from tenure.lifecycle import trash
from tenure.lifecycle.execution.step_runner import HibernatedError
from tenure.lifecycle.guest_match import LostError
from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.steps import Destroy, ForceStop, check_unprotected
from tenure.model.actions import Action
from tenure.model.vm import Pending, State, Vm


def delete(planning: Planning) -> list[VmPlan]:
    vms = [vm for _, vm in planning.named(or_deleted=True)]
    planning.prepare(vms, to_delete=True)
    return [plan_deletion(planning, vm) for vm in vms]


def destroy(planning: Planning) -> list[VmPlan]:
    members = planning.db.vms.in_batch(planning.permissions.user, str(planning.job_request.batch))
    vms = [vm for vm in members if planning.permissions.may_use(vm)]
    planning.prepare(vms, to_delete=True)
    return [plan_deletion(planning, vm) for vm in vms]


def plan_deletion(planning: Planning, vm: Vm, *, now: bool = False) -> VmPlan:
    """With `now` it is destroyed even where the site has a trash."""
    if vm.state is State.DELETED:
        return unchanged(vm, "stopped")
    keep_for = None if now else planning.site.trash
    if vm.state is State.TRASHED and not now and (vm.delete_after or not keep_for):
        return unchanged(vm, "stopped", "It is in the trash already. --now destroys it at once.")
    after = vm.replace(state=State.DELETED, offered_to=None)
    changes = {"state": (vm.shown_state(planning.now), State.DELETED.value)}

    def plan(state: GuestState) -> VmPlan:
        if vm.state is State.LOST:
            return _found_again(vm, state)
        check_unprotected(vm, state.guest)
        if keep_for:
            return plan_into_trash(planning, vm, state, keep_for)
        steps = (ForceStop(to_delete=True), Destroy())
        pending = Pending(Action.DELETE, state.power, began=int(planning.now.timestamp()))
        return VmPlan(Action.DELETE, vm, after, "stopped", changes, steps=steps, pending=pending)

    # A VM that was lost may be back, so the cluster is asked about it too.
    found = planning.on_guest(Action.DELETE, vm.replace(state=vm.idle_state), plan)
    if isinstance(found.error, LostError):
        warning = "Its guest was gone already, so only its record is cleared."
        return VmPlan(Action.DELETE, vm, after, "stopped", changes, warnings=(warning,))
    return found if found.before == vm else replace(found, before=vm, after=vm)


def plan_into_trash(planning: Planning, vm: Vm, state: GuestState, keep_for: timedelta) -> VmPlan:
    onboot = state.guest.flag("onboot")
    if onboot and state.guest.is_hibernated:
        return VmPlan(Action.DELETE, vm, vm, error=HibernatedError(vm))
    fields = trash.trashed_fields(
        keep_for, planning.later_clock(), had_onboot=onboot or vm.had_onboot
    )
    after = vm.replace(**fields)
    changes = {
        "state": (vm.shown_state(planning.now), State.TRASHED.value),
        "earliest_deletion": (None, timestamp(fields["delete_after"])),
    }
    plan = VmPlan(Action.DELETE, vm, after, "stopped", changes)
    if not (state.running or onboot):
        return plan
    return replace(
        plan,
        steps=trash.steps_into_trash(planning.job_request.timeout),
        pending=Pending(Action.TRASH, state.power, began=int(planning.now.timestamp())),
        on_success=fields,
    )


def _found_again(vm: Vm, state: GuestState) -> VmPlan:
    error = FailedError(
        "revived",
        f"{vm.name} was lost, but its guest is back, so nothing was deleted.",
        "To delete it with its disks, run the command again.",
    )
    after = vm.replace(state=vm.idle_state, warned=None, reaped=None)
    return VmPlan(Action.REVIVE, vm, after, state.power, error=error)
