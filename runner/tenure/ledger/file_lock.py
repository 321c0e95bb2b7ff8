"""Takes turns on a SQLite file with an engine that runs in a VM, which SQLite's locks cannot reach.

A process on the host holds the turn for one transaction. The launcher holds it for a whole run.
"""

import fcntl
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tenure.clock import Clock
from tenure.errors import FailedError
from tenure.files import make_shared_file
from tenure.ledger.jobs import CLAIM_SECONDS

log = logging.getLogger(__name__)

_LONGEST_WAIT_SECONDS = 3600


class LedgerFileLock:
    def __init__(self, database: Path) -> None:
        self._database = database
        self._lock_file = database.with_name("turn.lock")
        self._lent_file = database.with_name("lent")
        self._threads = threading.RLock()
        self._held = False
        self._first_seen: dict[float, float] = {}

    @contextmanager
    def take(self) -> Iterator[None]:
        with self._threads:
            if self._held:
                yield
                return
            make_shared_file(self._lock_file)
            with self._lock_file.open() as lock:
                self._wait_for(lock.fileno())
                self._held = True
                try:
                    yield
                finally:
                    self._held = False

    @contextmanager
    def lend(self) -> Iterator[None]:
        """Leave the file to a container. On an exception it stays lent: that may still live."""
        with self.take():
            self._lent_file.touch()
            yield
            self._lent_file.unlink()

    def _wait_for(self, lock: int) -> None:
        told = False
        for _ in Clock().polls(_LONGEST_WAIT_SECONDS):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                pass
            else:
                if not self._borrower_may_live():
                    self._lent_file.unlink(missing_ok=True)
                    return
            if not told and self._lent_file.exists():
                told = True
                log.warning(
                    "Waiting for a job to finish with the ledger. "
                    "It cannot be shared while the container engine runs in a VM."
                )
        raise FailedError(
            "ledger_busy", "A job has kept the ledger locked for an hour.", "End that job."
        )

    def _borrower_may_live(self) -> bool:
        """A container that outlives its launcher keeps writing, if only to renew its claims."""
        if not self._lent_file.exists():
            return False
        written = max(file.stat().st_mtime for file in (self._lent_file, self._database))
        # After a clock has gone back, that time is in the future. It then counts from now.
        first_seen = self._first_seen.setdefault(written, time.monotonic())
        return max(time.time() - written, time.monotonic() - first_seen) < CLAIM_SECONDS
