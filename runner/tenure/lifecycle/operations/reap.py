"""Plans `reap`: warn of, stop and delete VMs whose lease or time in the trash ends."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from tenure.clock import Clock, timestamp
from tenure.errors import FailedError, InvalidError
from tenure.ledger import key_values
from tenure.lifecycle.guest_match import LostError, TemplateError
from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.notices import owner_is_told
from tenure.lifecycle.operations.delete import plan_into_trash
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.steps import Destroy, ShutDown
from tenure.model.actions import Action
from tenure.model.vm import Pending, State, Vm
from tenure.policy import lease
from tenure.proxmox.client import Proxmox
from tenure.proxmox.errors import ForbiddenError
from tenure.proxmox.history import cluster_time, has_run_anywhere_since, has_run_since

MOST_CLOCK_DIFFERENCE = timedelta(minutes=10)


def reap(planning: Planning) -> list[VmPlan]:
    _check_clock(planning)
    site, now = planning.site, planning.now
    planning.facts[key_values.LAST_REAP] = timestamp(now)
    soon = planning.db.vms.expiring_by(now + lease.longest_warning(site))
    in_trash = planning.db.vms.in_trash()
    for vm in (*(vm for vm in soon if vm.expired(now)), *in_trash):
        if not planning.is_idle(vm):
            planning.warnings.append(f"{vm.name} is skipped: {_why_busy(planning, vm)}.")
    vms = [vm for vm in soon if vm.state is State.ACTIVE and planning.is_idle(vm)]
    plans = [
        VmPlan(
            Action.WARN,
            vm,
            lease.promised(site, vm.replace(warned=now), vm.expires),
            notice="warning",
        )
        for vm in vms
        if vm.expires
        and not vm.expired(now)
        and vm.warned is None
        and lease.expires_soon(site, vm, now)
    ]
    expired = [vm for vm in vms if vm.expired(now)]
    in_trash = [vm for vm in in_trash if planning.is_idle(vm)]
    planning.prepare((*expired, *in_trash))
    plans += (_on_guest(planning, vm, _expired) for vm in expired)
    plans += (_on_guest(planning, vm, _trashed) for vm in in_trash if vm.state is State.TRASHED)
    return [plan for plan in plans if plan.changes_something or plan.warnings or plan.error]


def _check_clock(planning: Planning) -> None:
    try:
        difference = planning.cluster.ask(_clock_difference, planning.context.clock)
    except FailedError:
        return  # Warnings can still go out. Nothing else works without the cluster.
    if difference is not None and abs(difference) > MOST_CLOCK_DIFFERENCE:
        raise InvalidError(
            "clock_differs",
            f"This host's clock says {timestamp(planning.now)}, and the cluster's says "
            f"{timestamp(planning.now + difference)}. They may differ by 10 minutes at most.",
            "Correct the clock that is wrong. Nothing was stopped or deleted.",
        )


def _clock_difference(proxmox: Proxmox, clock: Clock) -> timedelta | None:
    theirs = cluster_time(proxmox)
    return theirs - clock.now() if theirs else None


def _why_busy(planning: Planning, vm: Vm) -> str:
    if job := planning.claims.get(vm.id):
        return f"job {job} is working on it"
    return "it has an unfinished change, which `tenure reconcile` can finish or undo"


def _on_guest(
    planning: Planning, vm: Vm, decide: Callable[[Planning, Vm, GuestState], VmPlan]
) -> VmPlan:
    try:
        plan = planning.on_guest(Action.EXPIRE, vm, partial(decide, planning, vm))
    except (FailedError, ForbiddenError) as error:
        plan = VmPlan(Action.EXPIRE, vm, vm, error=error)
    if isinstance(plan.error, LostError):
        return VmPlan(Action.LOSE, vm, plan.after, warnings=(plan.error.message,))
    if isinstance(plan.error, TemplateError):
        return unchanged(vm, "unknown", str(plan.error))
    return plan


def _expired(planning: Planning, vm: Vm, state: GuestState) -> VmPlan:
    site, guest = planning.site, state.guest
    if guest.flag("protection"):
        warning = (
            "It has expired, but is protected in Proxmox, so tenure does not stop or delete it."
        )
        # Whatever happens to it meanwhile goes unwatched, so the grace starts over.
        action = Action.SPARE if vm.reaped else Action.NONE
        return VmPlan(action, vm, vm.replace(reaped=None), state.power, warnings=(warning,))
    if vm.reaped is None or _has_run(planning, vm, state, vm.reaped) or _owes_notice(planning, vm):
        return VmPlan(
            Action.EXPIRE,
            vm,
            lease.stopped(site, vm, planning.now),
            "stopped",
            {"power": (state.power, "stopped")} if state.running else {},
            steps=(ShutDown(),) if state.running else (),
            pending=Pending(Action.EXPIRE) if state.running else None,
            notice="stop",
        )
    # Today's grace applies if it is longer, or if an earlier release stored no date.
    told = _told_at(planning, vm, vm.reaped)
    dated = lease.promised(site, vm, told or vm.reaped)
    if told is None and (problem := site.listed.problem_of(vm.owner)):
        planning.warnings.append(f"{vm.name} is kept until its owner has been notified. {problem}")
    if told is None or not _is_due(planning, dated):
        return unchanged(vm, state.power) if dated == vm else _schedule(vm, dated, state)
    if site.trash:
        return replace(plan_into_trash(planning, vm, state, site.trash), notice="delete")
    return _destroy(planning, vm, dated)


def _trashed(planning: Planning, vm: Vm, state: GuestState) -> VmPlan:
    if vm.delete_after is None or (vm.trashed and _has_run(planning, vm, state, vm.trashed)):
        warning = (
            "It has run since it went into the trash, or the ledger was restored, so it is kept. "
            f"Run `tenure undelete {vm.vmid}`, or delete it again."
        )
        action = Action.SPARE if vm.delete_after else Action.NONE
        return VmPlan(action, vm, vm.replace(delete_after=None), state.power, warnings=(warning,))
    if not _is_due(planning, vm):
        return unchanged(vm, state.power)
    if state.guest.flag("protection"):
        warning = (
            "Its time in the trash is over, but it is protected in Proxmox, so it is not destroyed."
        )
        return unchanged(vm, state.power, warning)
    return _destroy(planning, vm, vm)


def _has_run(planning: Planning, vm: Vm, state: GuestState, since: datetime) -> bool:
    """Cron asks every hour, so the other nodes are asked only once the answer decides."""
    question = has_run_anywhere_since if _is_due(planning, vm) else has_run_since
    return state.running or planning.cluster.ask(question, state.guest.ref, since)


def _is_due(planning: Planning, vm: Vm) -> bool:
    if vm.delete_after is None or planning.now < vm.delete_after:
        return False
    theirs = planning.cluster.ask(cluster_time)
    # Without the cluster's time, `permit_destroy` refuses and says why.
    return theirs is None or theirs >= vm.delete_after


def _schedule(vm: Vm, dated: Vm, state: GuestState) -> VmPlan:
    old, new = (row.delete_after and timestamp(row.delete_after) for row in (vm, dated))
    return VmPlan(Action.SCHEDULE, vm, dated, state.power, {"earliest_deletion": (old, new)})


def _destroy(planning: Planning, vm: Vm, dated: Vm) -> VmPlan:
    """No stop comes first, so Proxmox itself refuses if the VM has just been started."""
    return VmPlan(
        Action.DELETE,
        vm,
        dated.without_offer().replace(state=State.DELETED),
        "stopped",
        {"state": (vm.shown_state(planning.now), State.DELETED.value)},
        steps=(Destroy(),),
        pending=Pending(Action.REAP, began=int(planning.now.timestamp())),
    )


def _told_at(planning: Planning, vm: Vm, stopped: datetime) -> datetime | None:
    """When the grace began. None while the owner's notice has not been delivered."""
    if not owner_is_told(planning.site, vm):
        return stopped
    notice = planning.db.notices.get(vm.id, "stop")
    return max(stopped, notice.delivered) if notice and notice.delivered else None


def _owes_notice(planning: Planning, vm: Vm) -> bool:
    """Notices were set up after the VM was stopped."""
    wanted = owner_is_told(planning.site, vm)
    return wanted and planning.db.notices.get(vm.id, "stop") is None
