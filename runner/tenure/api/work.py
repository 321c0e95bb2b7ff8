"""Hands a running job to the code that carries it out."""

from collections.abc import Collection

from tenure.ledger.jobs import Job
from tenure.lifecycle.context import Context
from tenure.lifecycle.execution import executor
from tenure.lifecycle.planning.plan import Confirmed
from tenure.lifecycle.result import JobResult
from tenure.model.job_request import JobRequest
from tenure.provision.authorized_keys import edit_in_guest
from tenure.provision.job import provision


def execute(
    context: Context,
    job: Job,
    request: JobRequest,
    confirmed: Confirmed | None,
    extra_vars: Collection[str],
) -> JobResult:
    if request.definition.planner:
        return executor.execute(context, job, request, edit_in_guest, confirmed)
    return provision(context, job, request, extra_vars)
