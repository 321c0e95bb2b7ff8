"""Past jobs and audit entries, as far as the caller may see them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import Field

from tenure.errors import FailedError, InvalidError, RefusedError
from tenure.launcher import artifacts
from tenure.launcher.verify import Verdict, verify
from tenure.ledger.chain import COLUMNS, Search
from tenure.ledger.jobs import Job
from tenure.ledger.verify import parse_checkpoint
from tenure.lifecycle.context import Context
from tenure.lifecycle.result import ErrorInfo
from tenure.model.record import Record, Time


@dataclass(frozen=True)
class AuditFilter:
    vm: str | None = None
    user: str | None = None
    job: str | None = None
    outcome: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class JobInfo(Record):
    id: str
    operation: str
    status: str
    """That of its result, or `queued` or `running`."""
    actor: str
    acting_as: str | None = Field(serialization_alias="as")
    source: str
    awx_job: str | None
    started: Time
    ended: Time | None
    isolation: str
    image_digest: str | None
    host: str | None
    vms: list[str]
    error: ErrorInfo | None


def entries(
    context: Context, chosen: AuditFilter, last: int | None = None
) -> Iterator[dict[str, Any]]:
    """Each entry as it is stored, since its hash covers exactly that."""
    permissions, filters = context.permissions, dict(vars(chosen))
    _check_names(*filters.values())
    vm = filters.pop("vm")
    with context.ledger.snapshot() as db:
        names = {vm.lower()} if vm else set()
        if vm and vm.isascii() and vm.isdecimal() and len(vm) < 10:
            names |= {row.name for row in db.vms.history(int(vm)) if permissions.may_use(row)}
        reader = None if permissions.is_admin else (permissions.user, permissions.teams)
        search = Search(names, reader=reader, managed=permissions.managed_teams, **filters)
        for row in db.audit.rows(search, last=last):
            try:
                entry = {**json.loads(row.body), "hash": row.hash}
            except (ValueError, TypeError):
                entry = {}
            if not entry.keys() >= {"source", *COLUMNS.values()}:
                raise FailedError(
                    "audit_damaged",
                    f"Audit row {row.seq} is damaged.",
                    "Run `tenure audit verify`.",
                )
            yield entry


def head(context: Context) -> str:
    """A checkpoint of the chain."""
    with context.ledger.read() as db:
        return str(db.audit.head())


def verify_trail(context: Context, checkpoint: str | None = None) -> Verdict:
    return verify(context, None if checkpoint is None else parse_checkpoint(checkpoint))


def list_jobs(context: Context, last: int) -> list[JobInfo]:
    permissions = context.permissions
    with context.ledger.read() as db:
        found = db.jobs.latest(None if permissions.is_admin else permissions.user, last)
    return [_info(job) for job in found]


def show_job(context: Context, job_id: str) -> JobInfo:
    permissions = context.permissions
    _check_names(job_id)
    with context.ledger.read() as db:
        job = db.jobs.get(job_id)
    if job is None or not (permissions.is_admin or job.caller.user == permissions.user):
        raise RefusedError(
            "no_such_job",
            f"{permissions.user} has no job {job_id}.",
            "Run `tenure jobs` to see yours.",
        )
    return _info(job)


def job_output(context: Context, job_id: str) -> str:
    """What its playbook printed, and its progress. Empty if its artifacts are not on this host."""
    job, state_dir = show_job(context, job_id), context.file.state_dir
    printed = artifacts.job_output(state_dir, job.id) or ""
    return printed + artifacts.job_progress(state_dir, job.id)


def _check_names(*values: object) -> None:
    """A name of a VM, a user or a job has only printable characters."""
    for value in values:
        if isinstance(value, str) and not value.isprintable():
            raise InvalidError("bad_value", f"{value!a} is not a name.")


def _info(job: Job) -> JobInfo:
    result = job.result or {}
    return JobInfo(
        id=job.id,
        operation=job.operation,
        status=result.get("status", job.state),
        actor=job.caller.actor,
        acting_as=job.caller.acting_as,
        source=job.caller.source,
        awx_job=job.caller.awx_job,
        started=job.created,
        ended=job.ended,
        isolation=job.isolation,
        image_digest=job.image_digest,
        host=job.host,
        vms=[vm["name"] for vm in result.get("vms", ())],
        error=result.get("error"),
    )
