"""Commands for cron, and for whoever keeps the ledger."""

from pathlib import Path
from typing import Annotated

import typer

from tenure.cli import output
from tenure.cli.declare import command, group
from tenure.cli.options import Change, Common, argument

app = typer.Typer()
ledger = group("Admins: back up, move or upgrade the ledger.")
app.add_typer(ledger, name="ledger")


@command(app, "reap", "reap --dry-run", "reap")
def reap(change: Change, common: Common) -> int:
    """Admins and cron: warn of, stop and delete VMs whose lease ends."""
    return _maintain("reap", change, common)


@command(app, "reconcile", "reconcile")
def reconcile(change: Change, common: Common) -> int:
    """Admins and cron: settle interrupted jobs, and report drift."""
    return _maintain("reconcile", change, common)


@command(ledger, "backup", "ledger backup /backup/tenure.db")
def backup(
    file: Annotated[Path, argument("FILE", "A new SQLite file.")], change: Change, common: Common
) -> None:
    """Write a consistent copy of the ledger, also while jobs run."""
    from tenure.cli.session import open_session
    from tenure.ledger.backup import back_up

    with open_session(common, "backup", change) as session:
        session.context.permissions.require_admin("back up the ledger")
        if not change.dry_run:
            back_up(session.context.ledger, file)
    _done(common, change, f"The ledger is copied to {file}.", file=str(file))


@command(ledger, "copy", "ledger copy postgresql://tenure@db/tenure")
def copy(
    url: Annotated[str, argument("URL", "An empty PostgreSQL database.")],
    change: Change,
    common: Common,
) -> None:
    """Move a SQLite ledger to PostgreSQL, and retire the file.

    The password comes from the site's ledger_password_file, or from ~/.pgpass.
    """
    from contextlib import closing

    from tenure.cli.session import open_session
    from tenure.ledger.backup import move
    from tenure.ledger.database import Database

    with open_session(common, "move", change) as session:
        context = session.context
        context.permissions.require_admin("move the ledger")
        with closing(Database.postgresql(url, context.file.ledger_password())) as target:
            if not change.dry_run:
                move(context.ledger, target, context.origin, context.clock.now())
    message = f"The ledger has moved. Set `ledger: {target.label}` in the site file."
    _done(common, change, message, ledger=target.label)


@command(ledger, "upgrade", "ledger upgrade")
def upgrade(change: Change, common: Common) -> None:
    """Migrate the ledger to this version's format.

    A SQLite ledger does so by itself. Back up a shared one first.
    """
    from tenure.cli.session import current_caller
    from tenure.ledger.connect import open_ledger
    from tenure.ledger.tables import REVISION
    from tenure.model.sitefile import load_site
    from tenure.policy.access import Permissions

    file = load_site(common.config)
    permissions = Permissions(file.site, current_caller(common))
    permissions.check_caller("upgrade")
    permissions.require_admin("upgrade the ledger")
    if not change.dry_run:
        open_ledger(file, upgrade=True).close()
    _done(common, change, f"The ledger has format {REVISION}.", format=REVISION)


def _maintain(operation: str, change: Change, common: Common) -> int:
    from tenure.cli.changing import carry_out, finish, order_of
    from tenure.cli.session import open_session

    with open_session(common, operation, change) as session:
        return finish(session, change, carry_out(session, change, order_of(operation, [])))


def _done(common: Common, change: Change, message: str, **fields: str) -> None:
    if common.json:
        output.print_json(changed=not change.dry_run, **fields)
    elif not common.quiet:
        output.say("You may do this. Nothing was changed." if change.dry_run else message)
