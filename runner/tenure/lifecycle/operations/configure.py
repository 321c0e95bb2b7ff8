"""Plans changes to a guest that exists."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tenure.errors import InvalidError, RefusedError
from tenure.lifecycle.config_diff import DesiredConfig, Difference, differences, total_cores
from tenure.lifecycle.guest_match import network_of, updated_from
from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.operations.power import booted
from tenure.lifecycle.operations.remove_disk import remove_disk
from tenure.lifecycle.planning import resolve
from tenure.lifecycle.planning.allocator import Allocator
from tenure.lifecycle.planning.change_checks import check_changes, check_grants, firewall_warnings
from tenure.lifecycle.planning.guest_keys import provisioning_keys
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.steps import SetPassword, ShutDown, Start, Step, configuring
from tenure.model.actions import Action
from tenure.model.request import DHCP, VmRequest
from tenure.model.units import in_gib
from tenure.model.vm import Pending, Vm
from tenure.policy import keys, lease
from tenure.policy.quota import check_limits
from tenure.proxmox.cloud_init import may_have_booted_with
from tenure.proxmox.guest import Guest

_AT_CREATION_ONLY = {
    "lease": "Use `tenure renew`.",
    "provision": "Use `tenure provision`.",
}
_MOST_EARLIER_ADDRESSES = 3
_LIVE_IN_CONTAINERS = ("cores", "memory", "ip", "gateway")


def configure(planning: Planning) -> list[VmPlan]:
    if planning.job_request.remove_disk:
        return remove_disk(planning)
    allocator, plans = Allocator(planning), []
    for request, vm in planning.targets():
        for field, hint in _AT_CREATION_ONLY.items():
            if getattr(request, field):
                raise InvalidError(
                    "bad_value", f"{field} can be set only when a VM is created.", hint
                )
        if vm.kind == "lxc" and request.ssh_keys is not None:
            raise resolve.unchangeable(
                vm, "ssh_keys", "a container gets its keys only when it is created"
            )
        if vm.kind == "lxc" and request.password:
            raise RefusedError(
                "unchangeable",
                f"{vm.name} is a container, and Proxmox cannot change a container's password.",
                "Run `passwd` inside it.",
            )
        if request.node not in (None, vm.node, vm.placement.get("node")):
            raise resolve.unchangeable(vm, "node", "tenure does not move VMs")
        plans.append(plan_change(planning, allocator, request, vm))
    return plans


def plan_change(planning: Planning, allocator: Allocator, typed: VmRequest, vm: Vm) -> VmPlan:
    return planning.on_guest(
        Action.CONFIGURE, vm, lambda state: _plan(planning, allocator, typed, vm, state)
    )


def _plan(
    planning: Planning, allocator: Allocator, typed: VmRequest, vm: Vm, state: GuestState
) -> VmPlan:
    guest = state.guest
    _check_fixed_fields(planning, typed, vm, guest)
    request = _applicable(planning, typed, vm, guest)
    resolve.check_consistent(request, guest, guest.notes)
    disks = resolve.plan_disks(request, vm, guest, disk_was_typed=typed.disk is not None)
    desired, after = _addressed(
        planning, allocator, request, vm.replace(extra_disks=disks.slots), guest
    )
    if desired.network or request.firewall is not None:
        resolve.check_first_nic_options(request, guest)
    if request.disks and any(slot not in guest.config for slot in disks.slots):
        desired = replace(desired, formats=resolve.drive_formats(planning, guest.ref.node))
    found = differences(desired, after, guest)
    check_changes(planning, guest, found)
    changes: dict[str, tuple[Any, Any]] = {d.field: (d.old, d.new) for d in found}
    for growth in disks.growths:
        field = "disk" if guest.boot_disk and growth.slot == guest.boot_disk.slot else growth.slot
        changes[field] = (in_gib(guest.disks[growth.slot].size_mib), in_gib(growth.mib))
    if "meta" in changes:
        planning.permissions.check_service(changes["meta"][1], vm.owner)
    if "ip" not in changes:
        after = after.replace(ip=vm.ip)

    if changes.keys() & {"cores", "sockets"}:
        after = after.replace(cores=total_cores(request, guest))
    if request.memory and "memory" in changes:
        after = after.replace(memory_mib=request.memory)
        allocator.grow_on(guest.ref.node, request.memory - vm.memory_mib)
    if disks.added_mib:
        after = after.replace(
            disk_mib=updated_from(planning.site, vm, guest).disk_mib + disks.added_mib
        )
    if after.resources != vm.resources and (typed.size or changes.keys() & {"cores", "memory"}):
        planning.permissions.check_catalog(vm.owner, size=typed.size)
        after = after.replace(size=typed.size)
    check_limits(planning.site, vm, after)
    if changes.keys() & {"cores", "sockets"} and not guest.is_container:
        allocator.nodes_that_start({guest.ref.node: after.cores})
    if (team := request.team_or(vm.team)) != vm.team:
        after, changes["team"] = after.replace(team=team), (vm.team, team)
        after = lease.after_move(planning.site, vm, after, planning.now)
        changes |= lease.end_change(vm, after)
    check_grants(planning, guest, found, [growth.slot for growth in disks.growths])
    writes: list[Step] = [*(configuring(desired) if found else []), *disks.growths]
    if "ssh_keys" in changes:
        given, written = typed.ssh_keys or (), request.ssh_keys or ()
        after = keys.with_keys(after, written, given=given, in_cloud_init=guest.ssh_keys)
    # Proxmox never shows the old password, so `apply` could not tell whether it differs.
    if request.password and _is_configure(planning):
        _check_takes_password(vm, guest)
        writes.append(SetPassword(request.password))
        found.append(Difference("password", None, "set", {}, "cloud-init"))
        changes["password"] = (None, "set")
    plan = VmPlan(Action.CONFIGURE, vm, after, state.power, changes, steps=tuple(writes))
    plan = _with_power(planning, plan, request, found, state)
    if request.firewall and ("firewall" in changes or _is_configure(planning)):
        warnings = firewall_warnings(planning, after, guest.ref)
        plan = replace(plan, warnings=(*plan.warnings, *warnings))
    if plan.after.rekeys_at_boot and plan.after.ip != vm.ip:
        _check_held_addresses(planning, vm, plan.after, guest)
    # `plan` and `apply` do without this, which would cost them a third request for each VM.
    keeps_running = state.running and plan.power == "running" and not plan.restarts
    if _is_configure(planning) and keeps_running:
        in_force = planning.cluster.guest_in_force(guest.ref)
        if waiting := {d.field for d in differences(desired, after, in_force)} - changes.keys():
            plan = replace(plan, warnings=(*plan.warnings, _waits_for_a_restart(waiting)))
    return plan if plan.changes else unchanged(vm, state.power, *plan.warnings)


def _check_held_addresses(planning: Planning, vm: Vm, after: Vm, guest: Guest) -> None:
    """Where no address can be let go safely, only a restart shows which one is in use."""
    earlier = set(vm.other_ips) - guest.addresses
    if vm.ip is None or (len(earlier) < _MOST_EARLIER_ADDRESSES and after.ip not in earlier):
        return
    if planning.cluster.ask(may_have_booted_with, guest.ref, guest.address_key, vm.ip):
        raise RefusedError(
            "restart_first",
            f"{vm.name} may be using any of {', '.join(sorted(vm.addresses))}.",
            f"Run `tenure reboot {vm.name}` first, or let this change restart it.",
        )


def _is_configure(planning: Planning) -> bool:
    return planning.job_request.operation == "configure"


def _check_takes_password(vm: Vm, guest: Guest) -> None:
    if not guest.takes_cloud_init_login:
        why = "its own cloud-init user data" if guest.has_cloud_init else "no cloud-init drive"
        message = f"{vm.name} has {why}, so it cannot be given a password."
        raise InvalidError("no_cloud_init", message, "Set it inside the guest.")


def _waits_for_a_restart(names: Iterable[str]) -> str:
    return f"Pending until its next restart: {', '.join(sorted(names))}."


def _check_fixed_fields(planning: Planning, typed: VmRequest, vm: Vm, guest: Guest) -> None:
    image = typed.image and resolve.image_name(planning.permissions, typed.image)
    storage = guest.boot_disk and guest.boot_disk.storage
    actual = {
        "image": (image, vm.image or image),
        "vmid": (typed.vmid, vm.vmid),
        "owner": (typed.owner, vm.owner),
        "node": (typed.node, guest.ref.node),
        "storage": (typed.storage, storage),
        "full": (typed.full, vm.placement.get("full", typed.full)),
    }
    for field, (asked, has) in actual.items():
        if asked not in (None, has, vm.placement.get(field)):
            raise resolve.unchangeable(vm, field, f"it is {has}")


def _applicable(planning: Planning, typed: VmRequest, vm: Vm, guest: Guest) -> VmRequest:
    """The request, without what this kind of guest takes at creation only."""
    resolve.check_storages(planning.site, typed.without("storage"))
    request = resolve.without_outranked_options(resolve.with_size(planning.permissions, typed))
    if guest.is_container:
        resolve.check_container_fields(typed)
        return request.without(*resolve.NOT_FOR_CONTAINERS, "ssh_keys")
    if not guest.has_cloud_init:
        if _is_configure(planning) and (typed.user or typed.ssh_keys):
            raise InvalidError(
                "no_cloud_init",
                f"{vm.name} has no cloud-init drive, so it cannot be given a user or keys.",
                "Set them inside the guest.",
            )
        return request.without("user", "ssh_keys")
    # At creation an empty list means the default keys, so only `configure` takes it to mean none.
    if request.ssh_keys is None or not (request.ssh_keys or _is_configure(planning)):
        return request.without("ssh_keys")
    # What `sync-keys` has added beside the keys of a batch file is no difference from that file.
    is_repeat = vm.given_keys is not None and {*vm.given_keys} <= {*request.ssh_keys} <= {
        *guest.ssh_keys
    }
    if is_repeat and not _is_configure(planning):
        return request.without("ssh_keys")
    kept = (key for key in provisioning_keys(planning, vm) if key in guest.ssh_keys)
    return request.model_copy(update={"ssh_keys": (*request.ssh_keys, *kept)})


def _addressed(
    planning: Planning, allocator: Allocator, request: VmRequest, vm: Vm, guest: Guest
) -> tuple[DesiredConfig, Vm]:
    site = planning.site
    here = network_of(site, guest, vm.network)
    name = request.network or here
    network = (
        resolve.from_catalog(planning.permissions, "network", name, site.networks) if name else None
    )
    moves = name is not None and name != here
    if name and moves:
        planning.permissions.check_network(name, vm.owner)
    has = guest.address or DHCP
    if not moves and request.ip in (None, has) and not request.gateway:
        return DesiredConfig(request), vm
    if network and moves:
        request = resolve.with_dns(request, network)
    mode, address = resolve.plan_address(planning, allocator, request, name, vm, guest.address)
    return DesiredConfig(request, network, mode), vm.replace(ip=address, network=name)


def _with_power(
    planning: Planning, plan: VmPlan, request: VmRequest, found: list[Difference], now: GuestState
) -> VmPlan:
    """Put a stop before the writes and a start after them, where they are needed."""
    job_request, after, warnings = planning.job_request, plan.after, []
    if now.guest.is_container:
        # Proxmox neither starts nor ends a running container's DHCP client.
        found = [d for d in found if d.field not in _LIVE_IN_CONTAINERS or DHCP in (d.old, d.new)]
    waiting = {d.field for d in found if d.effect != "at once"}
    power = request.power or now.power
    restarts = now.running and power == "running" and bool(waiting) and job_request.restart
    stops = now.running and (restarts or power == "stopped")
    starts = power == "running" and (restarts or now.power != "running")
    if starts:
        lease.check_may_run(after, planning.now)
        after = booted(after, now) if restarts or not now.running else after
    if now.guest.has_cloud_init and any(d.effect == "cloud-init" for d in found):
        after = after.with_new_host_keys().replace(rekeys_at_boot=now.running and not stops)
    elif "ip" in plan.changes and not now.guest.is_container:
        warnings.append("It has no cloud-init drive: set the new address inside the guest too.")
    if waiting and now.running and not stops:
        warnings.append(_waits_for_a_restart(waiting))
    shut_down = ShutDown(job_request.shutdown_seconds)
    steps = (*([shut_down] if stops else []), *plan.steps, *([Start()] if starts else []))
    return replace(
        plan,
        after=after,
        power=power,
        changes={**plan.changes, **({} if power == now.power else {"power": (now.power, power)})},
        steps=steps,
        pending=Pending(Action.CONFIGURE, "running" if restarts else None) if steps else None,
        restarts=restarts,
        warnings=tuple(warnings),
    )
