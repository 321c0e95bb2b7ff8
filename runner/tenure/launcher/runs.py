"""A run from its job's row to its seal, and the clearing up after a launcher that died."""

import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tenure.errors import FailedError, InvalidError
from tenure.launcher.artifacts import seal
from tenure.launcher.engine import find_engine
from tenure.launcher.isolation import Isolation
from tenure.launcher.runfolder import RunFolder, run_folders
from tenure.ledger.database import LedgerError
from tenure.ledger.jobs import START_SECONDS, Job
from tenure.lifecycle.context import Context
from tenure.lifecycle.execution import jobs
from tenure.sources import code_hash

_CHECK_SECONDS = 5
# Checks are counted, not seconds, so that a worker has time to renew after its host has slept.
_MOST_MISSES = 3


@contextmanager
def recorded_run(
    context: Context, isolation: Isolation, operation: str, vms: list[str], **fields: Any
) -> Iterator[tuple[Job, RunFolder]]:
    """Record a job and give it a folder. However the block ends, the job is ended and sealed."""
    job = jobs.draft(
        context,
        operation,
        isolation.name,
        image_digest=isolation.image_id,
        code_hash=code_hash(),
        host=socket.gethostname(),
        **fields,
    )
    folder = RunFolder(context.file.state_dir, job.id)
    with folder.create():
        try:
            jobs.begin(context, job, vms)
        except BaseException:
            folder.remove()
            raise
        try:
            yield job, folder
        except OSError as error:  # From ansible-runner, as when the disk is full.
            raise FailedError(
                "interrupted",
                f"Job {job.id} ended unexpectedly: {error.strerror or error}.",
                "Fix that, then run the command again or run `tenure reconcile`.",
            ) from None
        finally:
            _close(context, folder)


def watch_for_stall(context: Context, job: Job) -> Callable[[], bool]:
    """Return a function that says whether a playbook has outlived its worker.

    Ansible waits for ever once it has failed to write an event, as it does on a full disk.
    """
    clock = context.clock
    started = checked = clock.monotonic()
    misses = 0

    def is_at_work(now: float) -> bool:
        with suppress(LedgerError), context.ledger.read() as db:
            stored = db.jobs.get(job.id)
            if stored and stored.state == "queued":
                return now - started < START_SECONDS
            return db.jobs.is_alive(job.id)
        return True

    def has_stalled() -> bool:
        nonlocal checked, misses
        is_due = (now := clock.monotonic()) - checked >= _CHECK_SECONDS
        # A ledger that is lent to the container must not be opened.
        if is_due and not context.ledger.database.turns:
            checked, misses = now, 0 if is_at_work(now) else misses + 1
        return misses >= _MOST_MISSES

    return has_stalled


def sweep(context: Context) -> list[str]:
    """Close the runs whose launcher is dead. Return their jobs."""
    swept = []
    for folder in run_folders(context.file.state_dir):
        with folder.if_abandoned() as abandoned:
            if abandoned and folder.path.exists():
                _close(context, folder, abandoned=True)
                swept.append(folder.job_id)
    return swept


def _close(context: Context, folder: RunFolder, *, abandoned: bool = False) -> None:
    folder.remove_secrets()
    with context.ledger.read() as db:
        job = db.jobs.get(folder.job_id)
    if job and not job.sealed:
        if job.state != "ended":
            # This fences a worker that lives on, and frees its VMs before their claims expire.
            with context.ledger.write() as db:
                jobs.end(db, job, context.clock.now(), jobs.interrupted(job))
        if abandoned or job.state != "ended":
            _end_worker(job, folder)
        seal(context, folder, job)
    folder.remove()


def _end_worker(job: Job, folder: RunFolder) -> None:
    # An engine that does not answer runs no container either.
    with suppress(InvalidError):
        if job.isolation == "podman":
            find_engine("podman").end_container(folder.container)
        elif job.isolation == "docker":
            find_engine("docker").end_container(folder.container)
        else:
            _end_processes(folder)


def _end_processes(folder: RunFolder) -> None:
    """With no container, a playbook outlives its launcher, since runner has it ignore hang-ups."""
    # Found by an argument that only this run has: a recorded process ID could have been reused.
    ending = os.fsencode(f"/{folder.job_id}/{folder.runner.name}/env/extravars")
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            arguments = file.read_bytes().split(b"\0")
            if any(word.startswith(b"@") and word.endswith(ending) for word in arguments):
                os.kill(int(file.parent.name), signal.SIGKILL)
