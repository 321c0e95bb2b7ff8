"""One VM's part of a job, from its claim to its audit entry."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tenure.errors import TenureError
from tenure.ledger.database import LedgerError
from tenure.ledger.entries import AuditOrigin
from tenure.ledger.jobs import FencedError, Job
from tenure.ledger.ledger import LedgerSession
from tenure.ledger.stored import StepName
from tenure.lifecycle.context import Context
from tenure.lifecycle.execution import recovery
from tenure.lifecycle.execution.claims import Claims
from tenure.lifecycle.execution.create_guest import StuckError, create_guest
from tenure.lifecycle.execution.destruction import KeptError
from tenure.lifecycle.execution.overrule import stop_and_settle
from tenure.lifecycle.execution.recovery import FinalState
from tenure.lifecycle.execution.step_runner import LockedError, StepRunner
from tenure.lifecycle.execution.storage_queue import StorageQueues
from tenure.lifecycle.guest_match import LostError
from tenure.lifecycle.notices import queue_notice
from tenure.lifecycle.planning.plan import VmPlan
from tenure.lifecycle.result import VmResult
from tenure.lifecycle.steps import EditAuthorizedKeys, Start
from tenure.model.actions import Action
from tenure.model.vm import State, Vm
from tenure.policy import lease
from tenure.proxmox.errors import NoAnswerError, UnreachableError

KeyEditor = Callable[[StepRunner, AuditOrigin, EditAuthorizedKeys], None]
"""SSH belongs to a higher layer, which hands this in."""


class VmTask:
    def __init__(
        self,
        context: Context,
        job: Job,
        plan: VmPlan,
        reserved: Vm,
        queues: StorageQueues,
        edit_keys: KeyEditor,
    ) -> None:
        self._context = context
        self._origin = AuditOrigin.of(job)
        self._claims = Claims(context, job)
        self._plan = plan
        self._edit_keys = edit_keys
        self._reserved = reserved
        self._runner = StepRunner(context, job.id, reserved, queues)

    def run(self) -> VmResult:
        try:
            takes_over = self._plan.action is Action.SETTLE or self._plan.overrules
            outcome = self._settle() if takes_over else self._attempt()
        except (LedgerError, FencedError) as error:
            # What cannot be recorded is not done, not even an undo.
            outcome = self._outcome(FinalState(self._runner.vm, error=error))
        self._claims.report_end(outcome.vm, outcome.error)
        return outcome

    def _attempt(self) -> VmResult:
        try:
            final = self._take_steps()
        except (LedgerError, FencedError):
            raise
        except TenureError as error:
            return self._recover(error)
        if self._plan.notice == "stop":
            stopped = lease.stopped(self._context.site, final.vm, self._context.clock.now())
            final = replace(final, vm=stopped)
        final = replace(final, vm=final.vm.replace(**self._plan.on_success))
        return self._conclude(final, succeeded=True)

    def _take_steps(self) -> FinalState:
        runner, plan = self._runner, self._plan
        if plan.create_call:
            with runner.queues.to_clone(runner, plan.create_call.copies_to):
                create_guest(runner, plan.create_call, self._origin)
        try:
            for step in plan.steps:
                if plan.create_call and isinstance(step, Start):
                    runner.vm = runner.vm.with_pending(stage="ready")
                if isinstance(step, EditAuthorizedKeys):
                    self._edit_keys(runner, self._origin, step)
                else:
                    runner.take(step)
            runner.vm = runner.vm.replace(rekeys_at_boot=plan.after.rekeys_at_boot)
            return recovery.final_state(runner)
        except LostError:
            if plan.after.state is not State.DELETED:
                raise
            return recovery.gone(runner.vm)

    def _recover(self, error: TenureError) -> VmResult:
        runner, before = self._runner, self._plan.before
        if isinstance(error, LostError) and before:
            return self._conclude(replace(recovery.gone(runner.vm), error=error))
        if isinstance(error, KeptError):
            return self._settle(error)
        # Proxmox stores keys one at a time, so even a refused write may have left some behind.
        if before and not runner.intents and self._plan.row_while_pending is None:
            now = runner.vm
            # A new team was taken at admission, and its lease with it.
            kept = ("revision", "reaped", "team", "expires", "warned", "delete_after")
            untouched = before.replace(**{name: getattr(now, name) for name in kept})
            return self._conclude(FinalState(untouched, error=error))
        recovery.give_up(runner)
        runner.store()
        # A guest that was never made can be given up without a word from the cluster.
        needs_cluster = before is not None or self._may_have_changed()
        out_of_reach = needs_cluster and isinstance(error, NoAnswerError | UnreachableError)
        if out_of_reach or isinstance(error, StuckError):
            return self._leave_pending(error)
        runner.say("undoing" if before is None else "restoring")
        if isinstance(error, LockedError):
            runner.lock_patience = 0
        return self._settle(error)

    def _settle(self, cause: TenureError | None = None) -> VmResult:
        runner = self._runner
        if cause is None:
            with self._context.ledger.read() as db:
                intents = db.intents.of(runner.vm.id)
            runner = self._runner = StepRunner(
                self._context, runner.job, runner.vm, runner.queues, intents
            )
            # Progress is hashed into the audit, and tests/frozen holds the hash of these words.
            runner.say("settling an unfinished job")
        try:
            if isinstance(cause, KeptError):
                final = recovery.keep_guest(runner, cause)
            elif self._plan.overrules:
                final = stop_and_settle(runner)
            else:
                final = recovery.settle(runner, keep=self._plan.keeps_guest)
        except (LedgerError, FencedError):
            raise
        except TenureError as error:
            if cause:
                runner.warnings.append(f"It could not be undone: {error}")
            return self._leave_pending(cause or error, stuck=isinstance(error, StuckError))
        if self._reserved.state is State.CREATING and final.vm.state is State.DELETED:
            left = "" if runner.warnings else ": nothing of it is left"
            runner.warnings.append(f"The unfinished VM was removed{left}.")
        return self._conclude(replace(final, error=cause or final.error))

    def _leave_pending(self, error: TenureError, *, stuck: bool = False) -> VmResult:
        """The row stays visible and counted until another job can settle it."""
        runner = self._runner
        if stuck or isinstance(error, StuckError):
            runner.vm = runner.vm.replace(state=State.STUCK)
        else:
            runner.warnings.append(
                "Its change is unfinished: `tenure reconcile` can finish or undo it."
            )
        final = FinalState(runner.vm, error=error)
        with runner.storing() as db:
            self._release(db, final)
        return self._outcome(final)

    def _conclude(self, final: FinalState, *, succeeded: bool = False) -> VmResult:
        runner = self._runner
        final = replace(final, vm=final.vm.replace(pending=None, held_ip=None))
        with runner.fenced() as db:
            db.vms.save(final.vm.replace(revision=runner.vm.revision))
            db.intents.clear(final.vm.id)
            self._release(db, final)
            was_reaped = self._reserved.pending and self._reserved.pending.action is Action.REAP
            if was_reaped and final.vm.state is State.DELETED and not final.vm.trashed:
                queue_notice(self._context, db, final.vm, "delete")
            elif succeeded and self._plan.notice:
                queue_notice(self._context, db, final.vm, self._plan.notice)
        return self._outcome(final)

    def _release(self, db: LedgerSession, final: FinalState) -> None:
        self._claims.release(
            db,
            self._plan.action,
            final.vm,
            self._plan.before,
            error=final.error,
            changes=self._plan.changes,
            tasks=[intent.task for intent in self._runner.intents if intent.task],
            warnings=self._runner.warnings,
            destroyed=self._permit(),
            volumes_left=self._runner.volumes_left,
        )

    def _permit(self) -> dict[str, Any] | None:
        """Why a destroy was permitted, unless Proxmox then refused it."""
        runner = self._runner
        return runner.pending.permit if self._may_have_changed() else None

    def _may_have_changed(self, config_changed: bool | None = None) -> bool:
        config = () if config_changed is None else (StepName.CONFIGURE, StepName.PUT_BACK)
        intents = (intent for intent in self._runner.intents if intent.name not in config)
        return bool(config_changed) or any(intent.outcome != "refused" for intent in intents)

    def _outcome(self, final: FinalState) -> VmResult:
        plan, runner = self._plan, self._runner
        undone = plan.before is None and final.vm.state is State.DELETED
        changes = {} if final.error else plan.changes
        # Its quota went to the team at admission, and may no longer fit where it came from.
        if final.error and plan.before and final.vm.team != plan.before.team:
            changes = {"team": (plan.before.team, final.vm.team)}
            runner.warnings.append(
                f"Although the change failed, its team is now {final.vm.team or 'none'}."
            )
        return VmResult(
            final.vm,
            plan.action,
            final.power,
            changed=final.error is None
            or bool(changes)
            or plan.row_while_pending not in (None, plan.before)
            or (self._may_have_changed(final.config_changed) and not undone),
            changes=changes,
            restarts=plan.restarts and final.error is None,
            warnings=(*plan.warnings, *runner.warnings),
            error=final.error,
        )
