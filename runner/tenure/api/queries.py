"""Questions about VMs. They start no job."""

from contextlib import suppress
from dataclasses import dataclass, replace

from tenure.errors import FailedError
from tenure.ledger.database import LedgerError
from tenure.lifecycle.context import Context
from tenure.lifecycle.guest_match import LostError, TemplateError
from tenure.lifecycle.planning.cluster_cache import ClusterCache
from tenure.lifecycle.planning.planning import resolve_vm
from tenure.lifecycle.planning.quota_usage import Quota, quota_of, used_by
from tenure.lifecycle.result import JobResult, VmInfo, VmResult
from tenure.model.record import Record, Time
from tenure.model.request import VmRequest, request_for
from tenure.model.units import in_gib
from tenure.model.vm import State, Vm
from tenure.model.vm_filter import Filter
from tenure.policy import lease, offers
from tenure.policy.filtering import is_among_everyone, takes_row
from tenure.policy.quota import Account
from tenure.proxmox.guest import Guest
from tenure.proxmox.inventory_reads import leased_address
from tenure.proxmox.listing import Listing
from tenure.proxmox.live_usage import live_usage

# Beyond this many VMs, power comes from the cluster's listing, which lags by some seconds.
_MOST_ASKED_SINGLY = 500
LISTED_POWER = {
    "running": "running",
    "stopped": "stopped",
    "paused": "paused",
    "suspended": "paused",
}


class SnapshotInfo(Record):
    name: str
    taken: Time | None
    with_memory: bool


@dataclass(frozen=True)
class _Observed:
    vm: Vm
    power: str = "unknown"
    guest: Guest | None = None
    warning: str | None = None


def list_vms(context: Context, chosen: Filter, *, with_offers: bool = True) -> JobResult:
    """A warning means that the cluster could not be asked about some or all of them."""
    vms, now = visible_rows(context, chosen, any_state=True), context.clock.now()
    # No filter takes a VM that is only shared, so no change can reach one by accident.
    shared = shared_with_caller(context) if with_offers and chosen == Filter() else []
    vms = sorted([*vms, *shared], key=lambda vm: vm.name)
    cluster, warnings = ClusterCache(context), []
    try:
        listing = context.proxmox.listing(only="node")
        all_online = all(map(listing.is_online, listing.nodes))
        # The whole listing grows with the cluster, so it is read only where it saves requests.
        if chosen.tag or len(vms) > _MOST_ASKED_SINGLY or not all_online:
            listing = cluster.listing()
    except FailedError as error:
        if chosen.tag:
            raise
        observed, warnings = [_Observed(vm) for vm in vms], [error.message]
    else:
        if chosen.tag:
            tagged = {vmid for vmid, guest in listing.guests.items() if guest.has_tag(chosen.tag)}
            vms = [vm for vm in vms if vm.vmid in tagged]
        observed = _observe_all(context, cluster, listing, vms)
    if chosen.by_power:
        warnings += [f"{seen.vm.name}: {seen.warning}" for seen in observed if seen.warning]
    shown = [
        seen
        for seen in observed
        if (shared and context.permissions.is_sharer(seen.vm))
        or (chosen.takes_power(seen.power) and takes_row(chosen, context.permissions, seen.vm, now))
    ]
    infos = [_info(context, seen) for seen in shown]
    if with_offers and chosen == Filter():
        infos += offers_to_caller(context, besides={vm.id for vm in vms})
    return JobResult(vms=infos, warnings=warnings)


def shared_with_caller(context: Context) -> list[Vm]:
    permissions = context.permissions
    with context.ledger.read() as db:
        vms = db.vms.shared_with(permissions.user)
    return [vm for vm in vms if not permissions.counts_as_own(vm)]


def offers_to_caller(context: Context, besides: set[str]) -> list[VmInfo]:
    """What others offer to the caller. No filter takes these, so no change can reach them."""
    with context.ledger.read() as db:
        offered = db.vms.offered_to(context.permissions.user)
    return [
        VmResult(offers.as_offered(vm), None, "unknown").info(context.clock.now())
        for vm in offered
        if vm.id not in besides and offers.is_open(context.site, vm)
    ]


def choose_vms(context: Context, chosen: Filter) -> list[VmInfo]:
    """The VMs that a change is to act on. Unlike `list_vms`, it never guesses at their power."""
    listed = list_vms(context, chosen, with_offers=False)
    if chosen.by_power and listed.warnings:
        message = f"It is not known which VMs are {chosen.state}. {listed.warnings[0]}"
        raise FailedError("unreachable", message, "Try again later, or name the VMs.")
    return listed.vms


def vm_names(context: Context, state: str | None = None) -> list[str]:
    """All that the caller may name. It does not ask the cluster."""
    return [
        vm.name
        for vm in visible_rows(context, Filter(everyone=context.permissions.is_admin, state=state))
    ]


def expiring_vms(context: Context) -> list[str]:
    """The names of the caller's own, and their teams', whose lease has ended or soon will."""
    return [vm.name for vm in visible_rows(context, Filter(expiring=True))]


def visible_rows(context: Context, chosen: Filter, *, any_state: bool = False) -> list[Vm]:
    """`any_state` is for a caller that reads the guests first, and may find one lost or moved."""
    permissions, now = context.permissions, context.clock.now()
    if chosen.everyone:
        permissions.require_admin("list everyone's VMs")
    with context.ledger.read() as db:
        trashed = chosen.state == "trashed"
        if is_among_everyone(chosen, permissions):
            vms = db.vms.in_trash() if trashed else db.vms.all()
        elif chosen.batch:
            vms = db.vms.in_trash() if trashed else db.vms.in_batch(permissions.user, chosen.batch)
        else:
            teams, managed = permissions.teams, permissions.managed_teams
            vms = db.vms.of(permissions.user, teams, managed, trashed=trashed)
    if any_state:
        chosen = replace(chosen, node=None)
    if any_state and chosen.state != "trashed":
        chosen = replace(chosen, state=None)
    return [vm for vm in vms if takes_row(chosen, permissions, vm, now)]


def show_vm(context: Context, name: str | VmRequest) -> JobResult:
    vm, cluster = find_vm(context, name, or_trashed=True, or_shared=True), ClusterCache(context)
    seen = _observe(context, cluster, vm)
    info = _info(context, seen)
    # A ledger of the first release has no date until its next `reap`.
    if vm.reaped and not vm.delete_after:
        info = info.replace(
            earliest_deletion=lease.promised(context.site, vm, vm.reaped).delete_after
        )
    info = info.replace(template=vm.template, usage=None)
    if guest := seen.guest:
        with suppress(FailedError):
            info = info.replace(usage=live_usage(context.proxmox, guest.ref))
        info = info.replace(
            tags=list(guest.tags),
            notes=guest.notes.text,
            meta=guest.notes.usable_meta(),
            disks={slot: in_gib(disk.size_mib) for slot, disk in guest.disks.items()},
            protected=guest.flag("protection"),
        )
    return with_consoles(context, JobResult(vms=[info]))


def find_vm(
    context: Context,
    name: str | VmRequest,
    *,
    or_trashed: bool = False,
    or_deleted: bool = False,
    or_shared: bool = False,
) -> Vm:
    """The ledger's row, by name or VMID. It does not ask the cluster."""
    request = request_for(name) if isinstance(name, str) else name
    with context.ledger.read() as db:
        return resolve_vm(
            db,
            context.permissions,
            request,
            or_trashed=or_trashed,
            or_deleted=or_deleted,
            or_shared=or_shared,
        )


def is_gone(context: Context, name: str) -> bool:
    """Whether the VM is deleted, and the cluster has no guest under its VMID."""
    vm = find_vm(context, name, or_deleted=True)
    return vm.state is State.DELETED and context.proxmox.vmid_is_free(vm.vmid)


def list_snapshots(context: Context, name: str) -> list[SnapshotInfo]:
    cluster = ClusterCache(context)
    guest = cluster.guest_state(find_vm(context, name)).guest
    return [
        SnapshotInfo(name=snapshot.name, taken=snapshot.taken, with_memory=snapshot.with_memory)
        for snapshot in cluster.snapshots(guest.ref)
    ]


def with_consoles(context: Context, result: JobResult) -> JobResult:
    """Add where each guest that is made from an ISO is installed."""

    def console(vm: VmInfo) -> str | None:
        image = context.site.images.get(vm.image or "")
        if image is None or image.iso is None:
            return None
        return f"{context.site.proxmox.url[0]}/?console=kvm&novnc=1&vmid={vm.vmid}&node={vm.node}"

    return replace(result, vms=[vm.replace(console=console(vm)) for vm in result.vms])


def quotas(context: Context, *, everyone: bool = False) -> list[Quota]:
    site, permissions = context.site, context.permissions
    users, teams = {permissions.user}, set(permissions.teams)
    with context.ledger.read() as db:
        if everyone:
            permissions.require_admin("see everyone's quota")
            users = {vm.owner for vm in db.vms.with_trash()} | site.quotas.users.keys()
            teams = set(site.team_names())
        accounts = [Account("user", user) for user in sorted(users)]
        accounts += [Account("team", team) for team in sorted(teams & site.quotas.teams.keys())]
        return [quota_of(site, account, used_by(site, db, account)) for account in accounts]


def _observe_all(
    context: Context, cluster: ClusterCache, listing: Listing, vms: list[Vm]
) -> list[_Observed]:
    def observe(vm: Vm) -> _Observed:
        listed = listing.guests.get(vm.vmid)
        if listed and not listing.is_online(listed.ref.node):
            return _Observed(vm, warning=f"Its node {listed.ref.node} is offline.")
        if listed and len(vms) > _MOST_ASKED_SINGLY and listed.name == vm.name:
            power = LISTED_POWER.get(listed.status, "unknown")
            return _Observed(vm.replace(node=listed.ref.node), power)
        return _observe(context, cluster, vm)

    return context.proxmox.each(observe, vms)


def _observe(context: Context, cluster: ClusterCache, vm: Vm) -> _Observed:
    if vm.state is State.LOST:
        return _Observed(vm)
    try:
        state = cluster.guest_state(vm)
    except LostError:
        return _Observed(vm if vm.pending else _record_loss(context, vm))
    except (FailedError, TemplateError) as error:
        return _Observed(vm, warning=None if vm.pending else error.message)
    guest = state.guest
    if state.running and not vm.ip and (guest.is_container or guest.agent_enabled):
        with suppress(FailedError):
            vm = vm.replace(ip=leased_address(context.proxmox, guest))
    return _Observed(vm.replace(node=guest.ref.node), state.power, guest)


def _record_loss(context: Context, vm: Vm) -> Vm:
    lost = vm.replace(state=State.LOST)
    with suppress(LedgerError), context.ledger.write() as db:
        if (stored := db.vms.get(vm.id)) != vm:
            return stored
        db.vms.save(lost)
        db.audit.append(context.origin.entry(context.clock.now(), "lose", vm=lost, before=vm))
    return lost


def _info(context: Context, seen: _Observed) -> VmInfo:
    warnings = (seen.warning,) if seen.warning else ()
    vm = seen.vm if offers.is_open(context.site, seen.vm) else seen.vm.without_offer()
    return VmResult(vm, None, seen.power, warnings=warnings).info(context.clock.now())


def info_of(context: Context, vm: Vm, power: str = "unknown") -> VmInfo:
    """A row as the caller may see it. It does not ask the cluster."""
    return _info(context, _Observed(vm, power))
