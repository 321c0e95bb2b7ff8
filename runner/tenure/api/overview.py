"""Views for a front that many people look at all day. They cost the cluster almost nothing.

Power comes from the cluster's listing, so unlike `list_vms` these never find a VM lost.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from tenure.api import queries
from tenure.clock import timestamp
from tenure.errors import FailedError, TenureError
from tenure.ledger.chain import Search
from tenure.lifecycle.context import Context
from tenure.lifecycle.result import VmInfo
from tenure.model.vm import State, Vm
from tenure.model.vm_filter import Filter
from tenure.policy import lease
from tenure.proxmox.guest import GuestRef
from tenure.proxmox.listing import Listing

PAGE_SIZE = 50

# The listing lags behind a job, so the VMs of the latest audit entries are asked one by one.
_LAG = timedelta(seconds=40)
_RECENT_ENTRIES = 200
_MOST_ASKED_SINGLY = 10


@dataclass(frozen=True)
class Profile:
    """What a front needs in order to offer a caller only what they can do."""

    user: str
    is_admin: bool
    teams: tuple[str, ...]
    managed: dict[str, list[str]]
    """The members of each team that the caller manages."""
    has_keys: bool
    default_lease: str | None
    longest_lease: str
    trash: timedelta | None


@dataclass(frozen=True)
class Overview:
    vms: list[VmInfo]
    """One page of those that the search finds."""
    found: int
    total: int
    expiring: list[VmInfo]
    """Soonest first. This and the next two ignore the search. `everyone` gets only the trash."""
    offers: list[VmInfo]
    trash: list[VmInfo]
    warning: str | None
    """Why their power is not known."""


@dataclass(frozen=True)
class Glance:
    vm: VmInfo
    id: str
    identity: str
    """It differs once this is another VM or another's, or has entered or left the trash."""
    revision: int
    """It differs after every change to the VM."""
    may_change: bool
    """False where it is only shared with the caller."""
    warning: str | None


def profile(context: Context) -> Profile:
    site, permissions = context.site, context.permissions
    terms = lease.terms(site, permissions.user)
    return Profile(
        permissions.user,
        permissions.is_admin,
        permissions.teams,
        {team: site.members(team) for team in permissions.managed_teams},
        bool(site.keys_of(permissions.user) or site.defaults.ssh_keys),
        terms.default and lease.usual(site, terms, context.clock.now()),
        terms.max,
        site.trash,
    )


def overview(
    context: Context, *, everyone: bool = False, search: str = "", page: int = 1
) -> Overview:
    now, words = context.clock.now(), search.lower().split()
    vms = queries.visible_rows(context, Filter(everyone=everyone))
    own = [] if everyone else vms
    if not everyone:
        vms = sorted([*own, *queries.shared_with_caller(context)], key=lambda vm: vm.name)
    trash = queries.visible_rows(context, Filter(everyone=everyone, state="trashed"))
    found = [vm for vm in vms if all(word in _searched_text(vm, now) for word in words)]
    shown, warning = _with_power(context, found[(page - 1) * PAGE_SIZE : page * PAGE_SIZE])
    expiring = [vm for vm in own if lease.expires_soon(context.site, vm, now)]
    expiring.sort(key=lambda vm: vm.expires or now)
    return Overview(
        shown,
        len(found),
        len(vms),
        [queries.info_of(context, vm) for vm in expiring],
        [] if everyone else queries.offers_to_caller(context, besides=set()),
        [queries.info_of(context, vm) for vm in trash],
        warning,
    )


def glance(context: Context, name: str) -> Glance:
    vm = queries.find_vm(context, name, or_trashed=True, or_shared=True)
    (info,), warning = _with_power(context, [vm], ask_changed=False)
    identity = f"{vm.id} {vm.owner} {vm.trashed}"
    return Glance(info, vm.id, identity, vm.revision, context.permissions.may_use(vm), warning)


def _searched_text(vm: Vm, now: datetime) -> str:
    fields = (vm.name, vm.vmid, vm.owner, vm.team, vm.managed_team, vm.ip, vm.image, vm.node)
    return " ".join((*(str(field) for field in fields if field), vm.shown_state(now))).lower()


def _with_power(
    context: Context, vms: list[Vm], *, ask_changed: bool = True
) -> tuple[list[VmInfo], str | None]:
    try:
        listing = context.recent_listing()
    except TenureError as error:
        return [queries.info_of(context, vm) for vm in vms], error.message
    power = {vm.id: _listed_power(listing, vm) for vm in vms}
    for vm in _just_changed(context, vms) if ask_changed else ():
        if listing.is_online(vm.node):
            with suppress(FailedError):
                power[vm.id] = context.proxmox.power(GuestRef(vm.node, vm.kind, vm.vmid))
    return [queries.info_of(context, vm, power[vm.id]) for vm in vms], None


def _listed_power(listing: Listing, vm: Vm) -> str:
    listed = listing.guests.get(vm.vmid)
    if listed is None or vm.state is State.LOST or not listing.is_online(listed.ref.node):
        return "unknown"
    return queries.LISTED_POWER.get(listed.status, "unknown")


def _just_changed(context: Context, vms: list[Vm]) -> list[Vm]:
    since = timestamp(context.clock.now() - _LAG)
    with context.ledger.read() as db:
        latest = db.audit.rows(Search(), last=_RECENT_ENTRIES)
        names = {row.vm for row in latest if row.time >= since and row.job}
    return [vm for vm in vms if vm.name in names and vm.state is State.ACTIVE][:_MOST_ASKED_SINGLY]
