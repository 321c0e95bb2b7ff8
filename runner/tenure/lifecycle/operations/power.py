"""Plans `start`, `stop` and `reboot`."""

from dataclasses import replace
from functools import partial

from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.steps import ForceStop, Reboot, ShutDown, Start, Step
from tenure.model.actions import Action
from tenure.model.vm import Pending, Vm
from tenure.policy import lease

# A job that makes or destroys a guest does not keep it running, and is left to end.
_NEVER_OVERRULED = (Action.CREATE, Action.DELETE, Action.REAP)


def booted(vm: Vm, now: GuestState) -> Vm:
    """The row of a VM that is about to boot, and so to apply any cloud-init data that waits."""
    return vm.with_new_host_keys() if vm.rekeys_at_boot and not now.guest.is_hibernated else vm


def start(planning: Planning) -> list[VmPlan]:
    def plan(vm: Vm, now: GuestState) -> VmPlan:
        lease.check_may_run(vm, planning.now)
        if now.power == "running":
            return unchanged(vm, now.power)
        after = vm if now.running else booted(vm, now)
        return _switch(Action.START, vm, after, now, "running", Start())

    return planning.on_each_guest(plan)


def stop(planning: Planning) -> list[VmPlan]:
    job_request = planning.job_request
    step = ForceStop() if job_request.force else ShutDown(job_request.shutdown_seconds)

    def plan(vm: Vm, now: GuestState) -> VmPlan:
        if not now.running:
            return unchanged(vm, now.power)
        return _switch(Action.STOP, vm, vm, now, "stopped", step)

    if not (job_request.force and planning.permissions.is_admin):
        return planning.on_each_guest(plan)
    vms = [vm for _, vm in planning.named()]
    taken_over = {vm.id: found for vm in vms if (found := _overrule(planning, vm))}
    planning.prepare(vm for vm in vms if vm.id not in taken_over)
    return [
        taken_over.get(vm.id) or planning.on_guest(Action.STOP, vm, partial(plan, vm)) for vm in vms
    ]


def _overrule(planning: Planning, vm: Vm) -> VmPlan | None:
    """It asks the cluster nothing, so a loop of other jobs cannot make the plan stale."""
    if planning.is_idle(vm) or (vm.pending and vm.pending.action in _NEVER_OVERRULED):
        return None
    job = planning.claims.get(vm.id)
    return VmPlan(
        Action.STOP,
        vm,
        vm,
        "stopped",
        {"power": ("unknown", "stopped")},
        # Its recovery must not start the guest again.
        pending=replace(vm.pending or Pending(Action.STOP), power="stopped"),
        row_while_pending=vm,
        overrules=True,
        warnings=(f"This interrupts job {job}." if job else "It had an unfinished change.",),
    )


def reboot(planning: Planning) -> list[VmPlan]:
    def plan(vm: Vm, now: GuestState) -> VmPlan:
        lease.check_may_run(vm, planning.now)
        step = Reboot(planning.job_request.shutdown_seconds)
        # Proxmox cannot shut down a VM that is paused.
        steps = (Start(), step) if now.power == "paused" else (step,)
        return _switch(Action.REBOOT, vm, booted(vm, now), now, "running", *steps)

    return planning.on_each_guest(plan)


def _switch(action: Action, vm: Vm, after: Vm, now: GuestState, power: str, *steps: Step) -> VmPlan:
    changes = {} if power == now.power else {"power": (now.power, power)}
    # Only a reboot that breaks off leaves the VM with a power that it had neither before nor after.
    pending = Pending(action, now.power if action is Action.REBOOT else None)
    return VmPlan(action, vm, after, power, changes, steps=steps, pending=pending)
