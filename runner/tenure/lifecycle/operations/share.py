"""Plans `share` and `unshare`. They change only the ledger."""

from tenure.errors import RefusedError
from tenure.lifecycle.planning.guest_keys import out_of_date_warnings
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.model.actions import Action
from tenure.model.vm import Vm
from tenure.policy.keys import people_with_access

MAX_SHARES = 20


def share(planning: Planning) -> list[VmPlan]:
    user, vms = str(planning.job_request.with_user), _idle_vms(planning)
    planning.permissions.check_receiver(user)
    if planning.is_stranger(user):
        planning.warnings.append(
            f"{user} is not in the site file and has no VM. "
            "If that is a typing mistake, end the share with `tenure unshare`."
        )

    def plan(vm: Vm) -> VmPlan:
        if user == vm.owner:
            return unchanged(vm, "unknown", f"{user} owns it.")
        if user not in vm.shared_with and len(vm.shared_with) >= MAX_SHARES:
            raise RefusedError(
                "too_many_shares",
                f"{vm.name} is shared with {MAX_SHARES} people already, which is the limit.",
                "End some shares with `tenure unshare`, or give the VM a team.",
            )
        return _shared_with(planning, Action.SHARE, vm, {*vm.shared_with, user})

    return [plan(vm) for vm in vms]


def unshare(planning: Planning) -> list[VmPlan]:
    user = str(planning.job_request.with_user)

    def plan(vm: Vm) -> VmPlan:
        warnings = []
        if user in people_with_access(planning.site, vm.replace(shared_with=())):
            warnings.append(f"{user} keeps access, as its owner or through its team.")
        elif user not in vm.shared_with:
            warnings.append(f"It is not shared with {user}.")
        return _shared_with(planning, Action.UNSHARE, vm, {*vm.shared_with} - {user}, *warnings)

    return [plan(vm) for vm in _idle_vms(planning)]


def _idle_vms(planning: Planning) -> list[Vm]:
    vms = [vm for _, vm in planning.named()]
    planning.require_idle(vms)
    return vms


def _shared_with(
    planning: Planning, action: Action, vm: Vm, users: set[str], *warnings: str
) -> VmPlan:
    after = vm.replace(shared_with=tuple(sorted(users)))
    warnings += out_of_date_warnings(planning, after)
    if after == vm:
        return unchanged(vm, "unknown", *warnings)
    changes = {"shared_with": (vm.shared_with, after.shared_with)}
    return VmPlan(action, vm, after, changes=changes, warnings=warnings)
