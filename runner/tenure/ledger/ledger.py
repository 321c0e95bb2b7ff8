"""The ledger as the rest of tenure sees it: a session to read, or to write in one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from tenure.errors import InvalidError
from tenure.ledger.chain import Chain
from tenure.ledger.database import Database
from tenure.ledger.intents import Intents
from tenure.ledger.jobs import Jobs
from tenure.ledger.key_values import MOVED_TO, KeyValues
from tenure.ledger.notices import Notices
from tenure.ledger.sign_ins import SignIns
from tenure.ledger.vms import Vms


class LedgerSession:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.audit = Chain(connection)
        self.key_values = KeyValues(connection)
        self.intents = Intents(connection)
        self.jobs = Jobs(connection)
        self.notices = Notices(connection)
        self.sign_ins = SignIns(connection)
        self.vms = Vms(connection)

    def refuse_if_retired(self) -> None:
        if address := self.key_values.get(MOVED_TO):
            raise InvalidError(
                "ledger_retired",
                f"This ledger has moved to {address}.",
                f"Set `ledger: {address}` in the site file.",
            )


class Ledger:
    def __init__(self, database: Database, file: Path | None = None) -> None:
        self.database = database
        self.file = file
        """The SQLite file, if it is one."""

    def close(self) -> None:
        self.database.close()

    @contextmanager
    def read(self) -> Iterator[LedgerSession]:
        """No transaction stays open, so the cluster may be asked meanwhile."""
        with self.database.connect() as connection:
            yield LedgerSession(connection)

    @contextmanager
    def snapshot(self) -> Iterator[LedgerSession]:
        with self.database.snapshot() as connection:
            yield LedgerSession(connection)

    @contextmanager
    def write(self) -> Iterator[LedgerSession]:
        """All or nothing, and one writer at a time. Never ask the cluster inside it."""
        with self.database.transaction() as connection:
            db = LedgerSession(connection)
            db.audit.lock()
            yield db
