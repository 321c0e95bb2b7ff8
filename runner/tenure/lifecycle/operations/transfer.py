"""Plans `transfer`. It does not touch the guest."""

from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.model.actions import Action
from tenure.model.vm import State


def transfer(planning: Planning) -> list[VmPlan]:
    named, receiver, plans = planning.named(), str(planning.job_request.to), []
    planning.require_idle(vm for _, vm in named)
    if not planning.site.mentions(receiver) and not planning.db.vms.of(receiver, ()):
        planning.warnings.append(
            f"{receiver} is not in the site file and had no VM. "
            "If that is a typing mistake, an admin can transfer it again."
        )
    for _, vm in named:
        if vm.owner == receiver:
            plans.append(unchanged(vm))
            continue
        planning.permissions.check_receiver(receiver)
        if vm.network in planning.site.networks:
            planning.permissions.check_network(vm.network, receiver)
        if planning.site.services and vm.state is State.ACTIVE:
            meta = planning.cluster.guest_state(vm).guest.notes.usable_meta()
            planning.permissions.check_service(meta, receiver)
        team = vm.team if vm.team in planning.site.teams_of(receiver) else None
        # The receiver has had no notice, so any grace period starts over.
        after = vm.replace(
            owner=receiver, team=team, batch=None, batch_owner=None, warned=None, reaped=None
        )
        changes: dict[str, tuple[str | None, str | None]] = {"owner": (vm.owner, receiver)}
        if team != vm.team:
            changes["team"] = (vm.team, team)
        plans.append(VmPlan(Action.TRANSFER, vm, after, changes=changes))
    return plans
