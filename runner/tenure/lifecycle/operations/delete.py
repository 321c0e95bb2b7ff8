"""Plans `delete`, and a batch's `destroy`."""

from dataclasses import replace
from datetime import timedelta

from tenure.clock import timestamp
from tenure.errors import FailedError, RefusedError
from tenure.lifecycle import trash
from tenure.lifecycle.guest_match import LostError
from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.steps import Destroy, ForceStop, HibernatedError, check_unprotected
from tenure.model.actions import Action
from tenure.model.request import VmRequest
from tenure.model.vm import Pending, State, Vm
from tenure.policy import managers
from tenure.proxmox.history import has_run_since


def delete(planning: Planning) -> list[VmPlan]:
    now = planning.job_request.now
    for request in planning.job_request.vms if now else ():
        _check_only_one(planning, request)
    vms = [vm for _, vm in planning.named(or_deleted=True)]
    planning.prepare(vms, to_delete=True)
    return [plan_deletion(planning, vm, now=now) for vm in vms]


def _check_only_one(planning: Planning, request: VmRequest) -> None:
    """Whoever wants to empty the trash must not hit the live VM of the same name."""
    if len(vms := trash.candidates(planning.db, planning.permissions, request)) > 1:
        listed = ", ".join(f"{vm.vmid} ({vm.shown_state(planning.now)})" for vm in vms[:10])
        raise RefusedError(
            "ambiguous_name",
            f"{len(vms)} VMs are called {request.name}: {listed}.",
            "Give the VMID of the one to destroy.",
        )


def destroy(planning: Planning) -> list[VmPlan]:
    members = planning.db.vms.in_batch(planning.permissions.user, str(planning.job_request.batch))
    vms = [vm for vm in members if planning.permissions.may_use(vm)]
    planning.prepare(vms, to_delete=True)
    return [plan_deletion(planning, vm, now=planning.job_request.now) for vm in vms]


def plan_deletion(planning: Planning, vm: Vm, *, now: bool = False) -> VmPlan:
    """With `now` it is destroyed even where the site has a trash."""
    if vm.state is State.DELETED:
        return unchanged(vm, "stopped")
    if now:
        managers.require_manager(planning.permissions, vm, "use --now")
    keep_for = None if now else planning.site.trash
    after = vm.without_offer().replace(state=State.DELETED)
    changes = {"state": (vm.shown_state(planning.now), State.DELETED.value)}

    def plan(state: GuestState) -> VmPlan:
        if vm.state is State.LOST:
            return _found_again(vm, state)
        if vm.trashed and not now and not (keep_for and _is_spared(planning, vm, state)):
            warning = f"It is already in the trash. `tenure delete {vm.vmid} --now` destroys it."
            return unchanged(vm, state.power, warning)
        check_unprotected(vm, state.guest)
        if keep_for:
            return plan_into_trash(planning, vm, state, keep_for)
        steps = (ForceStop(to_delete=True), Destroy())
        pending = Pending(Action.DELETE, state.power, began=int(planning.now.timestamp()))
        return VmPlan(Action.DELETE, vm, after, "stopped", changes, steps=steps, pending=pending)

    # A VM that was lost may be back, so the cluster is asked about it too.
    found = planning.on_guest(Action.DELETE, vm.replace(state=vm.idle_state), plan)
    if isinstance(found.error, LostError):
        warning = "Its guest was already gone, so only its record is removed."
        return VmPlan(Action.DELETE, vm, after, "stopped", changes, warnings=(warning,))
    return found if found.before == vm else replace(found, before=vm, after=vm)


def _is_spared(planning: Planning, vm: Vm, state: GuestState) -> bool:
    """The reaper keeps a VM that has run in the trash, until it is deleted again."""
    if vm.delete_after is None or state.running:
        return True
    return bool(vm.trashed and planning.cluster.ask(has_run_since, state.guest.ref, vm.trashed))


def plan_into_trash(planning: Planning, vm: Vm, state: GuestState, keep_for: timedelta) -> VmPlan:
    onboot = state.guest.flag("onboot")
    if onboot and state.guest.is_hibernated:
        return VmPlan(Action.DELETE, vm, vm, error=HibernatedError(vm))
    had_onboot = onboot or bool(vm.trashed and vm.had_onboot)
    fields = trash.trashed_fields(keep_for, planning.later_clock(), had_onboot=had_onboot)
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
        steps=trash.steps_into_trash(planning.job_request.shutdown_seconds),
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
    if vm.trashed:
        after = after.replace(delete_after=None)  # The reaper keeps it from now on.
    return VmPlan(Action.REVIVE, vm, after, state.power, error=error)
