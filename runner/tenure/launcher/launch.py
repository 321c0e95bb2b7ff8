"""Runs a job as a playbook, in the site's image."""

import logging
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from tenure.ansible_run import import_runner
from tenure.ansible_text import messages
from tenure.errors import FailedError, TenureError
from tenure.launcher import channel
from tenure.launcher.ansible import Invocation, Mount, run_playbook
from tenure.launcher.artifacts import job_output
from tenure.launcher.isolation import Isolation, find_isolation
from tenure.launcher.job_site import job_site
from tenure.launcher.mounts import mount_roles, own_roles, site_mounts
from tenure.launcher.runfolder import RunFolder
from tenure.launcher.runs import recorded_run, sweep, watch_for_stall
from tenure.ledger.jobs import Job
from tenure.lifecycle.context import Context
from tenure.lifecycle.execution import jobs
from tenure.lifecycle.planning.plan import Confirmed
from tenure.lifecycle.result import ErrorInfo, JobResult
from tenure.model.job_request import JobRequest
from tenure.model.sitefile import SiteFile
from tenure.model.variables import as_variables
from tenure.signals import counting_signals
from tenure.startup import STANDBY_VARIABLE

log = logging.getLogger(__name__)


class Launcher:
    """A `Runner` for `api.Client`."""

    is_costly = True

    def __init__(
        self,
        isolation: Callable[[SiteFile], Isolation] = lambda file: find_isolation(file.site.runner),
        *,
        verbosity: int = 0,
    ) -> None:
        """`isolation` is called only once a playbook is needed."""
        self._find_isolation = isolation
        self._verbosity = verbosity
        self._found_ahead: Callable[[], Isolation | None] = lambda: None
        self.interrupted = False

    def prepare(self, context: Context) -> None:
        """Ask the engine while the client plans. If that fails, `run` asks again."""
        found: list[Isolation] = []

        def look() -> None:
            with suppress(TenureError):
                found.append(find_isolation(context.site.runner))
            import_runner()

        def result() -> Isolation | None:
            looking.join()
            return next(iter(found), None)

        # A daemon, so that a refusal does not wait for an engine that hangs.
        looking = threading.Thread(target=look, daemon=True)
        looking.start()
        self._found_ahead = result

    def sweep(self, context: Context) -> list[str]:
        return sweep(context)

    def run(
        self,
        context: Context,
        job_request: JobRequest,
        confirmed: Confirmed | None,
        on_begin: Callable[[str], None],
        /,
    ) -> JobResult:
        isolation = self._found_ahead() or self._find_isolation(context.file)
        handover: dict[str, Any] = {"confirmed": confirmed, "local_keys": context.local_keys}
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
            on_begin(job.id)
            invocation = self._invocation(context, job_request, job, folder, isolation, mounts)
            to_worker, warned = channel.Channel(folder.runner), False
            has_stalled = watch_for_stall(context, job)

            def relay() -> bool:
                nonlocal warned
                for progress in to_worker.read_progress():
                    context.on_progress(progress)
                if (signals() or context.cancelled()) and not warned:
                    warned = True
                    to_worker.cancel()
                    log.warning(
                        "Interrupted: starting nothing new, and undoing unfinished creates. "
                        "Press Ctrl-C again to exit immediately."
                    )
                return signals() > 1 or has_stalled()

            turns = context.ledger.database.turns
            lent: AbstractContextManager[None] = turns.lend() if turns else nullcontext()
            with lent:
                run_playbook(folder, isolation, invocation, relay)
            relay()
        self.interrupted = signals() > 0 or context.cancelled()
        return self._result_of(context, job, left_at_once=signals() > 1)

    def _invocation(
        self,
        context: Context,
        job_request: JobRequest,
        job: Job,
        folder: RunFolder,
        isolation: Isolation,
        added: list[Mount],
    ) -> Invocation:
        contained = isolation.engine is not None
        site = job_site(context.file, context.ledger, isolation.engine, folder.secrets)
        folder.write(
            folder.secrets, site.files | {channel.PASSWORDS_FILE: channel.passwords_of(job_request)}
        )
        # In a container, runner names this file whether it exists or not.
        folder.write(folder.runner, {"inventory": "localhost ansible_connection=local\n"})
        environment = {
            "TENURE_CONFIG": site.config,
            "ANSIBLE_INVENTORY_ENABLED": "ini",
            channel.JOB_VARIABLE: job.id,
            channel.OPERATION_VARIABLE: job.operation,
            channel.FOLDER_VARIABLE: "/runner" if contained else str(folder.runner),
        }
        if contained:
            environment[STANDBY_VARIABLE] = "1"
        return Invocation(
            f"tenure.pve.{job_request.definition.playbook_name}",
            as_variables(job_request),
            environment,
            (*added, *site.mounts),
            tuple(site.container_options),
            {"verbosity": self._verbosity},
        )

    def _result_of(self, context: Context, job: Job, *, left_at_once: bool) -> JobResult:
        """Results come from the ledger, since runner drops a large one from its events."""
        with context.ledger.read() as db:
            ended = db.jobs.get(job.id)
        result = (
            JobResult.from_json(ended.result) if ended and ended.result else jobs.interrupted(job)
        )
        output = job_output(context.file.state_dir, job.id) or ""
        log.info("%s", output.rstrip())
        if result != jobs.interrupted(job) or left_at_once:
            return result
        error = FailedError(
            "interrupted",
            f"The playbook of job {job.id} ended unexpectedly{_first_error(output)}.",
            f"See `tenure jobs {job.id}`, then run the command again or `tenure reconcile`.",
        )
        return replace(result, error=ErrorInfo.of(error))


def _first_error(output: str) -> str:
    engines = (
        line for line in output.splitlines() if line.lower().startswith(("error", "docker:"))
    )
    errors = [*messages(output, "ERROR"), *engines]
    return f": {errors[0].strip().rstrip('.')}" if errors else ""
