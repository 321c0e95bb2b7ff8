"""Copies a whole ledger: to a backup file, or to PostgreSQL for good."""

import os
import secrets
from contextlib import closing
from datetime import datetime
from pathlib import Path

import sqlalchemy as sa

from tenure.errors import FailedError, InvalidError
from tenure.files import unwritable
from tenure.ledger import tables
from tenure.ledger.connect import migrate
from tenure.ledger.database import Database
from tenure.ledger.entries import AuditOrigin
from tenure.ledger.key_values import FROM_BACKUP, MOVED_TO
from tenure.ledger.ledger import Ledger, LedgerSession
from tenure.ledger.verify import verify_chain

_PAGE_ROWS = 2000


def back_up(ledger: Ledger, path: Path) -> None:
    """Write one moment of either kind of ledger to a new SQLite file."""
    exists = InvalidError("file_exists", f"{path} already exists.", "Name a new file.")
    if os.path.lexists(path):
        raise exists
    # Until its commit the file is a sound, empty ledger, which must not pass for a backup.
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        partial.touch(mode=0o600, exist_ok=False)
        try:
            _write_backup(ledger, partial)
            path.touch(mode=0o600, exist_ok=False)  # One may have appeared during the copy.
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except FileExistsError:
        raise exists from None
    except OSError as error:
        raise unwritable(path, error) from None


def _write_backup(ledger: Ledger, path: Path) -> None:
    with closing(Ledger(Database.single_file(path), path)) as backup:
        migrate(backup, asked=True)
        with ledger.snapshot() as source, backup.write() as target:
            _copy(source, target)
            target.key_values.set(FROM_BACKUP, True)
            target.sign_ins.end_all()  # A restore must not revive a session that has ended since.
            for vm in target.vms.with_trash():
                if vm.pending:
                    target.vms.save(vm.with_pending(from_backup=True))


def move(ledger: Ledger, database: Database, origin: AuditOrigin, now: datetime) -> None:
    """Copy a SQLite ledger into an empty database, and retire it so that the two cannot part."""
    if ledger.file is None:
        raise InvalidError(
            "bad_ledger", "Only a SQLite ledger can be moved.", "Use `tenure ledger backup`."
        )
    shared = Ledger(database)
    migrate(shared, asked=True)
    with ledger.write() as source:
        source.refuse_if_retired()
        if source.jobs.any_alive():
            raise FailedError("ledger_busy", "A job is running.", "Try again when it has ended.")
        entry = origin.entry(now, "move", to=database.label)
        with shared.write() as target:
            if not _holds_only_an_earlier_try(source, target):
                raise InvalidError(
                    "ledger_not_empty",
                    f"{database.label} already contains a ledger.",
                    "Name an empty database.",
                )
            source.audit.append(entry)
            _copy(source, target)
            if damage := verify_chain(target.audit, None, lambda _: None):
                raise FailedError("audit_damaged", damage.message, "Nothing was moved.")
        # A silent job may only be frozen. It must not wake up and go on from the old ledger.
        source.connection.execute(sa.delete(tables.claims))
        source.key_values.set(MOVED_TO, database.label)


def _holds_only_an_earlier_try(source: LedgerSession, target: LedgerSession) -> bool:
    """Whether the target is empty, or a copy whose source was never retired and that lay unused."""
    seq = target.audit.head().seq
    if seq == 0:
        return True
    audit = tables.audit
    last_action = target.connection.scalar(sa.select(audit.c.action).where(audit.c.seq == seq))
    return last_action == "move" and source.audit.hash_at(seq - 1) == target.audit.hash_at(seq - 1)


def _copy(source: LedgerSession, target: LedgerSession) -> None:
    for table in tables.metadata.sorted_tables:
        target.connection.execute(sa.delete(table))
        key = sa.tuple_(*table.primary_key)
        query = sa.select(table).order_by(*table.primary_key).limit(_PAGE_ROWS)
        page = source.connection.execute(query).all()
        while page:
            target.connection.execute(sa.insert(table), [row._asdict() for row in page])
            last = tuple(page[-1]._mapping[column] for column in table.primary_key)
            page = source.connection.execute(query.where(key > last)).all()
