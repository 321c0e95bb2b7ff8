"""An admin's force stop of a VM that another job holds, or has left unfinished.

The admin's job takes the claim, which fences the other job exactly as if that had been killed.
So the other job's change is settled by the usual recovery, once the guest is stopped.
"""

from contextlib import suppress

from tenure.ledger.stored import StepName
from tenure.lifecycle.execution import recovery
from tenure.lifecycle.execution.recovery import FinalState
from tenure.lifecycle.execution.step_runner import StepRunner
from tenure.lifecycle.steps import ForceStop
from tenure.proxmox import calls
from tenure.proxmox.errors import ForbiddenError, ProxmoxError

_SHUTDOWN_TASKS = ("qmshutdown", "qmreboot", "vzshutdown", "vzreboot")
_RESTART_SECONDS = 10


def stop_and_settle(runner: StepRunner) -> FinalState:
    was_running = runner.read_guest().running
    _abort_shutdowns(runner)
    runner.take(ForceStop())
    # The fenced job may have recorded one last request, and sent it only now.
    _abort_shutdowns(runner)
    final = recovery.settle(runner, keep=True)
    if final.error:
        return final
    # Proxmox starts a rebooted guest a moment after the reboot's task has ended.
    may_come_back = not was_running and "ok" in runner.outcomes(StepName.REBOOT)
    for _ in runner.context.clock.polls(_RESTART_SECONDS if may_come_back else 0):
        if runner.read_guest().running:
            runner.take(ForceStop())
            return recovery.final_state(runner)
    return final


def _abort_shutdowns(runner: StepRunner) -> None:
    """They hold the guest's config file. Proxmox's `overrule-shutdown` would miss a reboot."""
    node = runner.vm.node
    for task in runner.context.proxmox.running_tasks(node, runner.vm.vmid):
        if task.get("type") in _SHUTDOWN_TASKS:
            # It may just have ended, or be another's. The stop then says what is in its way.
            with suppress(ProxmoxError, ForbiddenError):
                call = calls.abort_task(node, task["upid"])
                runner.send(StepName.ABORT_TASK, "aborting a shutdown", call, None)
