"""A job's first and last entries in the ledger."""

from datetime import datetime
from typing import Any

from tenure.errors import FailedError
from tenure.ledger.entries import Origin
from tenure.ledger.jobs import Job, new_job_id
from tenure.ledger.ledger import Books
from tenure.lifecycle.context import Context
from tenure.lifecycle.plan import Plan
from tenure.lifecycle.report import Report
from tenure.model.order import Order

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


def end_silent(books: Books, now: datetime) -> None:
    for job in books.jobs.silent(_QUEUED_SECONDS):
        end(books, job, now, interrupted(job))


def has_upkeep(context: Context, order: Order, plan: Plan) -> bool:
    """Whether a `reap` or `reconcile` has anything to record. Cron runs them all day."""
    if any(vm.changes_something for vm in plan.vms):
        return True
    with context.ledger.read() as books:
        if order.operation == "reap":
            return bool(books.notices.undelivered())
        return bool(books.jobs.silent(_QUEUED_SECONDS))


def note_idle_upkeep(context: Context, plan: Plan) -> Report:
    if plan.facts:
        with context.ledger.write() as books:
            for name, value in plan.facts.items():
                books.facts.set(name, value)
    return Report.predicted(plan, context.clock.now())
