"""Connections and transactions on SQLite and PostgreSQL. The two differ in this file only."""

import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from tenure.clock import Clock
from tenure.errors import FailedError, InvalidError
from tenure.ledger.checkpoint import checkpoint_if_due, turn_off_automatic_checkpoints
from tenure.ledger.file_lock import LedgerFileLock
from tenure.model.ledger_url import LedgerUrl, Server

_LOCK_WAIT_SECONDS = 30
# A writer that freezes inside a transaction must not hold everyone's lock for ever.
_IDLE_WRITER_SECONDS = 15
_NEARLY_FULL_BYTES = 1024 * 1024
_NETWORK_FILE_SYSTEMS = ("nfs", "nfs4", "cifs", "smb3")


class LedgerError(FailedError):
    """The ledger cannot be read or written, so nothing more may be done."""


class DiskFullError(LedgerError):
    def __init__(self, label: str) -> None:
        super().__init__(
            "ledger_unavailable",
            f"The ledger at {label} cannot be written: its disk is full.",
            "Free some space, for example with `tenure audit prune`. "
            "Then run `tenure reconcile` if a job was running.",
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
    def postgresql(cls, address: LedgerUrl | str, password: str | None) -> Self:
        """Nothing is kept in a session, since a pooler may give each transaction another one."""
        url = LedgerUrl.parse(address) if isinstance(address, str) else address
        keywords = url.with_options({"password": password} if password else {}).keywords()
        waits = {"connect_timeout": 10, "tcp_user_timeout": 30_000}
        engine = sa.create_engine(
            "postgresql+psycopg://",
            connect_args={**waits, **keywords, "prepare_threshold": None},
            isolation_level="AUTOCOMMIT",
            pool_pre_ping=True,
            **_POOL,
        )
        return cls(engine, url.label)

    def with_defaults_filled_in(self, url: LedgerUrl) -> LedgerUrl:
        """What libpq chose for this account on this host, it would not choose in a container."""
        if self.is_sqlite:
            return url
        with self.connect() as connection:
            driver: Any = connection.connection.dbapi_connection
            chosen = driver.info
            if len(url.servers) == 1:
                url = replace(url, servers=(Server(chosen.host, str(chosen.port)),))
            return url.with_options({"user": chosen.user, "dbname": chosen.dbname})

    def try_creating_a_table(self) -> None:
        """Raises LedgerError if that fails. The table is never committed."""
        with self.transaction() as connection:
            connection.exec_driver_sql("CREATE TABLE tenure_trial (id integer)")
            connection.rollback()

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
                "Fix that, then run `tenure reconcile` if a job was running.",
            ) from None

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """Reads that all see the same moment."""
        with self.connect() as connection:
            begin = _begin_on_server("REPEATABLE READ READ ONLY", idle_seconds=0)
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else begin)
            try:
                yield connection
            finally:
                connection.rollback()

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        turn: AbstractContextManager[None] = self.turns.take() if self.turns else nullcontext()
        with turn, self._writing, self.connect() as connection:
            # Whatever the server's default: a writer must see what the one before it committed.
            begin = _begin_on_server("READ COMMITTED", idle_seconds=_IDLE_WRITER_SECONDS)
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else begin)
            try:
                yield connection
                connection.commit()
            finally:
                connection.rollback()
            if self.is_sqlite:
                checkpoint_if_due(Path(self.label))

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
    turn_off_automatic_checkpoints(connection)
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


def _begin_on_server(isolation: str, *, idle_seconds: int) -> str:
    return (
        f"BEGIN ISOLATION LEVEL {isolation}; "
        f"SET LOCAL idle_in_transaction_session_timeout = '{idle_seconds}s'; "
        f"SET LOCAL lock_timeout = '{_LOCK_WAIT_SECONDS}s'"
    )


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
            f"{folder} is on {kind}, where SQLite's locks are not reliable.",
            "Move state_dir to a local disk, or use a PostgreSQL ledger.",
        )
