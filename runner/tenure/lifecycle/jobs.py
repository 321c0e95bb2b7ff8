"""A job's first and last entries in the ledger."""

from datetime import datetime
from typing import Any

from tenure.errors import FailedError
from tenure.ledger.entries import Origin
from tenure.ledger.jobs import Job, new_job_id
from tenure.ledger.ledger import Books
from tenure.lifecycle.context import Context
from tenure.lifecycle.report import Report

LEDGER_ONLY = "ledger-only"

_QUEUED_SECONDS = 3600


def draft(context: Context, operation: str, isolation: str, **fields: Any) -> Job:
    now = context.clock.now()
    site_hash = context.file.digest
    return Job(new_job_id(now), operation, context.caller, now, site_hash, isolation, **fields)


def begin(context: Context, job: Job, vms: list[str]) -> Job:
    with context.ledger.write() as books:
        books.refuse_if_retired()
        books.jobs.add(job)
        books.audit.append(
            Origin.of(job).entry(job.created, "begin", operation=job.operation, vms=vms)
        )
    return job


def end(books: Books, job: Job, now: datetime, report: Report) -> None:
    """The first end counts: a job that was given up for dead cannot rewrite it."""
    if books.jobs.end(job.id, now, report.as_json()):
        entry = Origin.of(job).entry(now, "end", outcome=report.status, operation=job.operation)
        books.audit.append(entry | {"error": report.error})


def interrupted(job: Job) -> Report:
    error = FailedError(
        "interrupted",
        f"Job {job.id} ended before it had finished.",
        "Run the command again, or `tenure reconcile`, to settle what it left.",
    )
    return Report.of_error(error, job.id)


def silent(books: Books) -> list[Job]:
    return books.jobs.silent(_QUEUED_SECONDS)


def end_silent(books: Books, now: datetime) -> None:
    for job in silent(books):
        end(books, job, now, interrupted(job))
