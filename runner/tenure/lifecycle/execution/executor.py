"""The one executor. It plans again, reserves, and has each VM taken through its steps."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tenure.errors import FailedError, TenureError
from tenure.ledger.database import LedgerError
from tenure.ledger.entries import AuditOrigin
from tenure.ledger.jobs import Job
from tenure.ledger.ledger import LedgerSession
from tenure.lifecycle.context import CancelledError, Context
from tenure.lifecycle.execution import jobs
from tenure.lifecycle.execution.admission import check_within, plan_job
from tenure.lifecycle.execution.claims import Claims
from tenure.lifecycle.execution.storage_queue import StorageQueues
from tenure.lifecycle.execution.vm_task import KeyEditor, VmTask
from tenure.lifecycle.execution.waiting import retry_when_idle
from tenure.lifecycle.notices import deliver_notices, queue_notice
from tenure.lifecycle.planning.cluster_cache import ClusterCache, StaleCacheError
from tenure.lifecycle.planning.plan import Confirmed, Plan, VmPlan
from tenure.lifecycle.result import ErrorInfo, JobResult, VmResult
from tenure.model.actions import Action
from tenure.model.job_request import JobRequest
from tenure.model.vm import Vm

_MOST_VMS_AT_ONCE = 64
_PLANNING_ROUNDS = 20


def execute(
    context: Context,
    job: Job,
    job_request: JobRequest,
    edit_keys: KeyEditor,
    confirmed: Confirmed | None = None,
) -> JobResult:
    """Carry out a running job's request, and record how the job ended."""
    return run_job(
        context,
        job,
        job_request,
        lambda: _Execution(context, job, edit_keys).run(job_request, confirmed),
    )


def run_job(
    context: Context, job: Job, job_request: JobRequest, work: Callable[[], JobResult]
) -> JobResult:
    """Keep a job's claims alive while `work` runs, then record its end."""
    refusal = None
    with jobs.renewing(context, job):
        try:
            report = work()
        except TenureError as error:
            report = JobResult.of_error(error, job.id)
            refusal = AuditOrigin.of(job).refusal(
                context.clock.now(), job_request.operation, job_request.labels, error
            )
    try:
        with context.ledger.write() as db:
            context.remember_cluster(db)
            if refusal and report.status == "refused":
                context.rates(db).record_refusal(AuditOrigin.of(job), refusal)
            elif refusal:
                db.audit.append(refusal)
            jobs.end(db, job, context.clock.now(), report)
    except LedgerError as error:
        return replace(report, status="failed", error=ErrorInfo.of(error))
    return report


class _Execution:
    def __init__(self, context: Context, job: Job, edit_keys: KeyEditor) -> None:
        self._context = context
        self._edit_keys = edit_keys
        self._job = job
        self._claims = Claims(context, job)

    def run(self, job_request: JobRequest, confirmed: Confirmed | None = None) -> JobResult:
        context, settled = self._context, list[str]()
        admit = partial(self._admit, job_request, confirmed)
        plan, rows = retry_when_idle(context, admit, self.run, settled)
        outcomes = self._carry_out(plan, rows)
        undelivered = deliver_notices(context, self._job) if job_request.operation == "reap" else []
        result = JobResult.of(plan, outcomes, context.clock.now(), self._job.id, undelivered)
        return result.after_settling(settled)

    def _admit(self, job_request: JobRequest, confirmed: Confirmed | None) -> tuple[Plan, list[Vm]]:
        context = self._context
        cluster = ClusterCache(context)
        for _ in range(_PLANNING_ROUNDS):
            cluster.frozen = False
            with context.ledger.read() as db:
                plan_job(context, cluster, db, job_request)
            if context.cancelled():
                raise CancelledError
            cluster.frozen = True
            with suppress(StaleCacheError), self._claims.admitting() as db:
                plan = plan_job(context, cluster, db, job_request)
                if confirmed is not None:
                    check_within(confirmed, plan, job_request)
                if plan.touches_cluster and self._job.isolation == jobs.LEDGER_ONLY:
                    # Every change to the cluster goes through a playbook.
                    raise FailedError("busy", "The cluster changed while planning.", "Try again.")
                jobs.store_facts(context, db, plan)
                if job_request.operation == "reconcile" and not job_request.vms:
                    jobs.end_silent(db, context.clock.now())
                return plan, [self._reserve(db, vm, job_request) for vm in plan.vms]
        raise FailedError("busy", "Other jobs keep changing these VMs.", "Try again.")

    def _reserve(self, db: LedgerSession, plan: VmPlan, job_request: JobRequest) -> Vm:
        """Claim the VM for its steps. A plan without any is carried out here and now."""
        if not plan.changes_something and plan.error is None:
            return plan.after
        # A killed job may have left the VM in a storage's queue.
        row = plan.reserved.out_of_queues()
        is_anothers = plan.overrules and plan.before and plan.before.pending
        if plan.action is not Action.SETTLE and not is_anothers:
            row = row.with_pending(asked_by=self._job.caller.user, chosen_by=job_request.chosen_by)
        row = db.vms.save(row) if row != plan.before else row
        if plan.action is Action.SETTLE:
            db.jobs.claim(self._job.id, row.id)  # The job that left the change has reserved it.
        elif plan.pending:
            self._claims.take(db, row, plan.before, error=plan.error)
        else:
            if plan.before:
                db.jobs.release(row.id)  # This fences the holder of a lapsed claim.
                db.intents.clear(row.id)
            self._claims.record(
                db, plan.action, row, plan.before, error=plan.error, changes=plan.changes
            )
        if plan.before and plan.before.expires != row.expires:
            db.notices.replace(row.id, None)
        if plan.notice and not plan.pending:
            queue_notice(self._context, db, row, plan.notice)
        return row

    def _carry_out(self, plan: Plan, rows: list[Vm]) -> list[VmResult]:
        context = self._context
        queues = StorageQueues(context.site.proxmox.full_clones)

        def work(vm: VmPlan, row: Vm) -> VmResult:
            if vm.pending is None:
                return VmResult.expected(vm)
            return VmTask(context, self._job, vm, row, queues, self._edit_keys).run()

        with ThreadPoolExecutor(_MOST_VMS_AT_ONCE) as pool:
            return list(pool.map(work, plan.vms, rows))
