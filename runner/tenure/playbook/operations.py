"""Sends an order to what carries it out: provisioning has a job of its own kind."""

from collections.abc import Iterable

from tenure.ledger.jobs import Job
from tenure.lifecycle import admission, jobs
from tenure.lifecycle.admission import Confirmed
from tenure.lifecycle.context import Context
from tenure.lifecycle.executor import execute
from tenure.lifecycle.plan import Plan
from tenure.lifecycle.report import Report
from tenure.model.order import Order
from tenure.playbook.summary import stats
from tenure.playbook.variables import VARIABLES
from tenure.provision import planning
from tenure.provision.afterwards import provision_new

# A workflow hands one node's stats to the next as extra vars.
_DOCUMENTED = (*VARIABLES, *stats(Report(), rehearsed=False))


def predict(context: Context, order: Order) -> Report:
    if order.operation == "provision":
        return planning.preview(context, order)
    return prediction(context, order, admission.preview(context, order))


def prediction(context: Context, order: Order, plan: Plan) -> Report:
    report = Report.predicted(plan, context.clock.now())
    return planning.with_planned_steps(context.site, order, report)


def carry_out(
    context: Context,
    job: Job,
    order: Order,
    extra_vars: Iterable[str],
    confirmed: Confirmed | None = None,
) -> Report:
    """Run a job that has begun. With no launcher to do so, go on to provision what it made."""
    if order.operation == "provision":
        from tenure.provision.job import provision  # Other jobs need not pay for the import.

        return provision(context, job, order, extra_vars, _DOCUMENTED)
    report = execute(context, job, order, confirmed)
    if job.host:
        return report

    def second_job(steps: Order) -> Report:
        draft = jobs.draft(context, "provision", job.isolation, image_digest=job.image_digest)
        return carry_out(context, jobs.begin(context, draft, steps.labels), steps, extra_vars)

    return provision_new(context, order, report, second_job)
