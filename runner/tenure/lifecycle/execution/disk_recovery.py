"""Finishes a rebuild that has swapped its disk, or a removal that has detached one."""

from tenure.errors import InvalidError, RefusedError, TenureError
from tenure.ledger.stored import StepName
from tenure.lifecycle.disk_steps import (
    REMOVE_SPARE,
    ApplyPendingDisk,
    FreeVolume,
    RecordKeeping,
    read_spare,
)
from tenure.lifecycle.execution.destruction import KeptError, spare_never_ran
from tenure.lifecycle.execution.step_runner import TASK_SECONDS, StepRunner
from tenure.lifecycle.guest_match import TemplateError, UnclearError
from tenure.lifecycle.steps import Grow, Step
from tenure.proxmox.errors import ProxmoxError


def finish_rebuild(runner: StepRunner) -> tuple[bool, TenureError | None]:
    """Return whether the VM has its new disk, and what could not be finished."""
    pending = runner.pending
    _remove_spare(runner)
    state, slot = runner.read_guest(), str(pending.slot)
    disk = state.guest.disks.get(slot)
    was_sent = bool(runner.outcomes(StepName.REPLACE_DISK) - {"refused"})
    if not was_sent or disk is None or disk.volume == pending.volume:
        if not runner.is_own_job:
            runner.warnings.append("Its rebuild had not finished, so it still has its old disk.")
        return False, None
    _update_row(runner)
    steps = [FreeVolume(str(pending.volume)), Grow(slot, pending.volume_mib)]
    return True, _try(runner, steps if state.running else [ApplyPendingDisk(slot), *steps])


def finish_removal(runner: StepRunner) -> TenureError | None:
    pending = runner.pending
    disk = runner.read_guest().guest.disks.get(str(pending.slot))
    if disk and disk.volume == pending.volume:
        return None
    _update_row(runner)
    return _try(runner, [FreeVolume(str(pending.volume))])


def _update_row(runner: StepRunner) -> None:
    stored = runner.pending.after_swap.items()
    fields = {name: tuple(value) if isinstance(value, list) else value for name, value in stored}
    runner.vm = runner.vm.replace(**fields)


def _try(runner: StepRunner, steps: list[Step]) -> TenureError | None:
    """A step that is refused does not hold up the others, or the start that follows."""
    failure = None
    for step in steps:
        try:
            runner.take(step)
        except KeptError as kept:
            runner.warnings.append(f"Its old disk is kept: {kept.why}.")
            if not runner.may_finish_destroy:
                failure = failure or _try(runner, [RecordKeeping()])
        except (ProxmoxError, RefusedError, InvalidError) as error:
            if error.code == "no_quorum":
                raise  # Quorum comes back, so the VM stays pending and is finished later.
            failure = failure or error
    return failure


def _remove_spare(runner: StepRunner) -> None:
    pending, proxmox = runner.pending, runner.context.proxmox
    if not pending.spare_vmid:
        return
    if None in runner.outcomes(StepName.MAKE_SPARE):
        for _ in runner.context.clock.polls(TASK_SECONDS):
            if not proxmox.has_running_task(str(pending.source_node), pending.template or 0):
                break
    try:
        if read_spare(runner.read_guest()):
            # Asked first, so that a guest that is kept also keeps its protection.
            spare_never_ran(runner.case(runner.state()))
            for step in REMOVE_SPARE:
                runner.take(step)
    except (KeptError, UnclearError, TemplateError, ProxmoxError, InvalidError) as error:
        if error.code == "no_quorum":
            raise
        runner.warnings.append(
            f"A temporary copy of its template may be left as VMID {pending.spare_vmid}. "
            f"An admin can check it with `qm config {pending.spare_vmid}` on {runner.vm.node}, "
            "and destroy it."
        )
