"""Bounds the full clones that write one storage at a time, over all of a ledger's jobs."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from tenure.errors import FailedError
from tenure.ledger.ledger import Books
from tenure.lifecycle.driver import TASK_SECONDS, Driver


class CopyQueues:
    """A VM's place in a queue is in its row, and counts for as long as its claim is live."""

    def __init__(self, storages: Iterable[str], most: int) -> None:
        self._most = most
        # A job queues only as many VMs as may copy, so a large batch shuts no other job out.
        self._own_places = {storage: threading.Semaphore(most) for storage in storages}

    @contextmanager
    def turn(self, driver: Driver, storage: str | None) -> Iterator[None]:
        if storage is None:
            yield
            return
        with self._own_places[storage]:
            try:
                with driver.storing() as books:
                    place = max(_places(books, storage), default=0) + 1
                    _set_place(driver, storage, place)
                self._wait(driver, storage, place)
                yield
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
        raise FailedError(
            "storage_busy",
            f"Other full clones have kept {storage} busy for {TASK_SECONDS} s.",
            "Try again later.",
        )


def _places(books: Books, storage: str) -> list[int]:
    claimed = books.vms.pending_on(list(books.jobs.live_claims()))
    return [pending.place for pending in claimed if pending.copies_to == storage]


def _set_place(driver: Driver, storage: str | None, place: int) -> None:
    if pending := driver.vm.pending:
        driver.vm = driver.vm.but(pending=replace(pending, copies_to=storage, place=place))
