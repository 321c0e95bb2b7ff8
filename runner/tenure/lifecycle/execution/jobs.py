"""A job's first and last entries in the ledger, and its signs of life between them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from tenure.errors import FailedError
from tenure.ledger.database import LedgerError
from tenure.ledger.entries import MOST_TEXT, AuditOrigin
from tenure.ledger.jobs import CLAIM_SECONDS, Job, new_job_id
from tenure.ledger.ledger import LedgerSession
from tenure.lifecycle.context import Context
from tenure.lifecycle.planning.plan import Plan
from tenure.lifecycle.result import JobResult
from tenure.model.job_request import JobRequest
from tenure.text import shortened

LEDGER_ONLY = "ledger-only"

_QUEUED_SECONDS = 3600


def draft(context: Context, operation: str, isolation: str, **fields: Any) -> Job:
    now = context.clock.now()
    site_hash = context.file.digest
    return Job(new_job_id(now), operation, context.caller, now, site_hash, isolation, **fields)


def begin(context: Context, job: Job, vms: list[str]) -> Job:
    with context.ledger.write() as db:
        db.refuse_if_retired()
        context.rates(db).admit_job(len(vms))
        db.jobs.add(job)
        db.audit.append(
            AuditOrigin.of(job).entry(job.created, "begin", operation=job.operation, vms=vms)
        )
    return job


def end(db: LedgerSession, job: Job, now: datetime, report: JobResult) -> None:
    """The first end counts: a job that was given up for dead cannot rewrite it."""
    if db.jobs.end(job.id, now, report.as_json()):
        entry = AuditOrigin.of(job).entry(
            now, "end", outcome=report.status, operation=job.operation
        )
        if report.error:
            error = report.error.as_json()
            entry["error"] = {key: shortened(text, MOST_TEXT) for key, text in error.items()}
        db.audit.append(entry)


def interrupted(job: Job) -> JobResult:
    error = FailedError(
        "interrupted",
        f"Job {job.id} ended before it had finished.",
        "Run the command again, or run `tenure reconcile`, to finish or undo its changes.",
    )
    return JobResult.of_error(error, job.id)


def end_silent(db: LedgerSession, now: datetime) -> None:
    for job in db.jobs.silent(_QUEUED_SECONDS):
        end(db, job, now, interrupted(job))


def has_maintenance(context: Context, job_request: JobRequest, plan: Plan) -> bool:
    """Whether a `reap` or `reconcile` has anything to record. Cron runs them all day."""
    if any(vm.changes_something for vm in plan.vms):
        return True
    with context.ledger.read() as db:
        if job_request.operation == "reap":
            return bool(db.notices.undelivered())
        return bool(db.jobs.silent(_QUEUED_SECONDS))


def store_facts(context: Context, db: LedgerSession, plan: Plan) -> None:
    context.remember_cluster(db)
    for name, value in plan.facts.items():
        db.key_values.set(name, value)


def note_idle_maintenance(context: Context, plan: Plan) -> JobResult:
    if plan.facts:
        with context.ledger.write() as db:
            store_facts(context, db, plan)
    return JobResult.predicted(plan, context.clock.now())


@contextmanager
def renewing(context: Context, job: Job) -> Iterator[None]:
    stop = threading.Event()

    def renew() -> None:
        while not stop.wait(CLAIM_SECONDS / 5):
            # If this keeps failing, the claims lapse and the fence does the rest.
            with suppress(LedgerError), context.ledger.write() as db:
                db.jobs.renew(job.id)

    thread = threading.Thread(target=renew, name="renewal", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
