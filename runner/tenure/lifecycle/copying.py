"""Bounds the full clones that write one storage at a time, over all of a ledger's jobs."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from tenure.errors import FailedError
from tenure.ledger.ledger import Books
from tenure.lifecycle.driver import TASK_SECONDS, Driver
from tenure.proxmox.errors import NoAnswerError


class CopyQueues:
    """A VM's place in a queue is in its row, and counts for as long as its claim is live."""

    def __init__(self, storages: Iterable[str], most: int) -> None:
        self._most = most
        # A job queues only as many VMs as may copy, so a large batch shuts no other job out.
        self._own_places = {storage: threading.Semaphore(most) for storage in storages}
        self._out_of_sight: set[str] = set()

    @contextmanager
    def turn(self, driver: Driver, storage: str | None) -> Iterator[None]:
        if storage is None:
            yield
            return
        with self._own_places[storage]:
            if storage in self._out_of_sight:
                raise _busy(f"A clone to {storage} could not be followed, and may still run.")
            try:
                with driver.storing() as books:
                    place = max(_places(books, storage), default=0) + 1
                    _set_place(driver, storage, place)
                self._wait(driver, storage, place)
                yield
            except NoAnswerError:
                self._out_of_sight.add(storage)
                raise
            finally:
                _set_place(driver, None, 0)
            driver.store()

    def _wait(self, driver: Driver, storage: str, place: int) -> None:
        told = False
        for _ in driver.backoff(TASK_SECONDS):
            with driver.context.ledger.snapshot() as books:
                if sum(other < place for other in _places(books, storage)) < self._most:
                    return
            if not told:
                driver.say(f"waiting for other clones to {storage}")
            told = True
        raise _busy(f"Other full clones have kept {storage} busy for {TASK_SECONDS} s.")


def _busy(message: str) -> FailedError:
    return FailedError("storage_busy", message, "Try again later.")


def _places(books: Books, storage: str) -> list[int]:
    claimed = books.vms.pending_on(list(books.jobs.live_claims()))
    return [pending.place for pending in claimed if pending.copies_to == storage]


def _set_place(driver: Driver, storage: str | None, place: int) -> None:
    if pending := driver.vm.pending:
        driver.vm = driver.vm.but(pending=replace(pending, copies_to=storage, place=place))
