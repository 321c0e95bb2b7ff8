"""Plans changes to a guest that exists."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tenure.errors import InvalidError
from tenure.lifecycle.allocator import Allocator
from tenure.lifecycle.mirror import mirrored, network_of
from tenure.lifecycle.plan import VmPlan, unchanged
from tenure.lifecycle.planners import fields
from tenure.lifecycle.planners.power import booted
from tenure.lifecycle.planning import Planning
from tenure.lifecycle.settings import Difference, Wanted, differences, total_cores
from tenure.lifecycle.steps import SHUTDOWN_SECONDS, ShutDown, Start, Step, configuring
from tenure.lifecycle.view import Sighting
from tenure.model.request import DHCP, VmRequest
from tenure.model.units import in_gib
from tenure.model.vm import Pending, Vm
from tenure.policy import lease
from tenure.policy.quota import check_limits
from tenure.proxmox.guest import Guest

_AT_CREATION_ONLY = {
    "password": "Change it inside the guest.",
    "lease": "Use `tenure renew`.",
    "provision": "Use `tenure provision`.",
}
_LIVE_IN_CONTAINERS = ("cores", "memory", "ip", "gateway")


def configure(planning: Planning) -> list[VmPlan]:
    allocator, plans = Allocator(planning), []
    for request, vm in planning.targets():
        for field, hint in _AT_CREATION_ONLY.items():
            if getattr(request, field):
                raise InvalidError("bad_value", f"{field} is set at creation only.", hint)
        if vm.kind == "lxc" and request.ssh_keys is not None:
            raise fields.unchangeable(vm, "ssh_keys", "a container takes keys at creation only")
        if request.node not in (None, vm.node, vm.placement.get("node")):
            raise fields.unchangeable(vm, "node", "tenure does not move VMs")
        plans.append(plan_change(planning, allocator, request, vm))
    return plans


def plan_change(planning: Planning, allocator: Allocator, typed: VmRequest, vm: Vm) -> VmPlan:
    return planning.on_guest(
        "configure", vm, lambda sighting: _plan(planning, allocator, typed, vm, sighting)
    )


def _plan(
    planning: Planning, allocator: Allocator, typed: VmRequest, vm: Vm, sighting: Sighting
) -> VmPlan:
    guest = sighting.guest
    _check_fixed_fields(planning, typed, vm, guest)
    request = _applicable(planning, typed, vm, guest)
    fields.check_consistent(request, guest, guest.notes)
    disks = fields.plan_disks(request, vm, guest, disk_was_typed=typed.disk is not None)
    wanted, after = _addressed(planning, allocator, request, vm.but(extra_disks=disks.slots), guest)
    found = differences(wanted, after, guest)
    changes: dict[str, tuple[Any, Any]] = {d.field: (d.old, d.new) for d in found}
    for growth in disks.growths:
        field = "disk" if guest.boot_disk and growth.slot == guest.boot_disk.slot else growth.slot
        changes[field] = (in_gib(guest.disks[growth.slot].size_mib), in_gib(growth.mib))
    if "meta" in changes:
        planning.rights.check_service(changes["meta"][1], vm.owner)
    if "ip" not in changes:
        after = after.but(ip=vm.ip)

    if changes.keys() & {"cores", "sockets"}:
        after = after.but(cores=total_cores(request, guest))
    if request.memory and "memory" in changes:
        after = after.but(memory_mib=request.memory)
        allocator.grow_on(guest.ref.node, request.memory - vm.memory_mib)
    if disks.added_mib:
        after = after.but(disk_mib=mirrored(planning.site, vm, guest).disk_mib + disks.added_mib)
    check_limits(planning.site, vm, after)
    if changes.keys() & {"cores", "sockets"} and not guest.is_container:
        allocator.nodes_that_start({guest.ref.node: after.cores})
    if (team := request.team_or(vm.team)) != vm.team:
        after, changes["team"] = after.but(team=team), (vm.team, team)
    writes: list[Step] = [*(configuring(wanted) if found else []), *disks.growths]
    plan = VmPlan("configure", vm, after, sighting.power, changes, steps=tuple(writes))
    plan = _with_power(planning, plan, request, found, sighting)
    # `plan` and `apply` do without this, which would cost them a third request for each VM.
    keeps_running = sighting.running and plan.power == "running" and not plan.restarts
    if planning.order.operation == "configure" and keeps_running:
        in_force = planning.view.guest_in_force(guest.ref)
        if waiting := {d.field for d in differences(wanted, after, in_force)} - changes.keys():
            plan = replace(plan, warnings=(*plan.warnings, _waits_for_a_restart(waiting)))
    return plan if plan.changes else unchanged(vm, sighting.power, *plan.warnings)


def _waits_for_a_restart(names: Iterable[str]) -> str:
    return f"Not in force until its next restart: {', '.join(sorted(names))}."


def _check_fixed_fields(planning: Planning, typed: VmRequest, vm: Vm, guest: Guest) -> None:
    image = typed.image and fields.image_name(planning.site, typed.image)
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
            raise fields.unchangeable(vm, field, f"it is {has}")


def _applicable(planning: Planning, typed: VmRequest, vm: Vm, guest: Guest) -> VmRequest:
    """The request, without what this kind of guest takes at creation only."""
    fields.check_storages(planning.site, typed.without("storage"))
    request = fields.without_outranked_options(fields.with_size(planning.site, typed))
    if guest.is_container:
        fields.check_container_fields(typed)
        return request.without(*fields.NOT_FOR_CONTAINERS, "ssh_keys")
    if not guest.has_cloud_init:
        if planning.order.operation == "configure" and (typed.user or typed.ssh_keys):
            raise InvalidError(
                "no_cloud_init",
                f"{vm.name} has no cloud-init drive, so it cannot be given a user or keys.",
                "Set them inside the guest.",
            )
        return request.without("user", "ssh_keys")
    # At creation an empty list means the default keys, so only `configure` takes it to mean none.
    if request.ssh_keys is None or not (
        request.ssh_keys or planning.order.operation == "configure"
    ):
        return request.without("ssh_keys")
    kept = (key for key in fields.provisioning_keys(planning, vm) if key in guest.ssh_keys)
    return request.model_copy(update={"ssh_keys": (*request.ssh_keys, *kept)})


def _addressed(
    planning: Planning, allocator: Allocator, request: VmRequest, vm: Vm, guest: Guest
) -> tuple[Wanted, Vm]:
    site = planning.site
    here = network_of(site, guest, vm.network)
    name = request.network or here
    network = fields.from_catalog("network", name, site.networks) if name else None
    moves = name is not None and name != here
    if name and moves:
        planning.rights.check_network(name, vm.owner)
    has = guest.address or DHCP
    if not moves and request.ip in (None, has) and not request.gateway:
        return Wanted(request), vm
    if network and moves:
        request = fields.with_dns(request, network)
    mode, address = fields.plan_address(planning, allocator, request, name, vm, guest.address)
    return Wanted(request, network, mode), vm.but(ip=address, network=name)


def _with_power(
    planning: Planning, plan: VmPlan, request: VmRequest, found: list[Difference], now: Sighting
) -> VmPlan:
    """Put a stop before the writes and a start after them, where they are needed."""
    order, after, warnings = planning.order, plan.after, []
    if now.guest.is_container:
        # Proxmox neither starts nor ends a running container's DHCP client.
        found = [d for d in found if d.field not in _LIVE_IN_CONTAINERS or DHCP in (d.old, d.new)]
    waiting = {d.field for d in found if d.effect != "at once"}
    power = request.power or now.power
    restarts = now.running and power == "running" and bool(waiting) and order.restart
    stops = now.running and (restarts or power == "stopped")
    starts = power == "running" and (restarts or not now.running)
    if starts:
        lease.check_may_run(after, planning.now)
        after = booted(after, now)
    if now.guest.has_cloud_init and any(d.effect == "cloud-init" for d in found):
        after = after.with_new_host_keys().but(rekeys_at_boot=now.running and not stops)
    elif "ip" in plan.changes and not now.guest.is_container:
        warnings.append("It has no cloud-init drive: set the new address inside the guest too.")
    if waiting and now.running and not stops:
        warnings.append(_waits_for_a_restart(waiting))
    shut_down = ShutDown(order.timeout or SHUTDOWN_SECONDS)
    steps = (*([shut_down] if stops else []), *plan.steps, *([Start()] if starts else []))
    return replace(
        plan,
        after=after,
        power=power,
        changes={**plan.changes, **({} if power == now.power else {"power": (now.power, power)})},
        steps=steps,
        pending=Pending("configure", "running" if restarts else None) if steps else None,
        restarts=restarts,
        warnings=tuple(warnings),
    )
