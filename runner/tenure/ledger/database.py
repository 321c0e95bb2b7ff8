"""Connections and transactions on SQLite and PostgreSQL. The two differ in this file only."""

import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from tenure.clock import Clock
from tenure.errors import FailedError, InvalidError
from tenure.ledger.file_lock import LedgerFileLock

_LOCK_WAIT_SECONDS = 30
_NEARLY_FULL_BYTES = 1024 * 1024
_NETWORK_FILE_SYSTEMS = ("nfs", "nfs4", "cifs", "smb3")


class LedgerError(FailedError):
    """The ledger cannot be read or written, so nothing more may be done."""


class DiskFullError(LedgerError):
    def __init__(self, label: str) -> None:
        super().__init__(
            "ledger_unavailable",
            f"The ledger at {label} cannot be written: its disk is full.",
            "Free some space, for example with `tenure audit prune`. Then run `tenure reconcile` "
            "if a job was under way.",
        )


class _ExclusiveConnection(sqlite3.Connection):
    """It keeps SQLite's index in memory, and so locks all others out until it is closed."""


class Database:
    def __init__(self, engine: sa.Engine, label: str, turns: LedgerFileLock | None = None) -> None:
        self.label = label
        """Where it is, without any password."""
        self.turns = turns
        self.is_sqlite = engine.dialect.name == "sqlite"
        self._engine = engine
        # Threads queue here, since SQLite would have them sleep and retry.
        self._writing = threading.RLock()

    @classmethod
    def sqlite(cls, path: Path, *, engine_in_vm: bool = False, borrowed: bool = False) -> Self:
        """`borrowed` is the container's side of `engine_in_vm`: the launcher holds the turn."""
        _refuse_network_file_system(path.parent)
        engine = sa.create_engine(
            "sqlite://",
            creator=lambda: _connect_sqlite(path, write_ahead=not engine_in_vm),
            isolation_level="AUTOCOMMIT",
            # An open file would keep pages that the other side has since changed.
            **({"poolclass": sa.NullPool} if engine_in_vm else _POOL),
        )
        return cls(
            engine, str(path), LedgerFileLock(path) if engine_in_vm and not borrowed else None
        )

    @classmethod
    def single_file(cls, path: Path) -> Self:
        """A SQLite file that nobody else uses, which may therefore be on any file system."""
        engine = sa.create_engine(
            "sqlite://", creator=lambda: sqlite3.connect(path), isolation_level="AUTOCOMMIT"
        )
        return cls(engine, str(path))

    @classmethod
    def in_memory(cls) -> Self:
        engine = sa.create_engine(
            "sqlite://",
            connect_args={"check_same_thread": False},
            isolation_level="AUTOCOMMIT",
            poolclass=sa.StaticPool,
        )
        return cls(engine, "an empty ledger")

    @classmethod
    def postgresql(cls, address: str, password: str | None) -> Self:
        try:
            url = sa.make_url(address.strip())
        except (ArgumentError, ValueError):
            url = sa.URL.create("")
        # An unescaped @ in the password would put the rest of it into the host name.
        if url.get_backend_name() not in ("postgresql", "postgres") or "@" in (url.host or ""):
            raise InvalidError(
                "bad_ledger",
                "The ledger's URL is not of the form postgresql://user@host/database.",
                "Correct it, and keep the password in ledger_password_file.",
            )
        label = str(
            sa.URL.create("postgresql", url.username, None, url.host, url.port, url.database)
        )
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg", password=password or url.password),
            connect_args={"connect_timeout": 10, "tcp_user_timeout": 30_000},
            isolation_level="AUTOCOMMIT",
            pool_pre_ping=True,
            **_POOL,
        )
        sa.event.listen(engine, "connect", _limit_waits)
        return cls(engine, label)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A connection with no transaction open: each statement stands alone."""
        turn: AbstractContextManager[None] = self.turns.take() if self.turns else nullcontext()
        try:
            with turn, self._engine.connect() as connection:
                is_exclusive = isinstance(
                    connection.connection.dbapi_connection, _ExclusiveConnection
                )
                try:
                    yield connection
                finally:
                    if is_exclusive:
                        connection.invalidate()
        except (DBAPIError, sqlite3.Error) as error:
            if self.is_sqlite and _is_disk_full(getattr(error, "orig", error), Path(self.label)):
                raise DiskFullError(self.label) from None
            # Only the driver's first line: SQLAlchemy's own text repeats the statement's values.
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".")
            raise LedgerError(
                "ledger_unavailable",
                f"The ledger at {self.label} cannot be used: {cause}.",
                "Mend that, then run `tenure reconcile` if a job was under way.",
            ) from None

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """Reads that all see the same moment."""
        with self.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            try:
                yield connection
            finally:
                connection.rollback()

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        turn: AbstractContextManager[None] = self.turns.take() if self.turns else nullcontext()
        with turn, self._writing, self.connect() as connection:
            # Whatever the server's default: a writer must see what the one before it committed.
            mode = "IMMEDIATE" if self.is_sqlite else "ISOLATION LEVEL READ COMMITTED"
            connection.exec_driver_sql(f"BEGIN {mode}")
            try:
                yield connection
                connection.commit()
            finally:
                connection.rollback()

    def lock_schema(self, connection: sa.Connection) -> None:
        """Keep other migrations out, even before there is a head row to lock."""
        if not self.is_sqlite:
            connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('tenure schema'))")


_POOL: dict[str, Any] = {"poolclass": sa.QueuePool, "pool_size": 4, "max_overflow": 4}


def _is_disk_full(error: object, path: Path) -> bool:
    """Where SQLite cannot make or grow a file beside the ledger, it only says "disk I/O error"."""
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN")) and path.exists():
        return shutil.disk_usage(path).free < _NEARLY_FULL_BYTES
    return name == "SQLITE_FULL"


def _connect_sqlite(path: Path, *, write_ahead: bool) -> sqlite3.Connection:
    def connect(kind: type[sqlite3.Connection]) -> sqlite3.Connection:
        connection = sqlite3.connect(
            path, timeout=_LOCK_WAIT_SECONDS, check_same_thread=False, factory=kind
        )
        try:
            if kind is _ExclusiveConnection:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            return _set_up(connection, write_ahead=write_ahead)
        except sqlite3.Error:
            connection.close()
            raise

    try:
        return connect(sqlite3.Connection)
    except sqlite3.OperationalError as error:
        if not _is_disk_full(error, path):
            raise
    # There is no room for the shared index file, which even a reader needs.
    return connect(_ExclusiveConnection)


def _set_up(connection: sqlite3.Connection, *, write_ahead: bool) -> sqlite3.Connection:
    connection.execute("PRAGMA synchronous = FULL")
    mode = "wal" if write_ahead else "delete"
    # Changing the mode does not wait for a lock as other statements do.
    for _ in Clock().polls(_LOCK_WAIT_SECONDS):
        try:
            connection.execute(f"PRAGMA journal_mode = {mode}")
            return connection
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
    raise sqlite3.OperationalError("another process keeps it open in the other journal mode")


def _limit_waits(connection: Any, _record: Any) -> None:
    # A writer that freezes inside a transaction must not hold everyone's lock for ever.
    connection.execute("SET idle_in_transaction_session_timeout = '15s'")
    connection.execute(f"SET lock_timeout = '{_LOCK_WAIT_SECONDS}s'")
    connection.commit()


def _refuse_network_file_system(folder: Path, mounts: Path = Path("/proc/self/mounts")) -> None:
    if not mounts.exists():
        return
    fields = (line.split() for line in mounts.read_text(errors="replace").splitlines())
    kinds = {Path(point.replace("\\040", " ")): kind for _, point, kind, *_ in fields}
    real = folder.resolve()
    kind = next((kinds[parent] for parent in (real, *real.parents) if parent in kinds), "")
    if kind in _NETWORK_FILE_SYSTEMS:
        raise InvalidError(
            "ledger_on_nfs",
            f"{folder} is on {kind}, where SQLite's locks cannot be trusted.",
            "Move state_dir to a local disk, or use a PostgreSQL ledger.",
        )
