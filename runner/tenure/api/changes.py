"""What every change goes through: plan, confirm, run, and provision what was made."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from tenure.api import passwords
from tenure.api.queries import with_consoles
from tenure.api.runner import InProcess, Runner
from tenure.errors import FailedError, InvalidError, RefusedError, TenureError
from tenure.launcher.channel import JOB_VARIABLE
from tenure.ledger.jobs import Job
from tenure.lifecycle import restored_ledger
from tenure.lifecycle.context import Context, Progress
from tenure.lifecycle.execution import admission, jobs
from tenure.lifecycle.execution.waiting import after_settling, retry_when_idle
from tenure.lifecycle.planning.plan import Confirmed, Plan
from tenure.lifecycle.planning.planning import BusyError
from tenure.lifecycle.planning.quota_usage import Quota
from tenure.lifecycle.result import JobResult
from tenure.model.actions import Action
from tenure.model.job_request import JobRequest
from tenure.model.vm import State
from tenure.provision import planning as provisioning
from tenure.provision.after_create import provision_new
from tenure.sources import code_hash

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Question:
    """What a caller is asked to confirm."""

    expected: JobResult
    deletes: bool
    """For good. A VM that goes into the trash does not count."""
    plan: Confirmed
    """Plain JSON. Give it back as `Consent(confirmed=...)`, and the job does no more than this."""


@dataclass(frozen=True)
class Consent:
    """How a job that needs confirming gets it. With none of these, it is not run."""

    yes: bool = False
    ask: Callable[[Question], bool] | None = None
    confirmed: Confirmed | None = None


class NeedsConfirmationError(InvalidError):
    def __init__(self, request: JobRequest, question: Question) -> None:
        verb = "destroy a disk" if request.remove_disk else request.definition.wording
        super().__init__(
            "needs_confirmation",
            f"tenure must ask whether to {verb}, but there is no terminal to ask on.",
            "Add --yes, or see the plan with --dry-run.",
        )
        self.question = question


@dataclass(frozen=True)
class Preview:
    result: JobResult
    _find_quotas: Callable[[], list[Quota]]

    @cached_property
    def quotas(self) -> list[Quota]:
        """Those that the job draws on, as they would then stand."""
        return self._find_quotas()

    @property
    def differs(self) -> bool:
        """Whether the cluster is not as the request describes it."""
        return self.result.changed or "lost" in self._error_codes

    @property
    def as_comparison(self) -> JobResult:
        """For `plan`: a VM that was deleted by hand is a difference, and no failure to plan."""
        only_lost = self._error_codes <= {"lost"}
        return replace(self.result, status="ok", error=None) if only_lost else self.result

    @property
    def _error_codes(self) -> set[str]:
        return {vm.error.code for vm in self.result.vms if vm.error}


@dataclass(frozen=True)
class Admitted:
    """A request that may run."""

    request: JobRequest
    plan: Plan | None = None
    """None where only the job itself plans."""
    confirmed: Confirmed | None = None
    settled: Sequence[str] = ()
    """What other jobs had left unfinished on its VMs."""


def preview(context: Context, request: JobRequest) -> Preview:
    request = passwords.with_generated(context.caller, request)
    if not request.definition.planner:
        return Preview(with_consoles(context, provisioning.preview(context, request)), list)
    plan = admission.preview(context, request)
    return Preview(_expected(context, request, plan), lambda: admission.quotas_after(context, plan))


def admit(context: Context, runner: Runner, request: JobRequest, consent: Consent) -> Admitted:
    """Plan here, so that a refusal is quick. The job plans again, and that plan decides."""
    operation = request.definition
    may_ask = not consent.yes and consent.confirmed is None
    context.permissions.check_operation(operation, names_vms=bool(request.vms))
    request = passwords.with_generated(context.caller, request)
    settled = restored_ledger.distrust_if_restored(context)
    if isinstance(runner, InProcess) and operation.planner and context.site.provision:
        _refuse_steps_early(context, runner, request, settled)
    # A refusal inside a job still adds the job's audit entries. So a caller who has had too many
    # refusals is planned for here, where no job exists yet.
    if not runner.is_costly and not may_ask and not context.omits_refusals():
        return Admitted(request, confirmed=consent.confirmed, settled=settled)
    if not operation.planner:
        _when_idle(context, runner, request, provisioning.preview, settled)
        return Admitted(request, settled=settled)
    never_asks = operation.vms == "new" and not operation.always_asks
    if never_asks:
        # It nearly always needs the runner, and with no question the runner is used at once.
        runner.prepare(context)
    if operation.name == "reconcile":
        for job in runner.sweep(context):
            log.warning(
                "Job %s was interrupted. "
                "It is now closed, and its artifacts are recorded in the audit.",
                job,
            )
    may_be_shown = operation.is_maintenance or (may_ask and not never_asks)
    plan = _when_idle(
        context, runner, request, admission.preview if may_be_shown else admission.precheck, settled
    )
    if may_ask and _needs_confirming(request, plan):
        _confirm(context, request, plan, consent, settled)
    if consent.confirmed is not None:
        return Admitted(request, plan, consent.confirmed, settled)
    confirmed = None if operation.is_maintenance else admission.confirmation(plan)
    return Admitted(request, plan, confirmed, settled)


def _refuse_steps_early(
    context: Context, runner: InProcess, request: JobRequest, settled: list[str]
) -> None:
    """Steps are a second job. If that would be refused, the VM is not made or rebuilt either."""
    if provisioning.stray_variables(runner.extra_vars):
        plan = _when_idle(context, runner, request, admission.precheck, settled)
        expected = JobResult.predicted(plan, context.clock.now())
        steps = provisioning.steps_for_new(context.site, request, expected)
        if any(
            vm.name in steps and not provisioning.why_not(context.site, vm) for vm in expected.vms
        ):
            provisioning.check_extra_vars(runner.extra_vars)


def carry_out(
    context: Context,
    runner: Runner,
    admitted: Admitted,
    on_begin: Callable[[str], None] = lambda _: None,
) -> JobResult:
    def run_steps(steps: JobRequest) -> JobResult:
        if runner.interrupted:
            raise FailedError("cancelled", "The job was interrupted before provisioning started.")
        return _run(context, runner, admit(context, runner, steps, Consent(yes=True)))

    result = _run(context, runner, admitted, on_begin).after_settling(admitted.settled)
    result = passwords.revealed(admitted.request, result)
    restored_ledger.note_progress(context)
    return with_consoles(context, provision_new(context, admitted.request, result, run_steps))


def take_up(context: Context, job_id: str, *, dry_run: bool) -> Job:
    with context.ledger.write() as db:
        if not dry_run and db.jobs.take_up(job_id) and (job := db.jobs.get(job_id)):
            return job
    raise RefusedError(
        "job_used",
        f"{JOB_VARIABLE} does not name a job that is waiting to run.",
        "A job runs once: start another with the `tenure` command.",
    )


def run_queued(
    context: Context, runner: Runner, job: Job, read_request: Callable[[], JobRequest]
) -> JobResult:
    """The worker's half of a launcher's job. The launcher provisions what it makes."""
    assert isinstance(runner, InProcess), "only a worker takes up a job"
    try:
        request = _request_of(job, read_request)
    except TenureError as error:
        with context.ledger.write() as db:
            jobs.end(db, job, context.clock.now(), JobResult.of_error(error, job.id))
        raise
    handover = job.handover or {}
    context = replace(context, caller=job.caller, local_keys=tuple(handover.get("local_keys", ())))
    return runner.execute(context, job, request, handover.get("confirmed"))


def _request_of(job: Job, read_request: Callable[[], JobRequest]) -> JobRequest:
    if job.code_hash != code_hash():
        raise InvalidError(
            "stale_image",
            "The image has a different version of tenure from the command that started it.",
            "Run `tenure ee build`.",
        )
    request = read_request()
    if request.operation != job.operation:
        raise RefusedError(
            "wrong_job",
            f"Job {job.id} was recorded for {job.operation}, and not for {request.operation}.",
            "Start another with the `tenure` command.",
        )
    return request


def _run(
    context: Context,
    runner: Runner,
    admitted: Admitted,
    on_begin: Callable[[str], None] = lambda _: None,
) -> JobResult:
    request, plan = admitted.request, admitted.plan
    if plan is None or plan.touches_cluster:
        for vm in plan.vms if plan else ():
            if vm.pending:
                context.on_progress(Progress(vm.after.name, "starting the job", "queued"))
    elif request.definition.is_maintenance and not jobs.has_maintenance(context, request, plan):
        return jobs.note_idle_maintenance(context, plan)
    else:
        runner = InProcess(jobs.LEDGER_ONLY)
    return runner.run(context, request, admitted.confirmed, on_begin)


def _when_idle(
    context: Context,
    runner: Runner,
    request: JobRequest,
    plan: Callable[[Context, JobRequest], T],
    settled: list[str],
) -> T:
    """Plan once no other job holds the VMs, and settle what one has left unfinished."""

    def attempt() -> T:
        try:
            return plan(context, request)
        except BusyError:
            runner.sweep(context)
            raise

    def settle(left: JobRequest) -> JobResult:
        return _run(context, runner, Admitted(left, admission.preview(context, left)))

    return retry_when_idle(context, attempt, settle, settled)


def _needs_confirming(request: JobRequest, plan: Plan) -> bool:
    changing = [vm for vm in plan.vms if vm.changes_something]
    return any(request.definition.always_asks or vm.restarts or vm.destroys for vm in changing)


def _confirm(
    context: Context, request: JobRequest, plan: Plan, consent: Consent, settled: list[str]
) -> None:
    deletes = any(
        vm.destroys or (vm.action is Action.DELETE and vm.after.state is State.DELETED)
        for vm in plan.vms
    )
    question = Question(_expected(context, request, plan), deletes, admission.confirmation(plan))
    if consent.ask is None:
        raise after_settling(settled, NeedsConfirmationError(request, question))
    if not consent.ask(question):
        message = "Nothing else was changed." if settled else "Nothing was changed."
        raise after_settling(settled, FailedError("declined", message))


def _expected(context: Context, request: JobRequest, plan: Plan) -> JobResult:
    result = JobResult.predicted(plan, context.clock.now())
    return with_consoles(context, provisioning.with_planned_steps(context.site, request, result))
