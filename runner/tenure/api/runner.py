"""How a job that writes to the cluster is run: by the launcher, or in this process."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

from tenure.api.deferred import work
from tenure.ledger.jobs import Job
from tenure.lifecycle.context import Context
from tenure.lifecycle.execution import jobs
from tenure.lifecycle.planning.plan import Confirmed
from tenure.lifecycle.result import JobResult
from tenure.model.job_request import JobRequest


class Runner(Protocol):
    """`launcher.launch.Launcher` is the other one. A runner serves one job at a time."""

    @property
    def is_costly(self) -> bool:
        """If so, a job is planned first, and gets here only if it writes to the cluster."""

    @property
    def interrupted(self) -> bool:
        """Whether the last job was told to stop."""

    def prepare(self, context: Context) -> None:
        """A job is very likely to follow, so slow preparations may begin."""

    def sweep(self, context: Context) -> list[str]:
        """Close the runs of runners that have died, and return their jobs."""

    def run(
        self,
        context: Context,
        request: JobRequest,
        confirmed: Confirmed | None,
        on_begin: Callable[[str], None],
        /,
    ) -> JobResult:
        """Record a job, tell `on_begin` its ID, and carry it out."""


@dataclass(frozen=True)
class InProcess:
    """For the worker, which is inside the playbook already, and for tests."""

    isolation: str = "none"
    extra_vars: Collection[str] = ()
    """The names of the playbook's extra vars. Provisioning refuses any that are not tenure's."""

    is_costly = False
    interrupted = False

    def prepare(self, context: Context) -> None:
        pass

    def sweep(self, context: Context) -> list[str]:
        return []

    def run(
        self,
        context: Context,
        request: JobRequest,
        confirmed: Confirmed | None,
        on_begin: Callable[[str], None],
    ) -> JobResult:
        draft = jobs.draft(context, request.operation, self.isolation)
        job = jobs.begin(context, draft, request.labels)
        on_begin(job.id)
        return self.execute(context, job, request, confirmed)

    def execute(
        self, context: Context, job: Job, request: JobRequest, confirmed: Confirmed | None
    ) -> JobResult:
        return work.execute(context, job, request, confirmed, self.extra_vars)
