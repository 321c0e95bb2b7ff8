"""One VM's part of a job, from its claim to its audit entry."""

from dataclasses import replace

from tenure.errors import TenureError
from tenure.ledger.database import LedgerError
from tenure.ledger.entries import Origin
from tenure.ledger.jobs import FencedError, Job
from tenure.lifecycle import settling
from tenure.lifecycle.context import Context, Progress
from tenure.lifecycle.copying import CopyQueues
from tenure.lifecycle.driver import Driver, LockedError
from tenure.lifecycle.identity import LostError
from tenure.lifecycle.making import StuckError, make
from tenure.lifecycle.notices import queue_notice
from tenure.lifecycle.plan import SETTLE, VmPlan
from tenure.lifecycle.report import Outcome
from tenure.lifecycle.settling import Rest
from tenure.lifecycle.steps import Start
from tenure.model.vm import State, Vm
from tenure.proxmox.errors import NoAnswerError, UnreachableError


class Work:
    def __init__(
        self, context: Context, job: Job, plan: VmPlan, reserved: Vm, queues: CopyQueues
    ) -> None:
        self._context = context
        self._origin = Origin.of(job)
        self._plan = plan
        self._reserved = reserved
        self._queues = queues
        self._driver = Driver(context, job.id, reserved, [])

    def run(self) -> Outcome:
        try:
            outcome = self._settle() if self._plan.action == SETTLE else self._attempt()
        except (LedgerError, FencedError) as error:
            # What cannot be recorded is not done, not even an undo.
            outcome = self._outcome(Rest(self._driver.vm, error=error))
        if outcome.error:
            self._context.on_progress(Progress(outcome.vm.name, outcome.error.message, "failed"))
        else:
            self._context.on_progress(Progress(outcome.vm.name, "done", "done"))
        return outcome

    def _attempt(self) -> Outcome:
        try:
            rest = self._take_steps()
        except (LedgerError, FencedError):
            raise
        except TenureError as error:
            return self._recover(error)
        if self._plan.notice == "stop":
            rest = replace(rest, vm=rest.vm.but(reaped=self._context.clock.now()))
        return self._conclude(rest, succeeded=True)

    def _take_steps(self) -> Rest:
        driver, plan = self._driver, self._plan
        if plan.making:
            with self._queues.turn(driver, plan.making.copies_to):
                make(driver, plan.making, self._origin)
        try:
            for step in plan.steps:
                if plan.making and isinstance(step, Start) and driver.vm.pending:
                    driver.vm = driver.vm.but(pending=replace(driver.vm.pending, stage="ready"))
                driver.take(step)
            driver.vm = driver.vm.but(rekeys_at_boot=plan.after.rekeys_at_boot)
            return settling.at_rest(driver)
        except LostError:
            if plan.after.state is not State.DELETED:
                raise
            return settling.gone(driver.vm)

    def _recover(self, error: TenureError) -> Outcome:
        driver, before = self._driver, self._plan.before
        if isinstance(error, LostError) and before:
            return self._conclude(replace(settling.gone(driver.vm), error=error))
        # Proxmox stores keys one at a time, so even a refused write may have left some behind.
        if before and not driver.intents:
            now = driver.vm
            untouched = before.but(revision=now.revision, reaped=now.reaped, team=now.team)
            return self._conclude(Rest(untouched, error=error))
        settling.give_up(driver)
        driver.store()
        # A guest that was never made can be given up without a word from the cluster.
        needs_cluster = before is not None or driver.may_have_changed
        out_of_reach = needs_cluster and isinstance(error, NoAnswerError | UnreachableError)
        if out_of_reach or isinstance(error, StuckError):
            return self._leave_pending(error)
        driver.say("undoing" if before is None else "restoring")
        if isinstance(error, LockedError):
            driver.lock_patience = 0
        return self._settle(error)

    def _settle(self, cause: TenureError | None = None) -> Outcome:
        driver = self._driver
        if cause is None:
            with self._context.ledger.read() as books:
                intents = books.intents.of(driver.vm.id)
            driver = self._driver = Driver(self._context, driver.job, driver.vm, intents)
            driver.say("settling an unfinished job")
        try:
            rest = settling.settle(driver)
        except (LedgerError, FencedError):
            raise
        except TenureError as error:
            if cause:
                driver.warnings.append(f"It could not be undone: {error}")
            return self._leave_pending(cause or error, stuck=isinstance(error, StuckError))
        if cause and self._plan.before is None and rest.vm.state is State.DELETED:
            driver.warnings.append("The unfinished VM was undone: nothing of it is left.")
        return self._conclude(replace(rest, error=cause or rest.error))

    def _leave_pending(self, error: TenureError, *, stuck: bool = False) -> Outcome:
        """The row stays visible and counted until another job can settle it."""
        driver = self._driver
        if stuck or isinstance(error, StuckError):
            driver.vm = driver.vm.but(state=State.STUCK)
        else:
            driver.warnings.append("Its change is unfinished: `tenure reconcile` settles it.")
        rest = Rest(driver.vm, error=error)
        with driver.storing() as books:
            books.jobs.release(driver.vm.id)
            books.audit.append(self._entry(rest))
        return self._outcome(rest)

    def _conclude(self, rest: Rest, *, succeeded: bool = False) -> Outcome:
        driver = self._driver
        rest = replace(rest, vm=rest.vm.but(pending=None, held_ip=None))
        with driver.fenced() as books:
            books.vms.save(rest.vm.but(revision=driver.vm.revision))
            books.intents.clear(rest.vm.id)
            books.jobs.release(rest.vm.id)
            books.audit.append(self._entry(rest))
            was_reaped = self._reserved.pending and self._reserved.pending.action == "reap"
            if was_reaped and rest.vm.state is State.DELETED:
                queue_notice(self._context, books, rest.vm, "delete")
            elif succeeded and self._plan.notice:
                queue_notice(self._context, books, rest.vm, self._plan.notice)
        return self._outcome(rest)

    def _entry(self, rest: Rest) -> dict[str, object]:
        return self._origin.entry(
            self._context.clock.now(),
            self._plan.action,
            vm=rest.vm,
            before=self._plan.before,
            error=rest.error,
            changes=self._plan.changes,
            tasks=[intent.task for intent in self._driver.intents if intent.task],
            warnings=self._driver.warnings,
        )

    def _outcome(self, rest: Rest) -> Outcome:
        plan, driver = self._plan, self._driver
        undone = plan.before is None and rest.vm.state is State.DELETED
        changes = {} if rest.error else plan.changes
        # Its quota went to the team at admission, and may no longer fit where it came from.
        if rest.error and plan.before and rest.vm.team != plan.before.team:
            changes = {"team": (plan.before.team, rest.vm.team)}
            driver.warnings.append(f"Its team is now {rest.vm.team or 'none'} all the same.")
        return Outcome(
            rest.vm,
            plan.action,
            rest.power,
            changed=rest.error is None or bool(changes) or (driver.may_have_changed and not undone),
            changes=changes,
            restarts=plan.restarts and rest.error is None,
            warnings=(*plan.warnings, *driver.warnings),
            error=rest.error,
        )
