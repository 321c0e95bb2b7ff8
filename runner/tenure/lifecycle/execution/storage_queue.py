"""Bounds the full clones and the destroys on one storage, over all of a ledger's jobs."""

import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from tenure.errors import FailedError
from tenure.ledger.ledger import LedgerSession
from tenure.proxmox.errors import NoAnswerError

if TYPE_CHECKING:
    from tenure.lifecycle.execution.step_runner import StepRunner

WAIT_SECONDS = 3600


class StorageQueues:
    """A VM's position in a queue is in its row, and counts for as long as its claim is live."""

    def __init__(self, full_clones: int) -> None:
        self._full_clones = full_clones
        self._guard = threading.Lock()
        self._own_places: dict[str, threading.Semaphore] = {}
        self._unfollowed: set[str] = set()

    @contextmanager
    def to_clone(self, runner: "StepRunner", storage: str | None) -> Iterator[None]:
        with self._turn(runner, [f"clones to {storage}"] if storage else [], self._full_clones):
            if storage in self._unfollowed:
                raise _busy(
                    f"The status of a clone to {storage} could not be read, "
                    "and the clone may still be running."
                )
            try:
                yield
            except NoAnswerError:
                self._unfollowed |= {storage} if storage else set()
                raise
        if storage:
            runner.store()

    @contextmanager
    def to_free_disks(self, runner: "StepRunner", storages: Collection[str]) -> Iterator[None]:
        with self._turn(runner, [f"deletes on {storage}" for storage in storages], 1):
            yield

    @contextmanager
    def _turn(self, runner: "StepRunner", queues: list[str], most: int) -> Iterator[None]:
        if not queues:
            yield
            return
        # Store the end of the last turn first, or two VMs of this job may wait for each other.
        if runner.is_queued_in_ledger:
            runner.store()
        with ExitStack() as stack:
            # A job queues only as many VMs as may work, so a large batch shuts no other job out.
            for queue in sorted(queues):
                with self._guard:
                    places = self._own_places.setdefault(queue, threading.Semaphore(most))
                stack.enter_context(places)
            try:
                with runner.storing() as db:
                    others = _positions(db, queues)
                    position = max(others, default=0) + 1
                    runner.vm = runner.vm.with_pending(
                        queues=tuple(queues), queue_position=position
                    )
                if len(others) >= most:
                    _wait(runner, queues, position, most)
                yield
            finally:
                runner.vm = runner.vm.out_of_queues()


def _wait(runner: "StepRunner", queues: list[str], position: int, most: int) -> None:
    told = False
    for _ in runner.backoff(WAIT_SECONDS):
        with runner.context.ledger.snapshot() as db:
            if sum(other < position for other in _positions(db, queues)) < most:
                return
        if not told:
            runner.say(f"waiting for other {queues[0]}")
        told = True
    raise _busy(f"It has waited {WAIT_SECONDS} s for other {queues[0]}.")


def _busy(message: str) -> FailedError:
    return FailedError("storage_busy", message, "Try again later.")


def _positions(db: LedgerSession, queues: list[str]) -> list[int]:
    claimed = db.vms.pending_on(list(db.jobs.live_claims()))
    return [pending.queue_position for pending in claimed if set(pending.queues) & set(queues)]
