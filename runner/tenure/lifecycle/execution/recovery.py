"""Brings a VM whose change broke off to rest. A failed step and a killed job both end here."""

from dataclasses import dataclass, replace

from tenure.errors import InvalidError, RefusedError, TenureError
from tenure.ledger.stored import StepName
from tenure.lifecycle.execution.create_guest import StuckError, find_created_guest
from tenure.lifecycle.execution.step_runner import LockedError, StepRunner
from tenure.lifecycle.guest_match import LostError, TemplateError, measured
from tenure.lifecycle.steps import Destroy, ForceStop, Start, Unprotect
from tenure.model.actions import Action
from tenure.model.vm import Pending, State, Vm
from tenure.proxmox.errors import ProxmoxError

DELETIONS = (Action.DELETE, Action.REAP)


@dataclass(frozen=True)
class FinalState:
    """A VM with no change under way."""

    vm: Vm
    power: str = "unknown"
    error: TenureError | None = None


def final_state(runner: StepRunner) -> FinalState:
    seen, context = runner.seen(), runner.context
    vm = measured(context.proxmox, context.site, runner.vm, seen.guest)
    name = seen.guest.name.lower()
    if vm.pending and vm.pending.name == name:
        with context.ledger.read() as db:
            vm = vm if db.vms.live(name) else vm.replace(name=name)
    if seen.running or (vm.pending and vm.pending.action in (Action.EXPIRE, Action.STOP)):
        vm = vm.replace(
            reaped=None
        )  # It has run since the reaper's stop, so the grace starts over.
    return FinalState(vm.replace(state=State.ACTIVE), "running" if seen.running else "stopped")


def gone(vm: Vm) -> FinalState:
    wanted_gone = vm.pending is not None and vm.pending.action in (Action.CREATE, *DELETIONS)
    return FinalState(vm.replace(state=State.DELETED if wanted_gone else State.LOST), "stopped")


def give_up(runner: StepRunner) -> None:
    """Turn the pending change round, so that settling goes back and not forward."""
    vm, pending = runner.vm, runner.vm.pending
    if pending and pending.action is Action.CREATE:
        runner.vm = vm.replace(pending=replace(pending, stage="undoing"))
    elif pending and pending.action in DELETIONS and _destroys(runner) <= {"refused"}:
        runner.vm = vm.replace(state=State.ACTIVE, pending=Pending(Action.RESTORE, pending.power))


def settle(runner: StepRunner) -> FinalState:
    """Raises if the VM cannot be brought to rest now. Its row then stays pending."""
    runner.heeds_cancel = False
    if runner.vm.state is State.STUCK:
        runner.lock_patience = 0
    pending = runner.vm.pending or Pending(Action.RESTORE)
    try:
        if pending.from_backup:
            return _take_as_it_is(runner)
        if pending.action is Action.CREATE:
            return _settle_new(runner, pending)
        runner.await_open_tasks()
        if pending.action in DELETIONS and _was_restored(runner, pending):
            runner.warnings.append("It has been restored since its delete began, so it is kept.")
            runner.vm = runner.vm.replace(reaped=None)
            return final_state(runner)
        # The reaper must decide anew, after any renewal, unless it is too late for that.
        if pending.action is Action.DELETE or (
            _is_half_destroyed(runner) and not runner.seen().running
        ):
            return _finish_delete(runner)
        return _restore_power(runner, pending)
    except LostError:
        return gone(runner.vm)
    except TemplateError as error:
        return FinalState(runner.vm.replace(state=State.ACTIVE), error=error)


def _take_as_it_is(runner: StepRunner) -> FinalState:
    fingerprint = runner.read_guest().guest.fingerprint
    runner.vm = runner.vm.replace(fingerprint=fingerprint, reaped=None)
    runner.warnings.append("The ledger's backup was taken during a change, so check this VM.")
    return final_state(runner)


def _settle_new(runner: StepRunner, pending: Pending) -> FinalState:
    if find_created_guest(runner) is None:
        return gone(runner.vm)
    runner.await_open_tasks()
    if runner.read_guest().running:
        return final_state(runner)
    if pending.stage == "ready":
        return _restore_power(runner, pending)
    give_up(runner)
    try:
        runner.take(Unprotect())
        runner.take(Destroy())
    except LockedError:
        raise StuckError(runner.vm) from None
    return gone(runner.vm)


def _finish_delete(runner: StepRunner) -> FinalState:
    try:
        runner.take(ForceStop(to_delete=True))
        runner.take(Destroy())
    except LockedError:
        raise StuckError(runner.vm) from None
    except (ProxmoxError, RefusedError, InvalidError) as refusal:
        broke_off = isinstance(refusal, ProxmoxError) and not refusal.did_nothing
        if broke_off or _is_half_destroyed(runner):
            raise
        pending = runner.vm.pending or Pending(Action.RESTORE)
        runner.vm = runner.vm.replace(
            state=State.ACTIVE, pending=Pending(Action.RESTORE, pending.power)
        )
        return replace(_restore_power(runner, pending), error=refusal)
    return gone(runner.vm)


def _restore_power(runner: StepRunner, pending: Pending) -> FinalState:
    error = None
    wants_power = pending.power == "running" and not runner.vm.expired(runner.context.clock.now())
    if wants_power and not runner.read_guest().running:
        try:
            runner.take(Start())
        except (ProxmoxError, InvalidError) as failure:
            if failure.code == "no_quorum":
                raise  # That passes, so the start stays owed.
            error = failure  # A guest that will not start is at rest all the same.
    return replace(final_state(runner), error=error)


def _destroys(runner: StepRunner) -> set[str | None]:
    """How the destroys that were sent have ended."""
    return {intent.outcome for intent in runner.intents if intent.name == StepName.DESTROY}


def _is_half_destroyed(runner: StepRunner) -> bool:
    """A destroy frees the disks first, so one that broke off may have left only a shell."""
    return "failed" in _destroys(runner)


def _was_restored(runner: StepRunner, pending: Pending) -> bool:
    """A restore copies the fingerprint, so only the tasks tell it from the guest that was there."""
    ref = runner.read_guest().guest.ref
    return "ok" in _destroys(runner) or runner.context.proxmox.restored_since(ref, pending.began)
