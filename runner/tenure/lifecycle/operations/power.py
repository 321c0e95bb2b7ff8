"""Plans `start`, `stop` and `reboot`."""

from tenure.lifecycle.planning.cluster_cache import Sighting
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.steps import SHUTDOWN_SECONDS, ForceStop, Reboot, ShutDown, Start, Step
from tenure.model.actions import Action
from tenure.model.vm import Pending, Vm
from tenure.policy import lease


def booted(vm: Vm, now: Sighting) -> Vm:
    """The row of a VM that is about to boot, and so to apply any cloud-init data that waits."""
    return vm.with_new_host_keys() if vm.rekeys_at_boot and not now.guest.is_hibernated else vm


def start(planning: Planning) -> list[VmPlan]:
    def plan(vm: Vm, now: Sighting) -> VmPlan:
        lease.check_may_run(vm, planning.now)
        if now.running:
            return unchanged(vm, now.power)
        return _switch(Action.START, vm, booted(vm, now), now, "running", Start())

    return planning.on_each_guest(plan)


def stop(planning: Planning) -> list[VmPlan]:
    job_request = planning.job_request
    step = ForceStop() if job_request.force else ShutDown(job_request.timeout or SHUTDOWN_SECONDS)

    def plan(vm: Vm, now: Sighting) -> VmPlan:
        if not now.running:
            return unchanged(vm, now.power)
        return _switch(Action.STOP, vm, vm, now, "stopped", step)

    return planning.on_each_guest(plan)


def reboot(planning: Planning) -> list[VmPlan]:
    def plan(vm: Vm, now: Sighting) -> VmPlan:
        lease.check_may_run(vm, planning.now)
        step = Reboot(planning.job_request.timeout or SHUTDOWN_SECONDS)
        return _switch(Action.REBOOT, vm, booted(vm, now), now, "running", step)

    return planning.on_each_guest(plan)


def _switch(action: Action, vm: Vm, after: Vm, now: Sighting, power: str, step: Step) -> VmPlan:
    changes = {} if power == now.power else {"power": (now.power, power)}
    # Only a reboot that breaks off leaves the VM with a power that it had neither before nor after.
    pending = Pending(action, now.power if action is Action.REBOOT else None)
    return VmPlan(action, vm, after, power, changes, steps=(step,), pending=pending)
