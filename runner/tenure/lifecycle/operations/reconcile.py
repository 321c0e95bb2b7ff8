"""Plans `reconcile`: settle what jobs left unfinished, and compare the rest with the cluster."""

from contextlib import suppress
from itertools import product

from tenure.clock import timestamp
from tenure.errors import FailedError
from tenure.ledger import key_values
from tenure.lifecycle.guest_match import LostError, TemplateError, foreign_guest, marker_of
from tenure.lifecycle.planning.ipfilter_checks import fixing_ipfilter, report_ipfilter_drift
from tenure.lifecycle.planning.outside_addresses import outside_addresses
from tenure.lifecycle.planning.plan import Drift, VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.model.actions import Action
from tenure.model.units import format_size
from tenure.model.vm import State, Vm
from tenure.proxmox.client import Proxmox
from tenure.proxmox.errors import ForbiddenError
from tenure.proxmox.guest import GuestRef
from tenure.proxmox.inventory_reads import address_on, interfaces, shared_addresses


def reconcile(planning: Planning) -> list[VmPlan]:
    """With VMs named, it only settles those, and their owners may ask for it."""
    planning.cluster.ask(Proxmox.check_cluster)
    if planning.job_request.vms:
        return _settlements(planning, [vm for _, vm in planning.named(or_deleted=True)])
    planning.cluster.listing()  # Fails at once if the cluster cannot be asked at all.
    vms = planning.db.vms.with_trash()
    idle = [vm for vm in vms if planning.is_idle(vm)]
    planning.cluster.prefetch(planning.cluster.measured, idle)
    plans = [plan for vm in idle if (plan := _compare(planning, vm))]
    _report_unowned(planning, {vm.vmid for vm in vms if vm.state is not State.LOST}, plans)
    _report_shared_addresses(planning, idle)
    _report_trespassers(planning, vms)
    planning.facts[key_values.LAST_RECONCILE] = timestamp(planning.now)
    return [*_settlements(planning, vms), *_with_ip_filters(planning, idle, plans)]


def _with_ip_filters(planning: Planning, idle: list[Vm], plans: list[VmPlan]) -> list[VmPlan]:
    """A fix takes the place of a VM's other plan, since it too ends by recording the guest."""
    unread = {d.vmid for d in planning.drift if d.kind in ("lost", "template", "unknown")}
    there = [vm for vm in idle if vm.state is State.ACTIVE and vm.vmid not in unread]
    wrong = report_ipfilter_drift(planning, there)
    if not planning.job_request.fix_ipfilter:
        return plans
    fixes = {vm.id: fixing_ipfilter(unchanged(vm)) for vm in wrong}
    return [*(plan for plan in plans if plan.after.id not in fixes), *fixes.values()]


def _settlements(planning: Planning, vms: list[Vm]) -> list[VmPlan]:
    return [
        VmPlan(Action.SETTLE, vm, vm, pending=vm.pending, keeps_guest=planning.job_request.keep_vms)
        for vm in vms
        if vm.pending and vm.id not in planning.claims
    ]


def _compare(planning: Planning, vm: Vm) -> VmPlan | None:
    def report(kind: str, message: str) -> None:
        planning.drift.append(Drift(kind, vm.vmid, vm.name, message))

    try:
        after, power = planning.cluster.measured(vm), planning.cluster.guest_state(vm).power
    except LostError as error:
        report("lost", error.message)
        return (
            None
            if vm.state is State.LOST
            else VmPlan(Action.LOSE, vm, vm.replace(state=State.LOST))
        )
    except TemplateError as error:
        report("template", error.message)
        return None
    except (FailedError, ForbiddenError) as error:
        report("unknown", f"{vm.name} could not be checked. {error.message}")
        return None
    if vm.trashed and (power != "stopped" or vm.state is State.LOST):
        after = after.replace(delete_after=None)  # The reaper keeps it from now on.
    if vm.trashed and power != "stopped":
        report("runs_in_trash", f"{vm.name} (VMID {vm.vmid}) is in the trash, but is running.")
    if vm.state is State.LOST:
        report("revived", f"{vm.name} is back under VMID {vm.vmid}.")
        return VmPlan(
            Action.REVIVE, vm, after.replace(state=vm.idle_state, warned=None, reaped=None), power
        )
    if after.resources != vm.resources:
        report("resized", f"{vm.name} was resized by hand, from {_size(vm)} to {_size(after)}.")
    if after.ip != vm.ip:
        report("readdressed", f"{vm.name} now has {after.ip or 'DHCP'}, not {vm.ip or 'DHCP'}.")
    if power == "running":
        after = after.replace(reaped=None)
    return None if after == vm else VmPlan(Action.FOLLOW, vm, after, power)


def _report_unowned(planning: Planning, owned: set[int], plans: list[VmPlan]) -> None:
    owned |= {plan.after.vmid for plan in plans}
    owned -= {plan.after.vmid for plan in plans if plan.after.state is State.LOST}
    pool, (low, high) = planning.site.proxmox.pool, planning.site.proxmox.vmids
    for vmid, guest in sorted(planning.cluster.listing().guests.items()):
        is_in_scope = guest.pool == pool if pool else low <= vmid <= high
        if not is_in_scope or vmid in owned or guest.template:
            continue
        if not planning.cluster.vmid_is_free(vmid):
            message = f"Guest {vmid} ({guest.name or 'unnamed'}) has no owner: see `tenure adopt`."
            with suppress(FailedError, ForbiddenError):
                if planning.db.vms.is_foreign(planning.cluster.ask(marker_of, guest.ref)):
                    message = foreign_guest(vmid, guest.name)
            planning.drift.append(Drift("unowned", vmid, guest.name, message))


def _report_trespassers(planning: Planning, vms: list[Vm]) -> None:
    """A create on an `exclusive` network trusts what was last read, so this reads all anew."""
    exclusive = {name: n for name, n in planning.site.networks.items() if n.exclusive}
    if not exclusive:
        return
    lost = {drift.vmid for drift in planning.drift if drift.kind == "lost"}
    ours, listed = {vm.vmid for vm in vms} - lost, planning.cluster.listing().guests
    outsiders = [guest for vmid, guest in sorted(listed.items()) if vmid not in ours]
    for key, addresses in outside_addresses(planning, outsiders).items():
        guest_name = listed[int(key)].name if int(key) in listed else None
        for address, (name, network) in product(addresses, exclusive.items()):
            if network.hands_out(address):
                message = (
                    f"Guest {key} ({guest_name or 'unnamed'}) has {address}, in the exclusive "
                    f"range of {name}. Give it another address, or see `tenure adopt`."
                )
                planning.drift.append(Drift("trespasser", int(key), guest_name, message))


def _report_shared_addresses(planning: Planning, vms: list[Vm]) -> None:
    """Clones of a template that kept its machine ID ask DHCP as one machine."""

    def address_of(vm: Vm) -> str | None:
        try:
            state = planning.cluster.guest_state(vm)
            guest = state.guest
            if state.power != "running":
                return None
            if guest.address or not (guest.is_container or guest.agent_enabled):
                return guest.address
            return planning.cluster.ask(_leased_address, guest.ref, guest.mac())
        except (FailedError, ForbiddenError, LostError, TemplateError):
            return None  # Reported above, or the guest does not tell its address.

    planning.cluster.prefetch(address_of, vms)
    names = {vm.vmid: vm.name for vm in vms}
    for address, vmids in shared_addresses({vm.vmid: address_of(vm) for vm in vms}).items():
        for vmid in vmids:
            others = " and ".join(names[other] for other in vmids if other != vmid)
            message = (
                f"{names[vmid]} has the same address, {address}, as {others}. "
                "If it came from DHCP, empty /etc/machine-id in their template."
            )
            planning.drift.append(Drift("shared_address", vmid, names[vmid], message))


def _leased_address(proxmox: Proxmox, ref: GuestRef, mac: str | None) -> str | None:
    return address_on(interfaces(proxmox, ref), mac)


def _size(vm: Vm) -> str:
    return f"{vm.cores} cores, {format_size(vm.memory_mib)} memory, {format_size(vm.disk_mib)} disk"
