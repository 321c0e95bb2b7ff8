"""What only admins may do. `Client` checks that before it calls any of these."""

import logging
from collections.abc import Callable
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path

from tenure.errors import InvalidError
from tenure.launcher import artifacts
from tenure.ledger import backup, key_values, tables
from tenure.ledger.connect import LedgerMissingError, open_ledger
from tenure.ledger.database import Database
from tenure.ledger.entries import AuditOrigin
from tenure.lifecycle.cluster_identity import identity_of
from tenure.lifecycle.context import Context
from tenure.lifecycle.guest_match import foreign_guest, marker_of
from tenure.model.caller import Caller
from tenure.model.ledger_url import LedgerUrl
from tenure.model.sitefile import SiteFile
from tenure.proxmox.client import Proxmox
from tenure.text import counted

log = logging.getLogger(__name__)


def unowned_vmids(context: Context, pool: str | None, tag: str | None) -> list[int]:
    """The guests of a pool, or with a tag, that are neither templates nor in any ledger."""
    with context.ledger.read() as db:
        owned = db.vms.names()
    listed = context.proxmox.listing().guests
    matching = [
        vmid
        for vmid, guest in sorted(listed.items())
        if pool in (None, guest.pool) and guest.has_tag(tag) and not guest.template
    ]
    if not matching:
        hint = "Check the name, and that the token has Pool.Audit on a pool and VM.Audit on /vms."
        raise InvalidError("no_such_guest", "The token sees no such guest.", hint)
    refs = [listed[vmid].ref for vmid in matching if vmid not in owned]
    markers, unowned = context.proxmox.each(partial(marker_of, context.proxmox), refs), []
    with context.ledger.read() as db:
        for ref, marker in zip(refs, markers, strict=True):
            if db.vms.is_foreign(marker):
                log.warning("%s", foreign_guest(ref.vmid, listed[ref.vmid].name))
            else:
                unowned.append(ref.vmid)
    return unowned


def prune_artifacts(context: Context, before: datetime, *, dry_run: bool = False) -> list[str]:
    """Return the jobs whose artifacts are removed."""
    return artifacts.prune(context, before, dry_run=dry_run)


def back_up_ledger(context: Context, file: Path, *, dry_run: bool = False) -> None:
    if not dry_run:
        backup.back_up(context.ledger, file)


def move_ledger(context: Context, url: str, *, dry_run: bool = False) -> str:
    """Return the new address, without its password."""
    address = context.file.with_whole_paths(LedgerUrl.parse(url))
    with closing(Database.postgresql(address, context.file.ledger_password())) as target:
        if not dry_run:
            backup.move(context.ledger, target, context.origin, context.clock.now())
    return target.label


def upgrade_ledger(file: SiteFile, *, dry_run: bool) -> str:
    if not dry_run:
        open_ledger(file, upgrade=True).close()
    return tables.REVISION


def rebind_ledger(
    context: Context, confirm: Callable[[str], None], *, dry_run: bool = False
) -> bool:
    """Accept the cluster that the site now names. Return whether that is a change."""
    proxmox = Proxmox.of_site(context.file, context.clock)
    if (found := identity_of(proxmox)) is None:
        raise InvalidError(
            "no_cluster_identity",
            f"The cluster at {proxmox.api.url} does not show its certificate authority.",
            "tenure does not check the identity of such a cluster, so there is nothing to rebind.",
        )
    with context.ledger.read() as db:
        known, names = db.key_values.get(key_values.CLUSTER), db.vms.names()
    if known == found or dry_run:
        return bool(known != found)
    listed = proxmox.listing().guests
    there = sum(vmid in listed and listed[vmid].name == name for vmid, name in names.items())
    confirm(
        f"Bind the ledger to the cluster at {proxmox.api.url}? It has {there} of the ledger's "
        f"{counted(len(names), 'VM')}, and any others will count as lost."
    )
    entry = context.origin.entry(context.clock.now(), "rebind", cluster=found, old_cluster=known)
    with context.ledger.write() as db:
        db.key_values.set(key_values.CLUSTER, found)
        db.audit.append(entry)
    return True


def init_ledger(
    file: SiteFile, caller: Caller, now: datetime, confirm: Callable[[str], None], *, dry_run: bool
) -> bool:
    """Begin an empty ledger where one has vanished. Return whether one had."""
    try:
        open_ledger(file, create=not dry_run).close()
        return False
    except LedgerMissingError:
        if dry_run:
            return True
    confirm(
        "Start with an empty ledger? The VMs of the old one will have no owner until "
        "you adopt them."
    )
    with closing(open_ledger(file, begin_again=True)) as ledger, ledger.write() as db:
        db.audit.append(AuditOrigin(caller, file.digest).entry(now, "init"))
    return True
