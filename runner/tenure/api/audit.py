"""Past jobs and audit entries, as far as the caller may see them."""

import json
from collections.abc import Iterator
from typing import Any

from tenure.clock import timestamp
from tenure.errors import FailedError, InvalidError, RefusedError
from tenure.ledger.chain import COLUMNS, Search
from tenure.ledger.jobs import Job
from tenure.lifecycle.context import Context


def audit_entries(
    context: Context, last: int | None, vm: str | None, **filters: Any
) -> Iterator[dict[str, Any]]:
    permissions = context.permissions
    _check_text(vm, *filters.values())
    with context.ledger.snapshot() as db:
        names = {vm.lower()} if vm else set()
        if vm and vm.isascii() and vm.isdecimal() and len(vm) < 10:
            names |= {row.name for row in db.vms.history(int(vm)) if permissions.may_use(row)}
        reader = None if permissions.is_admin else (permissions.user, permissions.teams)
        for row in db.audit.rows(Search(names, reader=reader, **filters), last=last):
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


def jobs(context: Context, last: int) -> list[dict[str, Any]]:
    permissions = context.permissions
    with context.ledger.read() as db:
        return list(
            map(_as_json, db.jobs.latest(None if permissions.is_admin else permissions.user, last))
        )


def one_job(context: Context, job_id: str) -> dict[str, Any]:
    permissions = context.permissions
    _check_text(job_id)
    with context.ledger.read() as db:
        job = db.jobs.get(job_id)
    if job is None or not (permissions.is_admin or job.caller.user == permissions.user):
        raise RefusedError(
            "no_such_job",
            f"{permissions.user} has no job {job_id}.",
            "Run `tenure jobs` to see yours.",
        )
    return _as_json(job)


def _check_text(*values: object) -> None:
    """An argument can hold bytes that are no text, which no database takes."""
    for value in values:
        if isinstance(value, str) and not value.isprintable():
            raise InvalidError("bad_value", f"{value!a} is not a name.", "Type it again.")


def _as_json(job: Job) -> dict[str, Any]:
    result = job.result or {}
    return {
        "id": job.id,
        "operation": job.operation,
        "status": result.get("status", job.state),
        "actor": job.caller.actor,
        "as": job.caller.acting_as,
        "source": job.caller.source,
        "awx_job": job.caller.awx_job,
        "started": timestamp(job.created),
        "ended": job.ended and timestamp(job.ended),
        "isolation": job.isolation,
        "image_digest": job.image_digest,
        "host": job.host,
        "vms": [vm["name"] for vm in result.get("vms", ())],
        "error": result.get("error"),
    }
