"""Takes an order from a quick plan to its report. Only a cluster write starts a playbook."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, TypeVar

from tenure.ansible_text import messages
from tenure.errors import FailedError, RefusedError
from tenure.launcher import channel
from tenure.launcher.ansible import Invocation, Mount, run_playbook
from tenure.launcher.artifacts import job_output
from tenure.launcher.isolation import Isolation
from tenure.launcher.mounts import mount_roles, own_roles, site_mounts
from tenure.launcher.runfolder import RunFolder
from tenure.launcher.runs import counting_signals, recorded_run, sweep, watch_for_stall
from tenure.ledger.connect import engine_in_vm
from tenure.ledger.jobs import Job
from tenure.lifecycle.context import Context, Progress
from tenure.lifecycle.execution import jobs
from tenure.lifecycle.execution.admission import confirmation, preview
from tenure.lifecycle.execution.executor import execute
from tenure.lifecycle.execution.waiting import retry_when_idle
from tenure.lifecycle.planning.plan import Plan
from tenure.lifecycle.planning.planning import BusyError
from tenure.lifecycle.result import JobResult
from tenure.model.job_request import JobRequest
from tenure.model.variables import as_variables
from tenure.provision import planning as provisioning
from tenure.provision.after_create import provision_new

T = TypeVar("T")

log = logging.getLogger(__name__)

_SECRETS = "/run/tenure/secrets"
_STATE = "/run/tenure/state"
# These decide for themselves what is due, so there is no plan to hold them to.
_MAINTENANCE = ("reap", "reconcile")


class Launcher:
    def __init__(
        self, context: Context, isolation: Callable[[], Isolation], *, verbosity: int = 0
    ) -> None:
        """`isolation` is called only once a playbook is needed."""
        self._context = context
        self._isolation = isolation
        self._verbosity = verbosity
        self._interrupted = False

    def plan(self, job_request: JobRequest) -> Plan:
        """Plan here, so that a refusal is quick. The worker has the last word."""
        return self._admitted(job_request, preview)

    def provision(self, job_request: JobRequest) -> JobResult:
        self._admitted(job_request, provisioning.preview)
        return self._in_playbook(job_request, {}, [])

    def _admitted(self, job_request: JobRequest, rehearse: Callable[[Context, JobRequest], T]) -> T:
        context = self._context

        def attempt() -> T:
            try:
                return rehearse(context, job_request)
            except BusyError:
                sweep(context)
                raise

        try:
            if job_request.operation == "reconcile":
                context.permissions.check_caller(job_request.operation)
                context.permissions.require_maintainer("reconcile")
                for job in sweep(context):
                    log.warning("Job %s was interrupted. Its run is now closed and sealed.", job)
            return retry_when_idle(
                context, attempt, lambda left: self.run(left, preview(context, left))
            )
        except RefusedError as refusal:
            refusal.vms = refusal.vms or job_request.labels
            raise

    def run(self, job_request: JobRequest, plan: Plan) -> JobResult:
        context = self._context
        confirmed = None if job_request.operation in _MAINTENANCE else confirmation(plan)
        if plan.touches_cluster:
            names = [vm.after.name for vm in plan.vms if vm.pending]
            report = self._in_playbook(job_request, {"confirmed": confirmed}, names)
            return provision_new(context, job_request, report, self._provision_unless_interrupted)
        if job_request.operation in _MAINTENANCE and not jobs.has_maintenance(
            context, job_request, plan
        ):
            return jobs.note_idle_maintenance(context, plan)
        job = jobs.begin(
            context,
            jobs.draft(context, job_request.operation, jobs.LEDGER_ONLY),
            job_request.labels,
        )
        return execute(context, job, job_request, confirmed)

    def _provision_unless_interrupted(self, job_request: JobRequest) -> JobResult:
        if self._interrupted:
            raise FailedError("cancelled", "The job was interrupted before its steps.")
        return self.provision(job_request)

    def _in_playbook(
        self, job_request: JobRequest, handover: dict[str, Any], names: list[str]
    ) -> JobResult:
        context, isolation = self._context, self._isolation()
        for name in names:
            context.on_progress(Progress(name, "starting the job", "queued"))
        handover = handover | {"local_keys": context.local_keys}
        roles = own_roles(context.file, job_request)
        mounts: list[Mount] = []
        if isolation.engine:
            mounts, handover["roles"] = mount_roles(roles)
            mounts += site_mounts(context.file)
        else:
            handover["roles"] = {step: str(folder) for step, folder in roles.items()}
        recording = recorded_run(
            context,
            isolation,
            job_request.operation,
            job_request.labels,
            state="queued",
            handover=handover,
        )
        with counting_signals() as signals, recording as (job, folder):
            invocation = self._invocation(job_request, job, folder, isolation, mounts)
            line, warned = channel.Channel(folder.runner), False
            has_stalled = watch_for_stall(context, job)

            def relay() -> bool:
                nonlocal warned
                for progress in line.news():
                    context.on_progress(progress)
                if signals() and not warned:
                    warned = True
                    line.cancel()
                    log.warning(
                        "Interrupted: starting nothing new, and undoing unfinished creates. "
                        "Ctrl-C again leaves at once."
                    )
                return signals() > 1 or has_stalled()

            turns = context.ledger.database.turns
            lent: AbstractContextManager[None] = turns.lend() if turns else nullcontext()
            with lent:
                run_playbook(folder, isolation, invocation, relay)
            relay()
        self._interrupted = signals() > 0
        return self._report_of(job, left_at_once=signals() > 1)

    def _invocation(
        self,
        job_request: JobRequest,
        job: Job,
        folder: RunFolder,
        isolation: Isolation,
        added: list[Mount],
    ) -> Invocation:
        context, contained = self._context, isolation.engine is not None
        state = _STATE if contained else str(folder.state_dir)
        files = context.file.portable(state, engine_in_vm=engine_in_vm(context.file))
        folder.write(
            folder.secrets, files | {channel.PASSWORDS_FILE: channel.passwords_of(job_request)}
        )
        # In a container, runner names this file whether it exists or not.
        folder.write(folder.runner, {"inventory": "localhost ansible_connection=local\n"})
        mounts = [*added, Mount(folder.secrets, _SECRETS, label="Z")]
        options = [f"--network={context.site.runner.network}"]
        if ledger := context.ledger.file:
            # The ledger's folder alone, so that no job can write to past artifacts.
            mounts.append(Mount(ledger.parent, f"{_STATE}/ledger", writable=True, label="z"))
            options += isolation.engine.options_to_share(ledger) if isolation.engine else []
        environment = {
            "TENURE_CONFIG": f"{_SECRETS if contained else folder.secrets}/tenure.yml",
            "ANSIBLE_INVENTORY_ENABLED": "ini",
            channel.JOB_VARIABLE: job.id,
            channel.FOLDER_VARIABLE: "/runner" if contained else str(folder.runner),
        }
        return Invocation(
            f"tenure.pve.{job_request.operation}",
            as_variables(job_request),
            environment,
            tuple(mounts),
            tuple(options),
            {"verbosity": self._verbosity},
        )

    def _report_of(self, job: Job, *, left_at_once: bool) -> JobResult:
        """Results come from the ledger, since runner drops a large one from its events."""
        with self._context.ledger.read() as db:
            ended = db.jobs.get(job.id)
        report = JobResult(**ended.result) if ended and ended.result else jobs.interrupted(job)
        output = job_output(self._context.file.state_dir, job.id) or ""
        log.info("%s", output.rstrip())
        if report != jobs.interrupted(job) or left_at_once:
            return report
        error = FailedError(
            "interrupted",
            f"The playbook of job {job.id} broke off{_last_words(output)}.",
            f"See `tenure jobs {job.id}`, then run the command again or `tenure reconcile`.",
        )
        return replace(report, error=error.as_json())


def _last_words(output: str) -> str:
    engines = (
        line for line in output.splitlines() if line.lower().startswith(("error", "docker:"))
    )
    errors = [*messages(output, "ERROR"), *engines]
    return f": {errors[0].strip().rstrip('.')}" if errors else ""
