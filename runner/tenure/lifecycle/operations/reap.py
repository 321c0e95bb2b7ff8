"""Plans `reap`: warn of, stop and delete VMs whose lease ends."""

from datetime import datetime
from functools import partial

from tenure.clock import timestamp
from tenure.errors import FailedError
from tenure.ledger import key_values
from tenure.lifecycle.guest_match import LostError, TemplateError
from tenure.lifecycle.notices import notice_url
from tenure.lifecycle.planning.cluster_cache import Sighting
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.steps import Destroy, ShutDown
from tenure.model.actions import Action
from tenure.model.vm import Pending, State, Vm
from tenure.policy import lease
from tenure.proxmox.errors import ForbiddenError


def reap(planning: Planning) -> list[VmPlan]:
    planning.permissions.require_maintainer("reap")
    now = planning.now
    planning.facts[key_values.LAST_REAP] = timestamp(now)
    soon = planning.db.vms.expiring_by(now + lease.terms(planning.site).warn)
    vms = [vm for vm in soon if vm.state is State.ACTIVE and planning.is_idle(vm)]
    plans = [
        VmPlan(Action.WARN, vm, vm.replace(warned=now), notice="warning")
        for vm in vms
        if not vm.expired(now) and vm.warned is None
    ]
    expired = [vm for vm in vms if vm.expired(now)]
    planning.prepare(expired)
    for vm in expired:
        try:
            plan = planning.on_guest(Action.EXPIRE, vm, partial(_expired, planning, vm))
        except (FailedError, ForbiddenError) as error:
            plan = VmPlan(Action.EXPIRE, vm, vm, error=error)
        if isinstance(plan.error, LostError):
            plan = VmPlan(Action.LOSE, vm, plan.after, warnings=(plan.error.message,))
        elif isinstance(plan.error, TemplateError):
            plan = unchanged(vm, "unknown", str(plan.error))
        if plan.changes_something or plan.warnings or plan.error:
            plans.append(plan)
    return plans


def _expired(planning: Planning, vm: Vm, state: Sighting) -> VmPlan:
    now, guest = planning.now, state.guest
    if guest.flag("protection"):
        warning = "It has expired, but is protected in Proxmox and so left alone."
        # Whatever happens to it meanwhile goes unwatched, so the grace starts over.
        action = Action.SPARE if vm.reaped else Action.NONE
        return VmPlan(action, vm, vm.replace(reaped=None), state.power, warnings=(warning,))
    ran = state.running or not vm.reaped or planning.cluster.revived_after(guest.ref, vm.reaped)
    due = lease.due_when_expired(planning.site, now, ran=ran, grace_from=_grace_from(planning, vm))
    if due is lease.Due.STOP or _owes_stop_notice(planning, vm):
        return VmPlan(
            Action.EXPIRE,
            vm,
            vm.replace(reaped=now),
            "stopped",
            {"power": ("running", "stopped")} if state.running else {},
            steps=(ShutDown(),) if state.running else (),
            pending=Pending(Action.EXPIRE) if state.running else None,
            notice="stop",
        )
    if due is lease.Due.DELETE:
        # No stop comes first, so Proxmox itself refuses if the VM has just been started.
        after, changes = vm.replace(state=State.DELETED), {"state": ("expired", "deleted")}
        pending = Pending(Action.REAP, began=int(now.timestamp()))
        return VmPlan(
            Action.DELETE, vm, after, "stopped", changes, steps=(Destroy(),), pending=pending
        )
    return unchanged(vm, state.power)


def _grace_from(planning: Planning, vm: Vm) -> datetime | None:
    if vm.reaped is None or notice_url(planning.site, vm.owner) is None:
        return vm.reaped
    notice = planning.db.notices.get(vm.id, "stop")
    return max(vm.reaped, notice.delivered) if notice and notice.delivered else None


def _owes_stop_notice(planning: Planning, vm: Vm) -> bool:
    """Notices were set up after the VM was stopped."""
    wanted = notice_url(planning.site, vm.owner) is not None
    return wanted and planning.db.notices.get(vm.id, "stop") is None
