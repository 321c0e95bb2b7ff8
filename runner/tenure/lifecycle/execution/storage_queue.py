"""Bounds the full clones that write one storage at a time, over all of a ledger's jobs."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from tenure.errors import FailedError
from tenure.ledger.ledger import LedgerSession
from tenure.lifecycle.execution.step_runner import TASK_SECONDS, StepRunner
from tenure.proxmox.errors import NoAnswerError


class StorageQueues:
    """A VM's place in a queue is in its row, and counts for as long as its claim is live."""

    def __init__(self, storages: Iterable[str], most: int) -> None:
        self._most = most
        # A job queues only as many VMs as may copy, so a large batch shuts no other job out.
        self._own_places = {storage: threading.Semaphore(most) for storage in storages}
        self._out_of_sight: set[str] = set()

    @contextmanager
    def turn(self, runner: StepRunner, storage: str | None) -> Iterator[None]:
        if storage is None:
            yield
            return
        with self._own_places[storage]:
            if storage in self._out_of_sight:
                raise _busy(f"A clone to {storage} could not be followed, and may still run.")
            try:
                with runner.storing() as db:
                    place = max(_places(db, storage), default=0) + 1
                    _set_place(runner, storage, place)
                self._wait(runner, storage, place)
                yield
            except NoAnswerError:
                self._out_of_sight.add(storage)
                raise
            finally:
                _set_place(runner, None, 0)
            runner.store()

    def _wait(self, runner: StepRunner, storage: str, place: int) -> None:
        told = False
        for _ in runner.backoff(TASK_SECONDS):
            with runner.context.ledger.snapshot() as db:
                if sum(other < place for other in _places(db, storage)) < self._most:
                    return
            if not told:
                runner.say(f"waiting for other clones to {storage}")
            told = True
        raise _busy(f"Other full clones have kept {storage} busy for {TASK_SECONDS} s.")


def _busy(message: str) -> FailedError:
    return FailedError("storage_busy", message, "Try again later.")


def _places(db: LedgerSession, storage: str) -> list[int]:
    claimed = db.vms.pending_on(list(db.jobs.live_claims()))
    return [pending.queue_position for pending in claimed if pending.storage_queue == storage]


def _set_place(runner: StepRunner, storage: str | None, place: int) -> None:
    if pending := runner.vm.pending:
        runner.vm = runner.vm.replace(
            pending=replace(pending, storage_queue=storage, queue_position=place)
        )
