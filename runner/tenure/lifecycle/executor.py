"""The one executor. It plans again, reserves, and has each VM taken through its steps."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace

from tenure.errors import FailedError, TenureError
from tenure.ledger.database import LedgerError
from tenure.ledger.entries import Origin
from tenure.ledger.jobs import CLAIM_SECONDS, FencedError, Job
from tenure.ledger.ledger import Books
from tenure.lifecycle import jobs
from tenure.lifecycle.admission import Confirmed, check_within, plan_order
from tenure.lifecycle.context import Context
from tenure.lifecycle.copying import CopyQueues
from tenure.lifecycle.driver import CancelledError
from tenure.lifecycle.notices import deliver_notices, queue_notice
from tenure.lifecycle.plan import SETTLE, Plan, VmPlan
from tenure.lifecycle.report import Outcome, Report
from tenure.lifecycle.view import ClusterView, StaleViewError
from tenure.lifecycle.waiting import once_idle
from tenure.lifecycle.work import Work
from tenure.model.order import Order
from tenure.model.vm import Vm

_MOST_VMS_AT_ONCE = 64
_PLANNING_ROUNDS = 20


def execute(context: Context, job: Job, order: Order, confirmed: Confirmed | None = None) -> Report:
    """Carry out a running job's order, and record how the job ended."""
    return conduct(context, job, order, lambda: _Execution(context, job).run(order, confirmed))


def conduct(context: Context, job: Job, order: Order, work: Callable[[], Report]) -> Report:
    """Keep a job's claims alive while `work` runs, then record its end."""
    refusal = None
    with renewing(context, job):
        try:
            report = work()
        except TenureError as error:
            report = Report.of_error(error, job.id)
            refusal = Origin.of(job).refusal(
                context.clock.now(), order.operation, order.labels, error
            )
    try:
        with context.ledger.write() as books:
            if refusal:
                books.audit.append(refusal)
            jobs.end(books, job, context.clock.now(), report)
    except LedgerError as error:
        return replace(report, status="failed", error=error.as_json())
    return report


@contextmanager
def renewing(context: Context, job: Job) -> Iterator[None]:
    stop = threading.Event()

    def renew() -> None:
        while not stop.wait(CLAIM_SECONDS / 5):
            # If this keeps failing, the claims lapse and the fence does the rest.
            with suppress(LedgerError), context.ledger.write() as books:
                books.jobs.renew(job.id)

    thread = threading.Thread(target=renew, name="renewal", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class _Execution:
    def __init__(self, context: Context, job: Job) -> None:
        self._context = context
        self._job = job
        self._origin = Origin.of(job)

    def run(self, order: Order, confirmed: Confirmed | None = None) -> Report:
        context = self._context
        plan, rows = once_idle(context, lambda: self._admit(order, confirmed), self.run)
        outcomes = self._carry_out(plan, rows)
        undelivered = deliver_notices(context, self._job) if order.operation == "reap" else []
        return Report.of(plan, outcomes, context.clock.now(), self._job.id, undelivered)

    def _admit(self, order: Order, confirmed: Confirmed | None) -> tuple[Plan, list[Vm]]:
        context = self._context
        view = ClusterView(context)
        for _ in range(_PLANNING_ROUNDS):
            view.frozen = False
            with context.ledger.read() as books:
                plan_order(context, view, books, order)
            if context.cancelled():
                raise CancelledError
            view.frozen = True
            with suppress(StaleViewError), context.ledger.write() as books:
                books.refuse_if_retired()
                if not books.jobs.renew(self._job.id):
                    raise FencedError(self._job.id)
                plan = plan_order(context, view, books, order)
                if confirmed is not None:
                    check_within(confirmed, plan, order)
                if plan.touches_cluster and self._job.isolation == jobs.LEDGER_ONLY:
                    # Every change to the cluster goes through a playbook.
                    raise FailedError("busy", "The cluster changed while planning.", "Try again.")
                for name, value in plan.facts.items():
                    books.facts.set(name, value)
                if order.operation == "reconcile" and not order.vms:
                    jobs.end_silent(books, context.clock.now())
                return plan, [self._reserve(books, vm) for vm in plan.vms]
        raise FailedError("busy", "Other jobs keep changing these VMs.", "Try again.")

    def _reserve(self, books: Books, plan: VmPlan) -> Vm:
        """Claim the VM for its steps. A plan without any is carried out here and now."""
        if not plan.changes_something and plan.error is None:
            return plan.after
        row = books.vms.save(plan.reserved) if plan.reserved != plan.before else plan.reserved
        if plan.pending:
            books.jobs.claim(self._job.id, row.id)
        elif plan.before:
            books.jobs.release(row.id)  # This fences the holder of a lapsed claim.
            books.intents.clear(row.id)
        if plan.action != SETTLE:
            action = "reserve" if plan.pending else plan.action
            changes = None if plan.pending else plan.changes
            entry = self._origin.entry(
                self._context.clock.now(),
                action,
                vm=row,
                before=plan.before,
                error=plan.error,
                changes=changes,
            )
            books.audit.append(entry)
        if plan.before and plan.before.expires != row.expires:
            books.notices.replace(row.id, None)
        if plan.notice and not plan.pending:
            queue_notice(self._context, books, row, plan.notice)
        return row

    def _carry_out(self, plan: Plan, rows: list[Vm]) -> list[Outcome]:
        context = self._context
        storages = {vm.making.copies_to for vm in plan.vms if vm.making and vm.making.copies_to}
        queues = CopyQueues(storages, context.site.proxmox.full_clones)

        def work(vm: VmPlan, row: Vm) -> Outcome:
            if vm.pending is None:
                return Outcome.expected(vm)
            return Work(context, self._job, vm, row, queues).run()

        if plan.touches_cluster:
            context.proxmox  # noqa: B018 - one client, made before the threads that share it
        with ThreadPoolExecutor(_MOST_VMS_AT_ONCE) as pool:
            return list(pool.map(work, plan.vms, rows))
