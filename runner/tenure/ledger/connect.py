"""Opens a site's ledger, and creates or migrates it where that is safe."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from tenure.errors import FailedError, InvalidError
from tenure.files import make_shared_file, make_state_folder, unwritable
from tenure.ledger import migrations, tables
from tenure.ledger.chain import GENESIS
from tenure.ledger.database import Database
from tenure.ledger.jobs import CLAIM_SECONDS, Jobs
from tenure.ledger.ledger import Ledger
from tenure.ledger.stamp import Stamp
from tenure.model.sitefile import SiteFile


class LedgerMissingError(InvalidError):
    def __init__(self, file: SiteFile, where: str) -> None:
        super().__init__(
            "ledger_missing",
            f"There is no ledger at {where}, though {file.state_dir} shows that this site had one.",
            "Restore it from a backup, or correct `ledger` in the site file. To start again with "
            "an empty one, an admin can run `tenure ledger init`.",
        )


def open_ledger(
    file: SiteFile,
    *,
    create: bool = True,
    upgrade: bool = False,
    borrowed: bool = False,
    begin_again: bool = False,
) -> Ledger:
    """Without `create`, a ledger that does not exist yet reads as an empty one.

    `borrowed` is for the worker of a launcher's job: see `file_lock`. Only `begin_again` makes a
    ledger where one has vanished.
    """
    # Asked first: another command may be making the ledger, and then its artifacts, right now.
    stamp = Stamp(file.state_dir)
    must_exist = not begin_again and stamp.shows_a_ledger()
    if url := file.ledger_url():
        ledger = Ledger(Database.postgresql(url, file.ledger_password()))
    else:
        path = file.ledger_file
        if must_exist and not _exists(path):
            raise LedgerMissingError(file, str(path))
        if not create and not _exists(path):
            return empty_ledger()
        make_state_folder(file.state_dir, "ledger")
        make_shared_file(path)
        database = Database.sqlite(path, engine_in_vm=engine_in_vm(file), borrowed=borrowed)
        ledger = Ledger(database, path)
    try:
        with ledger.read() as db:
            revision = stored_revision(db.connection)
        if revision is None and must_exist:
            raise LedgerMissingError(file, ledger.database.label)
        if revision is None and not create:
            ledger.close()
            return empty_ledger()
        if revision != tables.REVISION:
            migrate(ledger, asked=upgrade)
        with ledger.read() as db:
            db.refuse_if_retired()
            if create and not must_exist and not borrowed:
                stamp.write(db.audit.head())
    except BaseException:
        ledger.close()
        raise
    return ledger


def engine_in_vm(file: SiteFile) -> bool:
    runner = file.site.runner
    if runner.engine_in_vm is None:
        return sys.platform != "linux" and runner.engine != "none"
    return runner.engine_in_vm


def stored_revision(connection: sa.Connection) -> str | None:
    if not connection.dialect.has_table(connection, "alembic_version"):
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return revision


def migrate(ledger: Ledger, *, asked: bool) -> None:
    database = ledger.database
    with database.transaction() as connection:
        database.lock_schema(connection)
        revision = stored_revision(connection)
        if revision == tables.REVISION:
            return
        if revision is not None:
            _check_may_migrate(ledger, connection, revision, asked=asked)
            if ledger.file:
                backup = ledger.file.with_name(f"ledger-{revision}.backup.db")
                make_shared_file(backup)
                with (
                    closing(sqlite3.connect(ledger.file)) as source,
                    closing(sqlite3.connect(backup)) as target,
                ):
                    source.backup(target)
        migrations.upgrade(connection)


def _check_may_migrate(
    ledger: Ledger, connection: sa.Connection, revision: str, *, asked: bool
) -> None:
    label = ledger.database.label
    if revision > tables.REVISION:
        raise InvalidError(
            "ledger_too_new",
            f"The ledger at {label} was written by a newer tenure (format {revision}).",
            "Upgrade tenure, and rebuild its image.",
        )
    if not ledger.file and not asked:
        raise InvalidError(
            "ledger_too_old",
            f"The shared ledger at {label} has the older format {revision}.",
            "Upgrade tenure wherever it is used, then run `tenure ledger upgrade`.",
        )
    if Jobs(connection).any_alive():
        raise FailedError(
            "ledger_busy",
            f"The ledger at {label} needs an upgrade, and a job is running.",
            "Try again when it has ended. "
            f"A job that was killed counts as running for {CLAIM_SECONDS} s.",
        )


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError as error:
        raise unwritable(path, error) from None


def empty_ledger() -> Ledger:
    database = Database.in_memory()
    with database.transaction() as connection:
        tables.metadata.create_all(connection)
        connection.execute(sa.insert(tables.head), {"id": 1, "seq": 0, "hash": GENESIS})
    return Ledger(database)
