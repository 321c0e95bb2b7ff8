"""Plans `transfer`, and the offers by which a receiver agrees. None of it touches the guest."""

from collections import Counter
from dataclasses import replace

from tenure.errors import FailedError, RefusedError
from tenure.lifecycle.guest_match import TemplateError
from tenure.lifecycle.planning.guest_keys import out_of_date_warnings, provisioning_keys
from tenure.lifecycle.planning.owner_checks import check_may_have, check_size
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning, resolve_vm
from tenure.model.actions import Action
from tenure.model.request import VmRequest
from tenure.model.vm import State, Vm
from tenure.policy import lease, managers, offers
from tenure.policy.keys import for_new_owner
from tenure.proxmox.errors import ForbiddenError


def transfer(planning: Planning) -> list[VmPlan]:
    request = planning.job_request
    if request.to:
        return _give(planning, request.to)
    received = _open_offers(planning, planning.permissions.user)
    vms = {vm.id: vm for vm in (_find(planning, received, named) for named in request.vms)}
    planning.require_idle(vms.values())
    return [(_accept if request.accept else _decline)(planning, vm) for vm in vms.values()]


def _give(planning: Planning, receiver: str) -> list[VmPlan]:
    site, permissions = planning.site, planning.permissions
    vms = [vm for _, vm in planning.named()]
    planning.require_idle(vms)
    for vm in vms:
        managers.require_manager(permissions, vm, "transfer it")
    if any(vm.owner != receiver for vm in vms):
        permissions.check_receiver(receiver)
    only_offers = site.transfers and not permissions.is_admin and receiver != permissions.user
    if planning.is_stranger(receiver):
        who = "you can offer" if only_offers else "an admin can transfer"
        planning.warnings.append(
            f"{receiver} is not in the site file and had no VM before. "
            f"If that is a typing mistake, {who} it again."
        )
    plan = _offer if only_offers else _hand_over
    plans = [unchanged(vm) if vm.owner == receiver else plan(planning, vm, receiver) for vm in vms]
    if added := sum(plan.action is Action.OFFER for plan in plans):
        _check_offer_count(planning, receiver, added)
    return plans


def _hand_over(planning: Planning, vm: Vm, receiver: str) -> VmPlan:
    check_may_have(planning, vm, receiver)
    team = vm.team if vm.team in planning.site.teams_of(receiver) else None
    # The receiver has had no notice, so any grace period starts over.
    after = for_new_owner(planning.site, vm.without_offer()).replace(
        owner=receiver, team=team, batch=None, batch_owner=None, warned=None, reaped=None
    )
    after = managers.after_transfer(planning.permissions, after)
    after = lease.after_move(planning.site, vm, after, planning.now)
    changes: dict[str, tuple[object, object]] = {"owner": (vm.owner, receiver)}
    changes |= lease.end_change(vm, after)
    if after.managed_team != vm.managed_team:
        changes["managed_team"] = (vm.managed_team, after.managed_team)
    if team != vm.team:
        changes["team"] = (vm.team, team)
    if vm.shared_with:
        changes["shared_with"] = (vm.shared_with, ())
    warnings = _old_key_warnings(planning, vm, receiver) + out_of_date_warnings(planning, after)
    plan = VmPlan(Action.TRANSFER, vm, after, changes=changes, warnings=warnings)
    return plan if receiver == planning.permissions.user else replace(plan, notice="transfer")


def _offer(planning: Planning, vm: Vm, receiver: str) -> VmPlan:
    """Whether the receiver may have it is checked when they accept."""
    if vm.state is not State.ACTIVE:
        message = f"{vm.name} is {vm.state}, so it cannot be offered."
        raise RefusedError("not_active", message, "An admin can transfer it.")
    earlier = vm.offered_to if offers.is_open(planning.site, vm) else None
    if earlier == receiver:
        return unchanged(vm)
    after = vm.replace(offered_to=receiver, offered_by=planning.permissions.user)
    return VmPlan(
        Action.OFFER, vm, after, changes={"offered_to": (earlier, receiver)}, notice="offer"
    )


def _check_offer_count(planning: Planning, receiver: str, added: int) -> None:
    giver = planning.permissions.user
    counts = Counter(vm.offered_by for vm in _open_offers(planning, receiver))
    for count, most, whose in (
        (counts[giver], offers.MAX_OFFERS_OF_ONE_GIVER, f" from {giver}"),
        (counts.total(), offers.MAX_OFFERS, ""),
    ):
        if count + added > most:
            raise RefusedError(
                "too_many_offers",
                f"{receiver} would have more than {most} open offers{whose}.",
                "Wait until some are answered, or withdraw some with --decline.",
            )


def _open_offers(planning: Planning, receiver: str) -> list[Vm]:
    return [vm for vm in planning.db.vms.offered_to(receiver) if offers.is_open(planning.site, vm)]


def _find(planning: Planning, received: list[Vm], request: VmRequest) -> Vm:
    """An answer is the only thing for which the receiver may name the VM."""
    for vm in received:
        if request.name in (None, vm.name) and request.vmid in (None, vm.vmid):
            return vm
    return resolve_vm(planning.db, planning.permissions, request)


def _accept(planning: Planning, vm: Vm) -> VmPlan:
    user, is_open = planning.permissions.user, offers.is_open(planning.site, vm)
    if vm.owner == user and not is_open:
        return unchanged(vm)
    if not is_open or vm.offered_to != user:
        hint = "Run `tenure list` to see your offers."
        raise RefusedError("not_offered", f"{vm.name} is not offered to {user}.", hint)
    check_size(planning, vm)
    return _hand_over(planning, vm, user)


def _decline(planning: Planning, vm: Vm) -> VmPlan:
    """The receiver says no, or the giver withdraws."""
    if vm.offered_to is None:
        return unchanged(vm)
    after = vm.without_offer()
    plan = VmPlan(Action.DECLINE, vm, after, changes={"offered_to": (vm.offered_to, None)})
    return (
        plan if planning.permissions.may_use(vm) else replace(plan, shown=offers.as_offered(after))
    )


def _old_key_warnings(planning: Planning, vm: Vm, receiver: str) -> tuple[str, ...]:
    """A transfer needs no cluster, so one that cannot be asked does not hold it up."""
    try:
        keys = planning.cluster.guest_state(vm).guest.ssh_keys
    except (FailedError, ForbiddenError, TemplateError):
        keys = ()
    if not keys:
        return (f"Nothing in the guest changes, so {vm.owner} may still be able to log in.",)
    site = planning.site
    holders = {_body(key): name for name in (*site.users, vm.owner) for key in site.keys_of(name)}
    own = {*provisioning_keys(planning, vm), *site.keys_of(receiver)}
    old = [body for body in map(_body, keys) if body not in map(_body, own)]
    names = [
        f"...{body[-8:]}" + (f" of {holders[body]}" if body in holders else "") for body in old
    ]
    if not names:
        return ()
    return (
        f"These SSH keys are still on it, and can still be used to log in: {', '.join(names)}.",
    )


def _body(key: str) -> str:
    """The key itself is the longest word of its line."""
    return max(key.split(), key=len, default="")
