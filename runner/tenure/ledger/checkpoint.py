"""Copies SQLite's write-ahead log into the ledger, at a moment when nobody can write.

SQLite before 3.51.3 can lose a transaction if one connection starts the log afresh while another
begins a checkpoint (https://sqlite.org/wal.html#walresetbug). Its automatic checkpoints run after
the write lock is given up, so they are turned off, and this one holds that lock. The checkpoint
of the last connection to close is safe, since it locks the whole file.

This is done on every version, because a host and an image share one file.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

LOG_LIMIT_BYTES = 4 * 1024 * 1024
_LOCK_WAIT_SECONDS = 0.1


def turn_off_automatic_checkpoints(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA wal_autocheckpoint = 0")
    # A log that starts afresh is cut to this size, so a larger file means that a checkpoint is due.
    connection.execute(f"PRAGMA journal_size_limit = {LOG_LIMIT_BYTES}")


def checkpoint_if_due(path: Path) -> None:
    """It waits for no reader. If it fails, the log is whole and the next writer tries again."""
    with suppress(OSError, sqlite3.Error):
        if Path(f"{path.resolve()}-wal").stat().st_size <= LOG_LIMIT_BYTES:
            return
        # SQLite's own FULL mode would not do: it goes on without the lock if that is busy.
        with closing(_connect(path)) as guard, closing(_connect(path)) as copier:
            guard.execute("BEGIN IMMEDIATE")
            copier.execute("PRAGMA wal_checkpoint(PASSIVE)")


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS)
