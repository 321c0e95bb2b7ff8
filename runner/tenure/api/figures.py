"""Gathers the report from the ledger and one listing of the cluster."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from tenure.api.queries import LISTED_POWER
from tenure.api.queries import quotas as all_quotas
from tenure.clock import timestamp
from tenure.errors import TenureError
from tenure.lifecycle.cluster_identity import WrongClusterError
from tenure.lifecycle.context import Context
from tenure.model.notes import marker_line
from tenure.model.units import in_gib
from tenure.model.vm import Resources, State, Vm
from tenure.proxmox.listing import ListedGuest, Listing

Row = dict[str, Any]
AMOUNTS = ("vms", "cores", "memory_mib", "disk_gib")
GUEST_KEYS = (
    *("vmid", "name", "owner", "team", "state", "power", "node", "kind", "ip"),
    *("cores", "memory_mib", "disk_gib", "expires"),
)
CLUE_KEYS = ("tags", "pool", "notes")
"""What helps an admin to tell whose an unowned guest is."""


@dataclass(frozen=True)
class Figures:
    now: datetime
    within: timedelta
    only_of: str | None
    """None in an admin's report, which covers everyone."""
    vms: list[Row]
    owners: list[Row]
    """The largest first."""
    teams: list[Row]
    """Their VMs count for their owners too."""
    total: Row
    quotas: list[Row]
    """Of those who have a quota, the fullest first."""
    expiring: list[Row]
    orphaned: list[Row]
    """The VMs of owners who have left the site."""
    unowned: list[Row] | None
    """None where it is not known, or not the caller's to know."""
    warnings: list[str]

    @property
    def existing(self) -> list[Row]:
        """The VMs that are not lost."""
        return [row for row in self.vms if row["state"] != "lost"]

    def as_json(self) -> Row:
        tables = (
            *("vms", "owners", "teams", "total", "quotas", "expiring", "unowned", "warnings"),
            "orphaned",
        )
        return {"time": timestamp(self.now)} | {key: getattr(self, key) for key in tables}


def gather(context: Context, within: timedelta, *, needs_unowned: bool = False) -> Figures:
    permissions, now = context.permissions, context.clock.now()
    if needs_unowned:
        permissions.require_admin("see unowned guests")
    with context.ledger.read() as db:
        vms = (
            db.vms.all()
            if permissions.is_admin
            else db.vms.of(permissions.user, permissions.teams, permissions.managed_teams)
        )
        in_trash = list(filter(permissions.may_use, db.vms.in_trash()))
    listing, warnings = None, []
    try:
        listing = context.recent_listing()
    except WrongClusterError:
        raise
    except TenureError as error:
        warnings.append(f"{error.message} This report uses only the ledger.")
    guests: dict[int, ListedGuest] = {}
    if listing:
        verdicts = {vm.vmid: _is_listed(context, vm, listing) for vm in vms}
        guests = {vmid: listing.guests[vmid] for vmid, verdict in verdicts.items() if verdict}
        vms = [vm.replace(state=State.LOST) if verdicts[vm.vmid] is False else vm for vm in vms]
        if missing := [vm.name for vm in vms if _is_settled(vm) and vm.vmid not in listing.guests]:
            warnings.append(f"The cluster does not list {', '.join(missing)}.")
    unowned = None
    if listing and permissions.is_admin:
        owned = {vm.vmid for vm in (*vms, *in_trash) if vm.state is not State.LOST}
        others = (guest for vmid, guest in sorted(listing.guests.items()) if vmid not in owned)
        found = [guest for guest in others if not guest.template]
        unowned = [_unowned_row(guest) for guest in found]
        if needs_unowned:  # Notes cost a request for each guest.
            clues = context.proxmox.each(partial(_clues_to_owner, context), found)
            unowned = [row | more for row, more in zip(unowned, clues, strict=True)]
    quotas = [
        quota.as_json()
        for quota in all_quotas(context, everyone=permissions.is_admin)
        if any(allowed is not None for _, allowed in quota.allowed)
    ]
    expiring = (_row(vm, guests.get(vm.vmid), now) for vm in vms if vm.expired(now + within))
    return Figures(
        now,
        within,
        None if permissions.is_admin else permissions.user,
        vms=[_row(vm, guests.get(vm.vmid), now) for vm in vms],
        owners=_sums_by("owner", (*vms, *in_trash)),
        teams=_sums_by("team", (*vms, *in_trash)),
        total=_sum((*vms, *in_trash)),
        quotas=sorted(quotas, key=lambda quota: -max(share(quota, key) for key in AMOUNTS)),
        expiring=sorted(expiring, key=lambda row: row["expires"]),
        orphaned=[
            _row(vm, guests.get(vm.vmid), now) for vm in vms if context.site.has_left(vm.owner)
        ],
        unowned=unowned,
        warnings=warnings,
    )


def share(quota: Row, key: str) -> float:
    """How much of one allowance is used. Above 1 it is overdrawn."""
    used, allowed = quota["used"][key], quota["allowed"][key]
    if allowed is None:
        return 0
    return float(used / allowed if allowed else 1 + used)


def memory_by(key: str, rows: Iterable[Row]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for row in rows:
        totals[row[key]] += row["memory_mib"]
    return totals


def _sum(vms: Iterable[Vm]) -> Row:
    total = sum((vm.resources for vm in vms), Resources())
    return dict(
        zip(AMOUNTS, (total.vms, total.cores, total.memory, in_gib(total.disk)), strict=True)
    )


def _sums_by(key: str, vms: Iterable[Vm]) -> list[Row]:
    groups = defaultdict(list)
    for vm in vms:
        if name := getattr(vm, key):
            groups[name].append(vm)
    rows = [{key: name} | _sum(theirs) for name, theirs in sorted(groups.items())]
    return sorted(rows, key=lambda row: -row["memory_mib"])


def _is_settled(vm: Vm) -> bool:
    return vm.state is State.ACTIVE and not vm.pending


def _is_listed(context: Context, vm: Vm, listing: Listing) -> bool | None:
    """Whether the guest under its VMID is its own, or None if that is not known.

    The same name is taken on trust. Another name costs a request, to compare the guest's identity.
    """
    if vm.state is State.LOST or (listed := listing.guests.get(vm.vmid)) is None:
        return None
    if (listed.name or "").lower() == vm.name:
        return True
    # The listing has no status worth a request for a new guest, or one on a silent node.
    if _power(listed) != "unknown" and _is_settled(vm):
        with suppress(TenureError):
            guest = context.proxmox.guest(listed.ref)
            return guest.matches(vm.fingerprint, marker_line(vm.id, vm.vmid))
    return None


def _row(vm: Vm, listed: ListedGuest | None, now: datetime) -> Row:
    return {
        "vmid": vm.vmid,
        "name": vm.name,
        "owner": vm.owner,
        "team": vm.team,
        "state": vm.shown_state(now),
        "power": _power(listed),
        "node": listed.ref.node if listed else vm.node,
        "kind": vm.kind,
        "ip": vm.ip,
        "cores": vm.cores,
        "memory_mib": vm.memory_mib,
        "disk_gib": in_gib(vm.disk_mib),
        "expires": vm.expires and timestamp(vm.expires),
    }


def _unowned_row(guest: ListedGuest) -> Row:
    """The listing gives the size of the boot disk only, and none where no boot order is set."""
    return dict.fromkeys(GUEST_KEYS) | {
        "vmid": guest.ref.vmid,
        "name": guest.name,
        "state": "unowned",
        "power": _power(guest),
        "node": guest.ref.node,
        "kind": guest.ref.kind,
        "cores": int(guest.row.get("maxcpu") or 0),
        "memory_mib": guest.memory_mib,
        "disk_gib": in_gib(int(guest.row.get("maxdisk") or 0) // 2**20) or None,
    }


def _clues_to_owner(context: Context, listed: ListedGuest) -> Row:
    notes = None
    if _power(listed) != "unknown":
        with suppress(TenureError):
            notes = context.proxmox.guest(listed.ref).notes.text.strip().partition("\n")[0]
    return dict(zip(CLUE_KEYS, (";".join(listed.tags), listed.pool, notes), strict=True))


def _power(guest: ListedGuest | None) -> str:
    return LISTED_POWER.get(guest.status, "unknown") if guest else "unknown"
