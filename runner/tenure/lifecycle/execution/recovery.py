"""Settles a VM whose change broke off. A failed step and a killed job both end here."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tenure.errors import FailedError, InvalidError, RefusedError, TenureError
from tenure.ledger.stored import StepName
from tenure.lifecycle import trash
from tenure.lifecycle.execution.create_guest import OutsidePoolError, StuckError, find_created_guest
from tenure.lifecycle.execution.destruction import (
    KeptError,
    NotSentError,
    delete_still_holds,
    permit_destroy,
    was_used,
)
from tenure.lifecycle.execution.disk_recovery import finish_rebuild, finish_removal
from tenure.lifecycle.execution.step_runner import LockedError, StepRunner
from tenure.lifecycle.guest_match import LostError, TemplateError, measured
from tenure.lifecycle.steps import (
    Destroy,
    ForceStop,
    PutBack,
    SetKeys,
    Start,
    Unprotect,
    naming_step,
)
from tenure.model.actions import Action, Recovery
from tenure.model.vm import Pending, State, Vm
from tenure.proxmox.errors import ForbiddenError, ProxmoxError
from tenure.proxmox.guest import Guest
from tenure.proxmox.history import cluster_time

_DELETES = (Action.DELETE, Action.REAP, Action.TRASH)
# These neither start a guest nor change its settings. Any other action ends with the IP filter.
_LEAVE_IP_FILTER = (*_DELETES, Action.STOP, Action.EXPIRE, Action.SNAPSHOT, Action.SNAPSHOT_DELETE)


@dataclass(frozen=True)
class FinalState:
    """A VM with no change under way."""

    vm: Vm
    power: str = "unknown"
    error: TenureError | None = None
    config_changed: bool | None = None
    """After a failed write: whether the settings differ from before. None if that is not known."""


def final_state(runner: StepRunner) -> FinalState:
    error = None if runner.pending.action in _LEAVE_IP_FILTER else _finish_ip_filter(runner)
    state, context = runner.state(), runner.context
    vm = measured(context.proxmox, context.site, runner.vm, state.guest)
    name = state.guest.name.lower()
    if runner.pending.name == name:
        with context.ledger.read() as db:
            vm = vm if db.vms.live(name) else vm.replace(name=name)
    if unused := state.guest.unused_key(runner.pending.volume or ""):
        runner.warnings.append(
            f"Its disk {runner.pending.volume} stays as {unused}, and counts against the quota. "
            f"To destroy it, run `tenure configure {vm.name} --remove-disk {unused}`."
        )
    if state.running or runner.pending.action in (Action.EXPIRE, Action.STOP):
        vm = vm.replace(reaped=None)  # It has run since the reaper's stop: the grace starts over.
    return FinalState(vm.replace(state=vm.idle_state), state.power, error)


def _finish_ip_filter(runner: StepRunner) -> TenureError | None:
    """A refusal must not keep the VM pending for good. `reconcile` goes on reporting the filter."""
    runner.heeds_cancel = False
    try:
        runner.set_ip_filter()
    except (ProxmoxError, InvalidError, LockedError) as error:
        if error.code == "no_quorum":
            raise
        runner.warnings.append(f"Its IP filter could not be set. {error.message}")
        return error
    return None


def gone(vm: Vm) -> FinalState:
    action = vm.pending and vm.pending.action
    wanted_gone = action in (Action.CREATE, Action.DELETE, Action.REAP)
    return FinalState(vm.replace(state=State.DELETED if wanted_gone else State.LOST), "stopped")


def give_up(runner: StepRunner) -> None:
    """Mark the pending change as given up, so that `settle` undoes it and does not finish it."""
    if runner.pending.action not in _DELETES:
        runner.vm = runner.vm.with_pending(stage="undoing")
    elif runner.outcomes(StepName.DESTROY) <= {"refused"}:
        _drop_delete(runner)


def settle(runner: StepRunner, *, keep: bool = False) -> FinalState:
    """With `keep`, a delete is dropped and never finished.

    Raises if the VM cannot be settled now. Its row then stays pending.
    """
    runner.heeds_cancel, runner.may_finish_destroy = False, not keep
    if runner.vm.state is State.STUCK:
        runner.lock_patience = 0
    try:
        if runner.pending.from_backup:
            warning = "The ledger's backup was taken during a change, so check this VM."
            return _record_as_it_is(runner, warning)
        if runner.pending.action is not Action.CREATE:
            runner.await_open_tasks()
        if keep and runner.pending.action in _DELETES:
            return _keep(runner)
        return RECOVERIES[runner.pending.action.recovery](runner)
    except KeptError as kept:
        return keep_guest(runner, kept)
    except LostError:
        return gone(runner.vm)
    except TemplateError as error:
        return FinalState(runner.vm.replace(state=runner.vm.idle_state), error=error)


def keep_guest(runner: StepRunner, kept: KeptError) -> FinalState:
    """The destroy was not permitted. The guest stays, is counted, and is reported."""
    warning = f"It is kept: {kept.why}."
    if isinstance(kept, NotSentError) and not _is_half_destroyed(runner):
        runner.warnings.append(warning)
        _drop_delete(runner)
        return _restore(runner)
    if runner.pending.action is Action.TRASH:
        # Its onboot is put back. Somebody else has used it since, so its power is theirs.
        runner.warnings.append(warning)
        runner.vm = runner.vm.with_pending(power=None).replace(reaped=None)
        _drop_delete(runner)
        return _restore(runner)
    if runner.vm.trashed and runner.pending.action is Action.REAP:
        runner.vm = runner.vm.replace(delete_after=None)
    return _record_as_it_is(runner, warning)


def _record_as_it_is(runner: StepRunner, warning: str) -> FinalState:
    fingerprint = runner.read_guest().guest.fingerprint
    _drop_source_address(runner)
    runner.vm = runner.vm.replace(fingerprint=fingerprint, reaped=None)
    runner.warnings.append(warning)
    return final_state(runner)


def _drop_source_address(runner: StepRunner) -> None:
    """An unfinished copy of a VM that is kept must not keep its source's address."""
    if runner.state().guest.addresses & set(runner.pending.source_addresses):
        runner.take(ForceStop())
        runner.take(SetKeys(runner.pending.own_config))
        runner.warnings.append(
            "It still had the address of the VM it was cloned from, "
            "so it was stopped and given its own."
        )


def _keep(runner: StepRunner) -> FinalState:
    runner.read_guest()
    if _is_half_destroyed(runner):
        raise FailedError(
            "half_deleted",
            f"A delete of {runner.vm.name} was interrupted, and its disks may be gone.",
            f"Finish it with `tenure delete {runner.vm.label}`.",
        )
    runner.warnings.append("An earlier delete of it had not finished, and has been cancelled.")
    _drop_delete(runner)
    return _restore(runner)


def _drop_delete(runner: StepRunner) -> None:
    old, vm = runner.pending, runner.vm
    pending = Pending(Action.RESTORE, old.power, stage="undoing", old_config=old.old_config)
    runner.vm = vm.replace(state=vm.idle_state, pending=pending)


def _new_guest(runner: StepRunner) -> FinalState:
    if find_created_guest(runner) is None:
        return gone(runner.vm)
    runner.await_open_tasks()
    state = runner.read_guest()
    if state.running:
        _drop_source_address(runner)
        return final_state(runner)
    if runner.pending.stage == "ready":
        # One that has run was stopped on purpose.
        ran = "ok" in runner.outcomes(StepName.START) or was_used(runner.case(state))
        return final_state(runner) if ran else _restore(runner)
    # Asked first, so that a guest that is kept also keeps its protection.
    permit_destroy(runner.case(state), whole_guest=True)
    give_up(runner)
    try:
        runner.take(Unprotect())
        runner.take(Destroy())
    except LockedError:
        raise StuckError(runner.vm) from None
    except ForbiddenError as error:
        pool, listed = runner.context.site.proxmox.pool, state.proxmox.listing().guests
        if pool and runner.vm.vmid in listed and listed[runner.vm.vmid].pool != pool:
            raise OutsidePoolError(runner.vm, pool, error.message) from None
        raise
    return gone(runner.vm)


def _delete(runner: StepRunner) -> FinalState:
    # Asked first, so that a guest that is kept is not stopped either.
    permit_destroy(runner.case(runner.read_guest()), whole_guest=True)
    try:
        runner.take(ForceStop(to_delete=True))
        runner.take(Destroy())
    except LockedError:
        raise StuckError(runner.vm) from None
    except (ProxmoxError, RefusedError, InvalidError) as refusal:
        broke_off = isinstance(refusal, ProxmoxError) and not refusal.did_nothing
        if broke_off or _is_half_destroyed(runner):
            raise
        _drop_delete(runner)
        return replace(_restore(runner), error=refusal)
    return gone(runner.vm)


def _reap(runner: StepRunner) -> FinalState:
    """The reaper must decide anew, after any renewal, unless it is too late for that."""
    if _is_half_destroyed(runner):
        return _delete(runner)
    if runner.outcomes(StepName.DESTROY) - {"refused"}:
        permit_destroy(runner.case(runner.read_guest()), whole_guest=True)  # Finds a restore.
    return _restore(runner)


def _trash(runner: StepRunner) -> FinalState:
    context, state = runner.context, runner.read_guest()
    delete_still_holds(runner.case(state))
    had_onboot = state.guest.flag("onboot") or "onboot" in runner.pending.old_config
    had_onboot = had_onboot or bool(runner.vm.trashed and runner.vm.had_onboot)
    if context.site.trash is None:
        raise NotSentError(runner.vm.name, "the site no longer has a trash")
    try:
        for step in trash.steps_into_trash():
            runner.take(step)
    except (ProxmoxError, RefusedError, InvalidError) as refusal:
        _drop_delete(runner)
        return replace(_restore(runner), error=refusal)
    final, now = final_state(runner), context.clock.now()
    now = max(now, cluster_time(state.proxmox) or now)
    fields = trash.trashed_fields(context.site.trash, now, had_onboot=had_onboot)
    return replace(final, vm=final.vm.replace(**fields))


def _undelete(runner: StepRunner) -> FinalState:
    """The row left the trash at admission, so it can only be finished, not undone."""
    try:
        runner.take(trash.step_out_of_trash(runner.vm, rename=runner.pending.name is not None))
    except (ProxmoxError, InvalidError) as error:
        if error.code == "no_quorum":
            raise
        runner.warnings.append(
            "It is out of the trash, but its name or its onboot option could not be set."
        )
        return replace(final_state(runner), error=error)
    return final_state(runner)


def _rebuild(runner: StepRunner) -> FinalState:
    """It is undone until the new disk is attached, and finished from then on."""
    has_new_disk, error = finish_rebuild(runner)
    if has_new_disk:
        runner.vm = runner.vm.with_pending(old_config={})
        runner.warnings.append(
            "It has its new disk, but no provisioning step has run on that disk."
        )
    else:
        give_up(runner)
    final = _restore(runner)
    return replace(final, error=error or final.error)


def _remove_disk(runner: StepRunner) -> FinalState:
    error = finish_removal(runner)
    final = _restore(runner)
    return replace(final, error=error or final.error)


def _rename(runner: StepRunner) -> FinalState:
    """The row took the new name at admission. It goes back if the guest still has the old one."""
    if runner.pending.stage != "undoing":
        try:
            runner.take(naming_step(runner.vm))
        except (ProxmoxError, InvalidError) as error:
            return replace(final_state(runner), error=error)
    return final_state(runner)


def _restore(runner: StepRunner) -> FinalState:
    """Put back the settings of a change that failed, then the power."""
    changed = None
    if runner.pending.old_config and not _was_stored_whole(runner):
        left, is_safe = _put_back(runner)
        changed = bool(left)
        if left:
            stays = (
                "" if is_safe or runner.state().running else " For that reason it stays stopped."
            )
            runner.warnings.append(f"These changes could not be undone: {'; '.join(left)}.{stays}")
        if not is_safe:
            return replace(final_state(runner), config_changed=True)
    error, now = None, runner.context.clock.now()
    wants_power = runner.pending.power == "running" and not runner.vm.expired(now)
    if wants_power and not runner.read_guest().running:
        try:
            runner.take(Start())
        except (ProxmoxError, InvalidError) as failure:
            if failure.code == "no_quorum":
                raise  # Quorum comes back, so the VM stays pending and is started later.
            runner.warnings.append(f"It could not be started again. {failure.message}")
            error = failure  # A guest that will not start is settled all the same.
    final = final_state(runner)
    return replace(final, error=error or final.error, config_changed=changed)


def _was_stored_whole(runner: StepRunner) -> bool:
    """Proxmox stores a write's keys one at a time, so even a refused one may leave some."""
    writes = [intent for intent in runner.intents if intent.name == StepName.CONFIGURE]
    if runner.pending.stage == "undoing" or not writes or writes[-1].outcome not in ("ok", None):
        return False
    old = runner.pending.old_config
    return writes[-1].outcome == "ok" or PutBack(old).differing(_with_pending(runner)) == old


def _put_back(runner: StepRunner) -> tuple[list[str], bool]:
    """Return what still differs, and whether the guest may be started as it now is."""
    old, guest = runner.pending.old_config, _with_pending(runner)
    runner.vm = runner.vm.with_pending(stage="undoing")
    # A new disk stays attached, where it is counted and can be removed.
    step = PutBack({key: value for key, value in old.items() if value or key not in guest.disks})
    if step.differing(guest):
        try:
            runner.take(step)
        except (ProxmoxError, ForbiddenError) as error:
            if error.code == "no_quorum":
                raise
        guest = _with_pending(runner)
    left = [
        f"{key} is {guest.text(key)[:200] or 'not set'}, and was {(value or 'not set')[:200]}"
        for key, value in PutBack(old).differing(guest).items()
    ]
    return left, not step.differing(guest)


def _with_pending(runner: StepRunner) -> Guest:
    return runner.context.proxmox.with_pending(runner.read_guest().guest)


def _is_half_destroyed(runner: StepRunner) -> bool:
    """A destroy frees the disks first, so one that broke off may have left only a shell."""
    return "failed" in runner.outcomes(StepName.DESTROY)


RECOVERIES: dict[Recovery, Callable[[StepRunner], FinalState]] = {
    Recovery.RESTORE_POWER: _restore,
    Recovery.NEW_GUEST: _new_guest,
    Recovery.DELETE: _delete,
    Recovery.REAP: _reap,
    Recovery.TRASH: _trash,
    Recovery.UNDELETE: _undelete,
    Recovery.REBUILD: _rebuild,
    Recovery.REMOVE_DISK: _remove_disk,
    Recovery.RENAME: _rename,
}
