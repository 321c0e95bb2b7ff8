"""What a command does when another job has, or had, one of its VMs."""

from collections.abc import Callable
from typing import TypeVar

from tenure.errors import FailedError, RefusedError, TenureError
from tenure.lifecycle.context import CancelledError, Context, Progress
from tenure.lifecycle.planning.planning import BusyError
from tenure.lifecycle.result import JobResult
from tenure.model.job_request import JobRequest
from tenure.model.request import VmRequest
from tenure.model.vm import Vm

T = TypeVar("T")

CLAIM_WAIT_SECONDS = 30
_MOST_NOTES_IN_AN_ERROR = 5


def retry_when_idle(
    context: Context,
    attempt: Callable[[], T],
    settle: Callable[[JobRequest], JobResult],
    notes: list[str] | None = None,
) -> T:
    """Run `attempt`. If a VM is busy, wait for its claim to end or lapse, then settle it.

    What was settled on the way is added to `notes`, or to the error that follows.
    """
    notes = [] if notes is None else notes
    patience: float = CLAIM_WAIT_SECONDS
    settled: dict[str, JobResult] = {}
    while True:
        try:
            return attempt()
        except BusyError as busy:
            started, keep = context.clock.monotonic(), not busy.to_delete
            left = _wait_for_claims(context, busy, patience)
            patience -= context.clock.monotonic() - started
            for vm in left:
                if vm.id in settled:
                    error = settled[vm.id].error
                    cause = FailedError(**error.as_json()) if error else busy
                    raise after_settling(notes, cause) from None
        except TenureError as error:
            after_settling(notes, error)
            raise
        if left:
            requests = tuple(VmRequest.model_construct(name=vm.name, vmid=vm.vmid) for vm in left)
            job = JobRequest.model_construct(operation="reconcile", vms=requests, keep_vms=keep)
            try:
                result = settle(job)
            except RefusedError:
                # The caller may name it, as the receiver of an offer can, but not settle it.
                raise after_settling(notes, BusyError(left)) from None
            settled |= {vm.id: result for vm in left}
            notes += (
                " ".join((f"{vm.name} had an unfinished job, and is now {vm.state}.", *vm.warnings))
                for vm in result.vms
                if not vm.error
            )


def after_settling(notes: list[str], error: TenureError) -> TenureError:
    """Tell what was settled first. `refused` and `invalid` would promise that nothing was."""
    if notes:
        error.message = " ".join((*notes[:_MOST_NOTES_IN_AN_ERROR], error.message))
        error.status = "failed"
    return error


def _wait_for_claims(context: Context, busy: BusyError, patience: float) -> list[Vm]:
    """Return the VMs that were left unfinished."""
    told: set[str] = set()
    for _ in context.clock.polls(patience):
        if context.cancelled():
            raise CancelledError
        with context.ledger.snapshot() as db:
            claims = db.jobs.live_claims()
            rows = [db.vms.get(vm.id) for vm in busy.vms]
        if not (claimed := [vm for vm in rows if vm.id in claims]):
            return [vm for vm in rows if vm.pending]
        for vm in claimed:
            if vm.id not in told:
                told.add(vm.id)
                context.on_progress(Progress(vm.name, f"waiting for job {claims[vm.id]}"))
    raise busy
