"""Plans `undelete`, which brings a VM back from the trash."""

from functools import partial
from typing import Any

from tenure.errors import RefusedError
from tenure.lifecycle import trash
from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.planning.allocator import Allocator
from tenure.lifecycle.planning.guest_keys import out_of_date_warnings
from tenure.lifecycle.planning.owner_checks import check_may_have, check_size
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning, resolve_vm
from tenure.model.actions import Action
from tenure.model.request import VmRequest
from tenure.model.vm import Pending, State, Vm
from tenure.policy import lease


def undelete(planning: Planning) -> list[VmPlan]:
    vms = {vm.id: vm for vm in (_find(planning, request) for request in planning.job_request.vms)}
    planning.prepare(vms.values())
    allocator, plans = Allocator(planning), list[VmPlan]()
    for vm in vms.values():
        name = planning.job_request.new_name or vm.name
        if not vm.trashed:
            plans.append(_not_in_trash(vm, name))
            continue
        _check_name(planning, allocator, vm, name, plans)
        plan = partial(_bring_back, planning, allocator, vm, name)
        plans.append(planning.on_guest(Action.UNDELETE, vm, plan))
    return plans


def _find(planning: Planning, request: VmRequest) -> Vm:
    """Here a name means the newest VM in the trash, even if a live one has it too."""
    db, permissions = planning.db, planning.permissions
    for vm in trash.candidates(db, permissions, request):
        if vm.trashed:
            return vm
    return resolve_vm(db, permissions, request)


def _not_in_trash(vm: Vm, name: str) -> VmPlan:
    if name != vm.name:
        hint = "Run `tenure list --state trashed` to see the VMs in the trash."
        raise RefusedError("not_trashed", f"{vm.name} is not in the trash.", hint)
    return unchanged(vm, "unknown", "It is not in the trash.")


def _check_name(
    planning: Planning, allocator: Allocator, vm: Vm, name: str, earlier: list[VmPlan]
) -> None:
    hint = f"Bring it back under another name: `tenure undelete {vm.vmid} --name NEW`."
    taken = RefusedError("name_taken", f"The name {name} is taken.", hint)
    if planning.db.vms.live(name) or any(plan.after.name == name for plan in earlier):
        raise taken
    try:
        allocator.check_name(name)
    except RefusedError:
        raise taken from None


def _bring_back(
    planning: Planning, allocator: Allocator, vm: Vm, name: str, state: GuestState
) -> VmPlan:
    # It may have been resized by hand while it counted for its disks only.
    after = planning.cluster.measured(vm).replace(name=name, state=State.ACTIVE, trashed=None)
    check_may_have(planning, after, vm.owner)
    check_size(planning, after)
    allocator.grow_on(after.node, after.memory_mib)

    changes: dict[str, tuple[Any, Any]] = {"state": (State.TRASHED.value, State.ACTIVE.value)}
    end = vm.expires
    if vm.expired(planning.now):
        end = lease.grant(planning.permissions, vm, None, planning.now)
    after = lease.with_end(after, end)
    changes |= lease.end_change(vm, after)

    renames, warnings = name != vm.name, []
    if renames:
        changes["name"] = (vm.name, name)
        # A batch knows its VMs by name, and cloud-init makes new host keys for a new one.
        after = after.replace(batch=None, batch_owner=None)
        after = after.replace(rekeys_at_boot=True) if state.running else after.with_new_host_keys()
    if vm.batch and renames:
        changes["batch"] = (vm.batch, None)
    elif vm.batch:
        warnings.append(
            f"It is in the batch {vm.batch} again. "
            "If the file no longer has it, --prune would delete it again."
        )

    step = trash.step_out_of_trash(after, rename=renames)
    pending = Pending(Action.UNDELETE, name=name if renames else None)
    writes = bool(step.differing(state.guest))
    return VmPlan(
        Action.UNDELETE,
        vm,
        after,
        state.power,
        changes,
        steps=(step,) if writes else (),
        pending=pending if writes else None,
        warnings=(*warnings, *out_of_date_warnings(planning, after)),
        row_while_pending=after,
    )
