"""How a job takes a VM and lets it go, each with its audit entry. Every kind of job uses this."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tenure.errors import TenureError
from tenure.ledger.entries import AuditOrigin
from tenure.ledger.jobs import FencedError, Job
from tenure.ledger.ledger import LedgerSession
from tenure.lifecycle.context import Context, Progress
from tenure.model.vm import Vm


class Claims:
    def __init__(self, context: Context, job: Job) -> None:
        self._context = context
        self._job = job

    @contextmanager
    def admitting(self) -> Iterator[LedgerSession]:
        """The transaction in which a job takes its VMs. It fails if the job was given up."""
        with self._context.ledger.write() as db:
            db.refuse_if_retired()
            if not db.jobs.renew(self._job.id):
                raise FencedError(self._job.id)
            yield db

    def take(self, db: LedgerSession, vm: Vm, before: Vm | None, **detail: Any) -> None:
        db.jobs.claim(self._job.id, vm.id)
        self.record(db, "reserve", vm, before, **detail)

    def release(
        self, db: LedgerSession, action: str, vm: Vm, before: Vm | None, **detail: Any
    ) -> None:
        """Record what became of the VM. It fails unless this job still holds it."""
        db.jobs.require_claim(self._job.id, vm.id)
        db.jobs.release(vm.id)
        self.record(db, action, vm, before, **detail)

    def record(
        self, db: LedgerSession, action: str, vm: Vm, before: Vm | None, **detail: Any
    ) -> None:
        origin, now = AuditOrigin.of(self._job), self._context.clock.now()
        db.audit.append(origin.entry(now, action, vm=vm, before=before, **detail))

    def report_end(self, vm: Vm, error: TenureError | None) -> None:
        if error:
            self._context.on_progress(Progress(vm.name, error.message, "failed"))
        else:
            self._context.on_progress(Progress(vm.name, "done", "done"))
