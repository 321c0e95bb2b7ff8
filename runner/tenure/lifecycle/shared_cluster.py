"""One connection and one listing for all the readers of a long-running process.

It is for showing things only. A job plans on answers of its own, never on these.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from tenure.errors import FailedError
from tenure.proxmox.client import Proxmox
from tenure.proxmox.listing import Listing

FRESH_SECONDS = 4
_USABLE_SECONDS = 20
_WAIT_SECONDS = 3
# A new connection checks again which cluster it has reached, and reads the token's file again.
_CONNECTION_SECONDS = 300


class SharedCluster:
    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._monotonic = monotonic
        self._lock = threading.Lock()
        self._connection: tuple[Proxmox, float] | None = None
        self._reading: Future[Listing] | None = None
        self._last: tuple[Future[Listing], float] | None = None
        """The newest answer or failure, and when it came."""

    def proxmox(self, connect: Callable[[], Proxmox]) -> Proxmox:
        with self._lock:
            now = self._monotonic()
            if self._connection is None or now - self._connection[1] > _CONNECTION_SECONDS:
                self._connection = connect(), now
            return self._connection[0]

    def listing(self, proxmox: Proxmox) -> Listing:
        """At most one read is under way, and nobody waits for it while a recent answer exists."""
        with self._lock:
            answer = self._recent(FRESH_SECONDS)
            if answer is None:
                if self._reading is None:
                    self._reading = Future()
                    work = (proxmox, self._reading)
                    threading.Thread(target=self._read, args=work, daemon=True).start()
                answer = self._recent(_USABLE_SECONDS) or self._reading
        try:
            error = answer.exception(_WAIT_SECONDS)
        except TimeoutError:
            raise FailedError("unreachable", "The cluster is slow to answer.") from None
        if error:
            raise error.with_traceback(None)  # Or each reader would add its frames to it.
        return answer.result()

    def _recent(self, seconds: float) -> Future[Listing] | None:
        is_recent = self._last and self._monotonic() - self._last[1] < seconds
        return self._last[0] if self._last and is_recent else None

    def _read(self, proxmox: Proxmox, answer: Future[Listing]) -> None:
        try:
            answer.set_result(proxmox.listing())
        except Exception as error:  # It is raised in the readers' threads.
            answer.set_exception(error)
        with self._lock:
            self._last, self._reading = (answer, self._monotonic()), None
