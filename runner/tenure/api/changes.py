"""Sends an order to what carries it out: provisioning has a job of its own kind."""

from collections.abc import Iterable

from tenure.ledger.jobs import Job
from tenure.lifecycle.context import Context
from tenure.lifecycle.execution import admission, jobs
from tenure.lifecycle.execution.admission import Confirmed
from tenure.lifecycle.execution.executor import execute
from tenure.lifecycle.planning.plan import Plan
from tenure.lifecycle.result import JobResult
from tenure.model.job_request import JobRequest
from tenure.model.variables import VARIABLES
from tenure.provision import planning
from tenure.provision.after_create import provision_new
from tenure.worker.summary import stats

# A workflow hands one node's stats to the next as extra vars.
_DOCUMENTED = (*VARIABLES, *stats(JobResult(), rehearsed=False))


def predict(context: Context, job_request: JobRequest) -> JobResult:
    if job_request.operation == "provision":
        return planning.preview(context, job_request)
    return prediction(context, job_request, admission.preview(context, job_request))


def prediction(context: Context, job_request: JobRequest, plan: Plan) -> JobResult:
    report = JobResult.predicted(plan, context.clock.now())
    return planning.with_planned_steps(context.site, job_request, report)


def carry_out(
    context: Context,
    job: Job,
    job_request: JobRequest,
    extra_vars: Iterable[str],
    confirmed: Confirmed | None = None,
) -> JobResult:
    """Run a job that has begun. With no launcher to do so, go on to provision what it made."""
    if job_request.operation == "provision":
        from tenure.provision.job import provision  # Other jobs need not pay for the import.

        return provision(context, job, job_request, extra_vars, _DOCUMENTED)
    report = execute(context, job, job_request, confirmed)
    if job.host:
        return report

    def second_job(steps: JobRequest) -> JobResult:
        draft = jobs.draft(context, "provision", job.isolation, image_digest=job.image_digest)
        return carry_out(context, jobs.begin(context, draft, steps.labels), steps, extra_vars)

    return provision_new(context, job_request, report, second_job)
