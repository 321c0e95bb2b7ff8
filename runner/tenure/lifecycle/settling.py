"""Brings a VM whose change broke off to rest. A failed step and a killed job both end here."""

from dataclasses import dataclass, replace

from tenure.errors import InvalidError, RefusedError, TenureError
from tenure.lifecycle.driver import Driver, LockedError
from tenure.lifecycle.identity import LostError, TemplateError
from tenure.lifecycle.making import StuckError, made_guest
from tenure.lifecycle.mirror import measured
from tenure.lifecycle.steps import Destroy, PullPlug, Start, Unprotect
from tenure.model.vm import Pending, State, Vm
from tenure.proxmox.errors import ProxmoxError

DELETIONS = ("delete", "reap")


@dataclass(frozen=True)
class Rest:
    """A VM with no change under way."""

    vm: Vm
    power: str = "unknown"
    error: TenureError | None = None


def at_rest(driver: Driver) -> Rest:
    seen, context = driver.seen(), driver.context
    vm = measured(context.proxmox, context.site, driver.vm, seen.guest)
    name = seen.guest.name.lower()
    if vm.pending and vm.pending.name == name:
        with context.ledger.read() as books:
            vm = vm if books.vms.live(name) else vm.but(name=name)
    if seen.running or (vm.pending and vm.pending.action in ("expire", "stop")):
        vm = vm.but(reaped=None)  # It has run since the reaper's stop, so the grace starts over.
    return Rest(vm.but(state=State.ACTIVE), "running" if seen.running else "stopped")


def gone(vm: Vm) -> Rest:
    wanted_gone = vm.pending is not None and vm.pending.action in ("create", *DELETIONS)
    return Rest(vm.but(state=State.DELETED if wanted_gone else State.LOST), "stopped")


def give_up(driver: Driver) -> None:
    """Turn the pending change round, so that settling goes back and not forward."""
    vm, pending = driver.vm, driver.vm.pending
    if pending and pending.action == "create":
        driver.vm = vm.but(pending=replace(pending, stage="undoing"))
    elif pending and pending.action in DELETIONS and _destroys(driver) <= {"refused"}:
        driver.vm = vm.but(state=State.ACTIVE, pending=Pending("restore", pending.power))


def settle(driver: Driver) -> Rest:
    """Raises if the VM cannot be brought to rest now. Its row then stays pending."""
    driver.heeds_cancel = False
    if driver.vm.state is State.STUCK:
        driver.lock_patience = 0
    pending = driver.vm.pending or Pending("restore")
    try:
        if pending.from_backup:
            return _take_as_it_is(driver)
        if pending.action == "create":
            return _settle_new(driver, pending)
        driver.await_open_tasks()
        if pending.action in DELETIONS and _was_restored(driver, pending):
            driver.warnings.append("It has been restored since its delete began, so it is kept.")
            driver.vm = driver.vm.but(reaped=None)
            return at_rest(driver)
        # The reaper must decide anew, after any renewal, unless it is too late for that.
        if pending.action == "delete" or (_is_half_destroyed(driver) and not driver.seen().running):
            return _finish_delete(driver)
        return _restore_power(driver, pending)
    except LostError:
        return gone(driver.vm)
    except TemplateError as error:
        return Rest(driver.vm.but(state=State.ACTIVE), error=error)


def _take_as_it_is(driver: Driver) -> Rest:
    fingerprint = driver.look().guest.fingerprint
    driver.vm = driver.vm.but(fingerprint=fingerprint, reaped=None)
    driver.warnings.append("The ledger's backup was taken during a change, so check this VM.")
    return at_rest(driver)


def _settle_new(driver: Driver, pending: Pending) -> Rest:
    if made_guest(driver) is None:
        return gone(driver.vm)
    driver.await_open_tasks()
    if driver.look().running:
        return at_rest(driver)
    if pending.stage == "ready":
        return _restore_power(driver, pending)
    give_up(driver)
    try:
        driver.take(Unprotect())
        driver.take(Destroy())
    except LockedError:
        raise StuckError(driver.vm) from None
    return gone(driver.vm)


def _finish_delete(driver: Driver) -> Rest:
    try:
        driver.take(PullPlug(to_delete=True))
        driver.take(Destroy())
    except LockedError:
        raise StuckError(driver.vm) from None
    except (ProxmoxError, RefusedError, InvalidError) as refusal:
        broke_off = isinstance(refusal, ProxmoxError) and not refusal.did_nothing
        if broke_off or _is_half_destroyed(driver):
            raise
        pending = driver.vm.pending or Pending("restore")
        driver.vm = driver.vm.but(state=State.ACTIVE, pending=Pending("restore", pending.power))
        return replace(_restore_power(driver, pending), error=refusal)
    return gone(driver.vm)


def _restore_power(driver: Driver, pending: Pending) -> Rest:
    error = None
    wants_power = pending.power == "running" and not driver.vm.expired(driver.context.clock.now())
    if wants_power and not driver.look().running:
        try:
            driver.take(Start())
        except (ProxmoxError, InvalidError) as failure:
            if failure.code == "no_quorum":
                raise  # That passes, so the start stays owed.
            error = failure  # A guest that will not start is at rest all the same.
    return replace(at_rest(driver), error=error)


def _destroys(driver: Driver) -> set[str | None]:
    """How the destroys that were sent have ended."""
    return {intent.outcome for intent in driver.intents if intent.name == Destroy.verb}


def _is_half_destroyed(driver: Driver) -> bool:
    """A destroy frees the disks first, so one that broke off may have left only a shell."""
    return "failed" in _destroys(driver)


def _was_restored(driver: Driver, pending: Pending) -> bool:
    """A restore copies the fingerprint, so only the tasks tell it from the guest that was there."""
    ref = driver.look().guest.ref
    return "ok" in _destroys(driver) or driver.context.proxmox.restored_since(ref, pending.began)
