"""A provisioning job: claim the VMs, log in to each, run its steps in order, record the results."""

from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from tenure.errors import FailedError, TenureError
from tenure.ledger.database import LedgerError
from tenure.ledger.entries import AuditOrigin
from tenure.ledger.jobs import CLAIM_SECONDS, FencedError, Job
from tenure.lifecycle.context import CancelledError, Context
from tenure.lifecycle.execution.claims import Claims
from tenure.lifecycle.execution.executor import run_job
from tenure.lifecycle.execution.waiting import retry_when_idle
from tenure.lifecycle.result import JobResult, VmInfo, VmResult
from tenure.model.actions import Action
from tenure.model.job_request import JobRequest
from tenure.model.site import ProvisionStep
from tenure.provision.after_create import command_for
from tenure.provision.login import Login, log_in
from tenure.provision.planning import Target, check_extra_vars, find_targets
from tenure.provision.run_role import run_step
from tenure.provision.waiting import MOST_AT_ONCE


def provision(
    context: Context,
    job: Job,
    job_request: JobRequest,
    extra_vars: Iterable[str],
) -> JobResult:
    """Carry out a running job's request, and record how the job ended."""

    def work() -> JobResult:
        check_extra_vars(extra_vars)
        return _Provisioning(context, job, job_request).run()

    return run_job(context, job, job_request, work)


@dataclass
class _Work:
    target: Target
    login: Login | None = None
    outcomes: dict[str, str] = field(default_factory=dict)
    error: TenureError | None = None

    @property
    def steps_left(self) -> tuple[str, ...]:
        return self.target.steps[len(self.outcomes) :]


class _Provisioning:
    def __init__(self, context: Context, job: Job, job_request: JobRequest) -> None:
        self._context = context
        self._job = job
        self._request = job_request
        self._origin = AuditOrigin.of(job)
        self._claims = Claims(context, job)
        self._held: set[str] = set()
        self._claims_seen = context.clock.monotonic()

    def run(self) -> JobResult:
        # A change that was left unfinished is not this job's to settle, so its VM stays busy.
        works = retry_when_idle(self._context, self._claim, lambda _: JobResult())
        # Outside the runner's folder, so that no key can become an artifact.
        with TemporaryDirectory(prefix="tenure-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
                list(pool.map(lambda work: self._log_in(work, folder), works))
            while due := self._conclude_and_group(works):
                for step, group in due.items():
                    self._take(step, group, folder)
        vms = [self._entry(work) for work in works]
        error = next((vm.error for vm in vms if vm.error), None)
        changed = any(set(work.outcomes.values()) - {"ok"} for work in works)
        return JobResult(self._job.id, "failed" if error else "ok", changed, error, vms)

    def _claim(self) -> list[_Work]:
        with self._claims.admitting() as db:
            targets = find_targets(self._context, db, self._request)
            for target in targets:
                self._claims.take(db, target.vm, target.vm, steps=target.steps)
        self._held = {target.vm.id for target in targets}
        return [_Work(target) for target in targets]

    def _log_in(self, work: _Work, folder: Path) -> None:
        seconds = self._request.ssh_timeout
        try:
            work.login = log_in(self._context, self._origin, work.target.vm, folder, seconds)
        except TenureError as error:
            work.error = error

    def _conclude_and_group(self, works: list[_Work]) -> dict[str, list[_Work]]:
        """Let go of the VMs that are finished, and return the others by their next step."""
        due = defaultdict(list)
        for work in works:
            if work.steps_left and not work.error:
                due[work.steps_left[0]].append(work)
            elif work.target.vm.id in self._held:
                self._conclude(work)
        return due

    def _take(self, name: str, works: list[_Work], folder: Path) -> None:
        context = self._context
        self._require_claims()
        if context.cancelled():
            for work in works:
                work.error = CancelledError()
            return
        logins = [work.login for work in works if work.login]
        results = run_step(context, name, self._step(name), logins, folder, self._must_give_up)
        for work in works:
            vm, result = work.target.vm, results[work.target.vm.id]
            if result.outcome == "failed":
                work.error = FailedError(
                    "step_failed",
                    f"The step {name} failed {result.cause}.",
                    "The VM keeps running. "
                    f"To retry, run `{command_for(vm.name, work.steps_left)}`.",
                )
            work.outcomes[name] = result.outcome

    def _step(self, name: str) -> ProvisionStep:
        file = self._context.file
        assert file.site.provision
        step = file.site.provision.steps[name]
        mounted = (self._job.handover or {}).get("roles", {}).get(name)
        return step.model_copy(update={"role": str(mounted or file.role_folder(step) or step.role)})

    def _require_claims(self) -> None:
        with self._context.ledger.read() as db:
            for vm_id in self._held:
                db.jobs.require_claim(self._job.id, vm_id)
        self._claims_seen = self._context.clock.monotonic()

    def _must_give_up(self) -> bool:
        if self._context.clock.monotonic() - self._claims_seen > CLAIM_SECONDS / 5:
            try:
                self._require_claims()
            except (FencedError, LedgerError):
                return True
        return self._context.cancelled()

    def _conclude(self, work: _Work) -> None:
        vm, error = work.target.vm, work.error
        with self._context.ledger.write() as db:
            self._claims.release(db, Action.PROVISION, vm, vm, error=error, steps=work.outcomes)
        self._held.remove(vm.id)
        self._claims.report_end(vm, error)

    def _entry(self, work: _Work) -> VmInfo:
        power = "running" if work.login else "unknown"
        outcome = VmResult(work.target.vm, Action.PROVISION, power, error=work.error)
        steps = work.outcomes | dict.fromkeys(work.steps_left, "skipped")
        return outcome.info(self._context.clock.now()).replace(steps=steps)
