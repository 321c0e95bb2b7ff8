"""Plans taking, deleting and rolling back to snapshots."""

import json
from collections.abc import Callable
from dataclasses import replace

from tenure.errors import FailedError, InvalidError, RefusedError
from tenure.ledger.chain import Search
from tenure.lifecycle.guest_match import updated_from
from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.planning.allocator import Allocator, name_taken
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.steps import DeleteSnapshot, RollBack, Start, Step, TakeSnapshot, naming_step
from tenure.model.actions import Action
from tenure.model.names import check_vm_name
from tenure.model.units import in_gib
from tenure.model.vm import Pending, Vm
from tenure.policy import keys, lease, managers
from tenure.policy.quota import check_limits
from tenure.proxmox.client import Snapshot
from tenure.proxmox.guest import Guest
from tenure.proxmox.properties import flag
from tenure.proxmox.storage import drives_without_snapshots, has_feature, storages
from tenure.text import counted

Snapshots = dict[str, Snapshot]


def take(planning: Planning) -> list[VmPlan]:
    name, most = str(planning.job_request.snapshot), planning.site.limits.snapshots

    def plan(vm: Vm, now: GuestState, snapshots: Snapshots) -> VmPlan:
        if name in snapshots:
            return unchanged(vm, now.power, f"It already has a snapshot {name}, which is kept.")
        if most is not None and len(snapshots) >= most:
            raise RefusedError(
                "over_limit",
                f"{vm.name} has {counted(len(snapshots), 'snapshot')}, and the limit is {most}.",
                "Delete one first.",
            )
        if not planning.cluster.ask(has_feature, now.guest.ref, "snapshot"):
            error = _cannot_snapshot(planning, vm, now.guest)
            return VmPlan(Action.SNAPSHOT, vm, vm, now.power, error=error)
        taking = _one_step(Action.SNAPSHOT, vm, now, (None, name), TakeSnapshot(name))
        return replace(taking, after=managers.with_snapshot(planning.permissions, vm, name))

    return _each(planning, plan)


def _cannot_snapshot(planning: Planning, vm: Vm, guest: Guest) -> FailedError:
    known = planning.cluster.ask(storages, guest.ref.node, "images,rootdir")
    drives = (f"{drive.slot} ({drive.volume})" for drive in drives_without_snapshots(guest, known))
    return FailedError(
        "no_snapshots",
        f"{vm.name} cannot have snapshots because of {', '.join(drives)}.",
        "An admin can move the disk in Proxmox, to a storage with snapshots"
        + ("." if guest.is_container else " or to the format qcow2."),
    )


def delete(planning: Planning) -> list[VmPlan]:
    name = str(planning.job_request.snapshot)

    def plan(vm: Vm, now: GuestState, snapshots: Snapshots) -> VmPlan:
        if name not in snapshots:
            return unchanged(vm, now.power, f"It has no snapshot {name}.")
        managers.check_may_remove_snapshots(planning.permissions, vm, [name])
        after = managers.without_snapshot(vm, name)
        deleting = _one_step(Action.SNAPSHOT_DELETE, vm, now, (name, None), DeleteSnapshot(name))
        fields = {"manager_snapshots": after.manager_snapshots}
        return replace(deleting, after=after, on_success=fields)

    return _each(planning, plan)


def roll_back(planning: Planning) -> list[VmPlan]:
    name, allocator = str(planning.job_request.snapshot), Allocator(planning)

    def plan(vm: Vm, now: GuestState, snapshots: Snapshots) -> VmPlan:
        if name not in snapshots:
            hint = f"It has {', '.join(snapshots) or 'none'}."
            raise InvalidError("no_such_snapshot", f"{vm.name} has no snapshot {name}.", hint)
        then = planning.cluster.guest(now.guest.ref, name)
        after = _restored(planning, allocator, vm, now.guest, then)
        steps: list[Step] = [RollBack(name)]
        if then.name.lower() != vm.name and _was_renamed(planning, vm):
            steps.append(naming_step(vm))
        else:
            after = after.replace(name=_restored_name(planning, allocator, vm, now.guest, then))
        runs = now.running or snapshots[name].with_memory
        if runs:
            lease.check_may_run(vm, planning.now)
        pairs = {
            "snapshot": (None, name),
            "name": (vm.name, after.name),
            "cores": (vm.cores, after.cores),
            "memory": (vm.memory_mib, after.memory_mib),
            "disk": (in_gib(vm.disk_mib), in_gib(after.disk_mib)),
            "ip": (vm.ip, after.ip),
        }
        power = "running" if runs else "stopped"
        return VmPlan(
            Action.ROLLBACK,
            vm,
            after,
            power,
            {field: pair for field, pair in pairs.items() if pair[0] != pair[1]},
            steps=(*steps, Start()) if runs else tuple(steps),
            pending=Pending(
                Action.ROLLBACK, now.power, after.name if after.name != vm.name else None
            ),
            restarts=now.running,
        )

    return _each(planning, plan)


def _restored(planning: Planning, allocator: Allocator, vm: Vm, now: Guest, then: Guest) -> Vm:
    """The row after a rollback, which must pass what a `configure` to the same values would."""
    if then.fingerprint != now.fingerprint:
        raise RefusedError(
            "other_fingerprint",
            f"The snapshot has a different UUID or MAC address from the one that {vm.name} has "
            "now, so tenure would not recognize the VM after a rollback.",
            "An admin can roll it back in Proxmox, and adopt it again.",
        )
    # Only an admin can have set these, in Proxmox.
    if now.flag("protection") != then.flag("protection"):
        planning.permissions.require_admin(f"change the protection of {vm.name} by a rollback")
    if flag(now.nic.get("link_down")) and not flag(then.nic.get("link_down")):
        planning.permissions.require_admin(f"reconnect the network of {vm.name} by a rollback")
    # Every disk stays, if only as an unused one.
    volumes = updated_from(planning.site, vm, now).volumes
    kept = {f"unused{number}": volume for number, volume in enumerate(volumes)}
    restored = Guest(then.ref, {**then.config, **kept})
    after = updated_from(planning.site, vm.replace(volumes=volumes), restored).with_new_host_keys()
    after = keys.rolled_back(after)
    check_limits(planning.site, vm, after)
    allocator.grow_on(now.ref.node, after.memory_mib - vm.memory_mib)
    if after.network and after.network != vm.network:
        planning.permissions.check_network(after.network, vm.owner)
    for address in sorted(then.addresses - vm.addresses - now.addresses):
        allocator.hold_address(address)
    return after


def _was_renamed(planning: Planning, vm: Vm) -> bool:
    """A name that was given on purpose stays, and its old one may be another VM's by now."""
    searches = (Search([vm.name], action=a, outcome="ok") for a in (Action.RENAME, Action.UNDELETE))
    rows = (row for search in searches for row in planning.db.audit.rows(search))
    return any(json.loads(row.body).get("vm_id") == vm.id for row in rows)


def _restored_name(
    planning: Planning, allocator: Allocator, vm: Vm, now: Guest, then: Guest
) -> str:
    if then.name.lower() in (now.name.lower(), vm.name):
        return vm.name
    try:
        name = check_vm_name(then.name)
    except ValueError:
        return vm.name
    if planning.db.vms.live(name):
        raise name_taken(name)
    allocator.check_name(name)
    # Under another name it would drop out of its batch file, and be pruned.
    return vm.name if vm.batch else name


def _each(planning: Planning, plan: Callable[[Vm, GuestState, Snapshots], VmPlan]) -> list[VmPlan]:
    def with_snapshots(vm: Vm, now: GuestState) -> VmPlan:
        return plan(vm, now, {s.name: s for s in planning.cluster.snapshots(now.guest.ref)})

    return planning.on_each_guest(with_snapshots)


def _one_step(
    action: Action, vm: Vm, now: GuestState, change: tuple[str | None, str | None], step: Step
) -> VmPlan:
    changes = {"snapshot": change}
    return VmPlan(action, vm, vm, now.power, changes, steps=(step,), pending=Pending(action))
