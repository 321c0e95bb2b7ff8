"""`Client`: all that one caller can do on one site.

A new query or admin method is a function in a module of this package that takes a `Context`, and
one `_method` line below. A new module is listed in `deferred.py`. A new operation needs
nothing here.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Concatenate, ParamSpec, TypeVar

from tenure.api import queries
from tenure.api.arguments import check_text
from tenure.api.deferred import (
    admin,
    audit,
    catalog,
    changes,
    console,
    figures,
    hosts,
    idle,
    job_progress,
    monitoring,
    overview,
    playbooks,
    showback,
    sign_in,
    ssh,
    usage,
)
from tenure.api.runner import Runner
from tenure.api.running_job import RunningJob
from tenure.clock import Clock
from tenure.errors import InvalidError, RefusedError
from tenure.ledger.connect import open_ledger
from tenure.ledger.ledger import Ledger
from tenure.lifecycle.context import Context, Progress
from tenure.lifecycle.result import JobResult
from tenure.lifecycle.shared_cluster import SharedCluster
from tenure.model.caller import Caller
from tenure.model.job_request import JobRequest
from tenure.model.operations import OPERATIONS
from tenure.model.sitefile import SiteFile
from tenure.model.sshkeys import local_public_keys
from tenure.policy.access import Permissions

P = ParamSpec("P")
R = TypeVar("R")


class OpenSite:
    """A site file and its ledger, which opens at first use. Many clients may share one."""

    def __init__(
        self,
        file: SiteFile,
        *,
        create: bool = True,
        borrowed: bool = False,
        clock: Clock | None = None,
        shares_reads: bool = False,
    ) -> None:
        """`create` and `borrowed` are those of `open_ledger`.

        With `shares_reads`, its clients use one connection to the cluster. They must run no job.
        """
        self.shared = SharedCluster() if shares_reads else None
        self.file = file
        self.clock = clock or Clock()
        self._open = partial(open_ledger, file, create=create, borrowed=borrowed)
        self._ledger: Ledger | None = None
        self._opening = threading.Lock()

    def ledger(self) -> Ledger:
        with self._opening:
            self._ledger = self._ledger or self._open()
            return self._ledger

    def close(self) -> None:
        if self._ledger:
            self._ledger.close()


def _method(
    action: str, function: Callable[Concatenate[Context, P], R], *, admin_to: str | None = None
) -> Callable[Concatenate["Client", P], R]:
    """`action` names a refusal in the audit. `admin_to` completes "Only an admin may ..."."""

    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> R:
        with client.checked(action, dry_run=bool(kwargs.get("dry_run"))):
            if admin_to:
                client._context.permissions.require_admin(admin_to)
            check_text(*args, *kwargs.values())
            return function(client._context, *args, **kwargs)

    return method


class Client:
    """Every method checks the caller first, and records a refusal in the audit."""

    def __init__(
        self,
        site: OpenSite,
        caller: Caller,
        runner: Runner,
        *,
        on_progress: Callable[[Progress], None] = lambda _: None,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> None:
        self.site = site
        self.caller = caller
        self._runner = runner
        self._on_progress = on_progress
        self._cancelled = cancelled
        self._thread = threading.local()

    list_vms = _method("list", queries.list_vms)
    show_vm = _method("show", queries.show_vm)
    find_vm = _method("show", queries.find_vm)
    choose_vms = _method("list", queries.choose_vms)
    vm_names = _method("list", queries.vm_names)
    expiring_vms = _method("list", queries.expiring_vms)
    is_gone = _method("show", queries.is_gone)
    list_snapshots = _method("snapshot_list", queries.list_snapshots)
    usage_history = _method("show", usage.usage_history)
    quotas = _method("quota", queries.quotas)
    catalog = _method("catalog", catalog.catalog)
    report = _method("report", figures.gather)
    month_usage = _method("report", showback.month_usage)
    recent_days = _method("report", showback.recent_days)
    idle_vms = _method("report", idle.idle_vms)
    hosts = _method("hosts", hosts.hosts)
    site_status = _method("metrics", monitoring.site_status, admin_to="read the metrics")

    profile = _method("show", overview.profile)
    glance = _method("show", overview.glance)
    overview = _method("list", overview.overview)

    job_progress = _method("jobs", job_progress.job_progress)
    list_jobs = _method("jobs", audit.list_jobs)
    show_job = _method("jobs", audit.show_job)
    job_output = _method("jobs", audit.job_output)
    audit_entries = _method("audit", audit.entries)
    audit_head = _method("audit", audit.head)
    verify_audit = _method("audit", audit.verify_trail)

    open_console = _method("console", console.open_console)
    ssh_endpoint = _method("ssh", ssh.endpoint)
    ssh_config = _method("ssh-config", ssh.config)
    wait_for_ssh = _method("create", ssh.wait)
    inventory = _method("inventory", playbooks.inventory)
    play = _method("play", playbooks.play)

    make_login_link = _method("login-link", sign_in.make_link)
    log_out = _method("logout", sign_in.log_out)

    unowned_vmids = _method("adopt", admin.unowned_vmids, admin_to="adopt a guest")
    prune_artifacts = _method("prune", admin.prune_artifacts, admin_to="prune artifacts")
    back_up_ledger = _method("backup", admin.back_up_ledger, admin_to="back up the ledger")
    move_ledger = _method("move", admin.move_ledger, admin_to="move the ledger")
    rebind_ledger = _method("rebind", admin.rebind_ledger, admin_to="rebind the ledger")

    @property
    def is_admin(self) -> bool:
        """Whether the caller has an admin's rights through this front."""
        return self._context.permissions.is_admin

    def init_ledger(self, confirm: Callable[[str], None], *, dry_run: bool = False) -> bool:
        self._require_admin_without_ledger("init", "start a new ledger")
        now = self.site.clock.now()
        return admin.init_ledger(self.site.file, self.caller, now, confirm, dry_run=dry_run)

    def upgrade_ledger(self, *, dry_run: bool = False) -> str:
        """Return the new format."""
        self._require_admin_without_ledger("upgrade", "upgrade the ledger")
        return admin.upgrade_ledger(self.site.file, dry_run=dry_run)

    def check_operation(self, operation: str) -> None:
        """Refuse now, before a front reads the input of an operation that is closed anyway."""
        with self.checked(operation):
            self._context.permissions.check_operation(OPERATIONS[operation], names_vms=False)

    def preview(self, request: JobRequest) -> "changes.Preview":
        """Apply the policy, and change nothing."""
        with self.checked(request.operation, dry_run=True):
            return changes.preview(self._context, request)

    def run(self, request: JobRequest, consent: "changes.Consent") -> JobResult:
        """Plan, have the plan confirmed where it needs that, and carry it out."""
        with self.checked(request.operation, vms=request.labels):
            admitted = changes.admit(self._context, self._runner, request, consent)
            return changes.carry_out(self._context, self._runner, admitted)

    def start(self, request: JobRequest, consent: "changes.Consent") -> RunningJob:
        """Like `run`, but return once the plan is accepted. The job goes on in a thread."""
        with self.checked(request.operation, vms=request.labels):
            admitted = changes.admit(self._context, self._runner, request, consent)

        def work(job: RunningJob) -> JobResult:
            context = replace(self._context, on_progress=job.tell, cancelled=job.is_cancelled)
            with self.checked(request.operation, vms=request.labels):
                return changes.carry_out(context, self._runner, admitted, job.begun)

        return RunningJob(work)

    def take_up_job(
        self, job_id: str, action: str, read_request: Callable[[], JobRequest], *, dry_run: bool
    ) -> JobResult:
        """For a launcher's worker: run a queued job, once, for the caller that it records."""
        with self.checked(action):
            job = changes.take_up(self._context, job_id, dry_run=dry_run)
        return changes.run_queued(self._context, self._runner, job, read_request)

    @contextmanager
    def checked(
        self, action: str, *, dry_run: bool = False, vms: list[str] | None = None
    ) -> Iterator[None]:
        """Check the caller, and record a refusal that leaves the block.

        A front may put a whole command in one block. The refusal is then recorded once, under that
        command's name. A dry run's is not recorded, except behind the gate, where all are.
        """
        context, is_inner = self._context, getattr(self._thread, "in_block", False)
        self._thread.in_block = True
        try:
            context.permissions.check_caller(action)
            yield
        except RefusedError as refusal:
            refusal.vms = refusal.vms or vms or ()
            if not is_inner and (self.caller.source == "gate" or not dry_run):
                context.audit_refusal(action, refusal)
            raise
        finally:
            self._thread.in_block = is_inner

    def record_error(self, action: str, error: InvalidError | RefusedError) -> None:
        """Audit a request that a front has turned away itself. It is the caller's own entry."""
        self._context.audit_refusal(action, error)

    def _require_admin_without_ledger(self, action: str, to: str) -> None:
        """A refusal is not recorded, since the ledger cannot be opened."""
        permissions = Permissions(self.site.file.site, self.caller)
        permissions.check_caller(action)
        permissions.require_admin(to)

    @cached_property
    def _context(self) -> Context:
        site, caller = self.site, self.caller
        keys = local_public_keys() if caller.source == "shell" else ()
        return Context(
            site.file,
            site.ledger(),
            caller,
            site.clock,
            keys,
            self._on_progress,
            self._cancelled,
            shared=site.shared,
        )
