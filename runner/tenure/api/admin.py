"""What only admins may do. `Client` checks that before it calls any of these."""

from contextlib import closing
from datetime import datetime
from pathlib import Path

from tenure.errors import InvalidError
from tenure.launcher import artifacts
from tenure.ledger import backup, tables
from tenure.ledger.connect import open_ledger
from tenure.ledger.database import Database
from tenure.lifecycle.context import Context
from tenure.model.sitefile import SiteFile


def unowned_vmids(context: Context, pool: str | None, tag: str | None) -> list[int]:
    """The guests of a pool, or with a tag, that are neither templates nor in the ledger."""
    with context.ledger.read() as db:
        owned = db.vms.names()
    matching = [
        vmid
        for vmid, guest in sorted(context.proxmox.listing().guests.items())
        if pool in (None, guest.pool) and guest.has_tag(tag) and not guest.template
    ]
    if not matching:
        hint = "Check the name, and that the token has Pool.Audit on a pool and VM.Audit on /vms."
        raise InvalidError("no_such_guest", "The token sees no such guest.", hint)
    return [vmid for vmid in matching if vmid not in owned]


def prune_artifacts(context: Context, before: datetime, *, dry_run: bool = False) -> list[str]:
    """Return the jobs whose artifacts are removed."""
    return artifacts.prune(context, before, dry_run=dry_run)


def back_up_ledger(context: Context, file: Path, *, dry_run: bool = False) -> None:
    if not dry_run:
        backup.back_up(context.ledger, file)


def move_ledger(context: Context, url: str, *, dry_run: bool = False) -> str:
    """Return the new address, without its password."""
    with closing(Database.postgresql(url, context.file.ledger_password())) as target:
        if not dry_run:
            backup.move(context.ledger, target, context.origin, context.clock.now())
    return target.label


def upgrade_ledger(file: SiteFile, *, dry_run: bool) -> str:
    if not dry_run:
        open_ledger(file, upgrade=True).close()
    return tables.REVISION
