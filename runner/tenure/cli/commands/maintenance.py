"""Commands for cron, and for whoever keeps the ledger."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from tenure.cli import lazy, output
from tenure.cli.declare import command, group
from tenure.cli.options import Change, Common, argument, option

app = typer.Typer()
ledger = group("Back up, move, upgrade or repair the ledger.")
app.add_typer(ledger, name="ledger")


@command(app, "reap", "reap --dry-run", "reap")
def reap(change: Change, common: Common) -> int:
    """Send expiry warnings, and stop and delete expired VMs.

    For admins, usually from cron.
    """
    return _maintain("reap", change, common)


@command(app, "reconcile", "reconcile", "reconcile --fix-ipfilter")
def reconcile(
    *,
    fix_ipfilter: Annotated[
        bool, option("--fix-ipfilter", help="Also correct each IP filter that is wrong.")
    ] = False,
    change: Change,
    common: Common,
) -> int:
    """Clean up after interrupted jobs, and report drift.

    For admins, usually from cron. Drift is a difference between the ledger and the cluster.
    """
    return _maintain("reconcile", change, common, fix_ipfilter=fix_ipfilter)


@command(ledger, "backup", "ledger backup /backup/tenure.db")
def backup(
    file: Annotated[Path, argument("FILE", "A new SQLite file.")], change: Change, common: Common
) -> None:
    """Write a consistent copy of the ledger.

    This is safe while jobs run.
    """
    with lazy.session.open_session(common, "backup", change) as session:
        session.client.back_up_ledger(file, dry_run=change.dry_run)
    _done(common, change, f"The ledger was copied to {file}.", file=str(file))


@command(ledger, "copy", "ledger copy postgresql://tenure@db/tenure")
def copy(
    url: Annotated[str, argument("URL", "An empty PostgreSQL database.")],
    change: Change,
    common: Common,
) -> None:
    """Move a SQLite ledger to PostgreSQL.

    The old file cannot be changed afterwards. The password comes from the site's
    ledger_password_file, or from ~/.pgpass.
    """
    with lazy.session.open_session(common, "move", change) as session:
        address = session.client.move_ledger(url, dry_run=change.dry_run)
    message = f"The ledger has moved. Set `ledger: {address}` in the site file."
    _done(common, change, message, ledger=address)


@command(ledger, "upgrade", "ledger upgrade")
def upgrade(change: Change, common: Common) -> None:
    """Migrate the ledger to this version's format.

    A SQLite ledger is migrated automatically. Back up a PostgreSQL ledger first.
    """
    with lazy.session.unchecked_session(common, changes=not change.dry_run) as session:
        revision = session.client.upgrade_ledger(dry_run=change.dry_run)
    _done(common, change, f"The ledger has format {revision}.", format=revision)


@command(ledger, "rebind", "ledger rebind")
def rebind(change: Change, common: Common) -> None:
    """Accept the cluster's new identity, such as after a reinstall."""
    with lazy.session.open_session(common, "rebind", change) as session:
        confirm = partial(lazy.changes.confirm, session, change)
        changed = session.client.rebind_ledger(confirm, dry_run=change.dry_run)
    _done_if(changed, common, change, "The ledger now belongs to this cluster.")


@command(ledger, "init", "ledger init")
def init(change: Change, common: Common) -> None:
    """Start an empty ledger if the old one is lost.

    If you have a backup, restore that instead.
    """
    with lazy.session.unchecked_session(common, changes=not change.dry_run) as session:
        confirm = partial(lazy.changes.confirm, session, change)
        changed = session.client.init_ledger(confirm, dry_run=change.dry_run)
    _done_if(changed, common, change, "The ledger is empty. Add the VMs again with `tenure adopt`.")


def _done_if(changed: bool, common: Common, change: Change, message: str) -> None:
    if changed:
        _done(common, change, message)
    elif common.json:
        output.print_json()
    elif not common.quiet:
        output.say("Nothing to do.")


def _maintain(operation: str, change: Change, common: Common, **options: Any) -> int:
    with lazy.session.open_session(common, operation, change) as session:
        return lazy.changes.run(session, change, lazy.changes.request_of(operation, **options))


def _done(common: Common, change: Change, message: str, **fields: str) -> None:
    if common.json:
        output.print_json(changed=not change.dry_run, **fields)
    elif not common.quiet:
        output.say("This would be allowed. Nothing was changed." if change.dry_run else message)
