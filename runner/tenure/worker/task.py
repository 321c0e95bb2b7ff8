"""Runs one call of the action: names the caller, finds or records the job, and executes it."""

import json
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tenure.api import Client, Consent, Filter, InProcess, JobResult, OpenSite, Progress
from tenure.awx.export import word_remedy
from tenure.awx.launch import identity, under_awx
from tenure.errors import InvalidError, RefusedError, TenureError
from tenure.launcher import channel
from tenure.model.caller import Caller
from tenure.model.job_request import JobRequest
from tenure.model.sitefile import SiteFile, load_site
from tenure.model.textfile import read_text
from tenure.model.variables import read_job_request, read_one_vm
from tenure.worker.caller import identify, unproven


@dataclass(frozen=True)
class Task:
    """One call of the action, as plain data."""

    arguments: Mapping[str, Any]
    variables: Mapping[str, Any]
    extra_vars: Mapping[str, Any]
    environment: Mapping[str, str]
    check_mode: bool
    say: Callable[[Progress], None]


def run_task(task: Task) -> JobResult:
    job_id = task.environment.get(channel.JOB_VARIABLE, "").strip()
    try:
        file = load_site(environment=task.environment)
        if job_id and not under_awx(task.environment):
            return _for_launcher(task, file, job_id)
        result = _on_its_own(task, file)
    except TenureError as error:
        result = JobResult.of_error(error)
    return result.reworded(word_remedy) if under_awx(task.environment) else result


def _on_its_own(task: Task, file: SiteFile) -> JobResult:
    """For a playbook that no launcher started."""
    would_vanish = under_awx(task.environment) and not file.site.ledger
    if would_vanish and identity(task.environment):
        raise RefusedError(
            "sqlite_under_awx",
            "Under AWX a SQLite ledger would vanish with the job.",
            "Give the credential the URL of a PostgreSQL ledger.",
        )
    with closing(OpenSite(file, create=not (task.check_mode or would_vanish))) as site:
        client = _client(task, site)
        try:
            if task.arguments.get("operation") == "list":
                return _listing(task, client)
            request = _own_request(task, client.caller)
        except (InvalidError, RefusedError) as error:
            # The client has recorded what it refused itself.
            is_recorded = isinstance(error, RefusedError) and _operation(task) == "list"
            if not task.check_mode and not is_recorded:
                client.record_error(_operation(task), error)
            raise
        if task.check_mode:
            return client.preview(request).result
        return client.run(request, Consent(yes=True))


def _client(task: Task, site: OpenSite) -> Client:
    """Name the caller, or record that nobody can."""
    try:
        caller = identify(task.environment, task.extra_vars)
    except RefusedError as refusal:
        stranger = Client(site, unproven(task.environment), InProcess())
        stranger.record_error(_operation(task), refusal)
        raise
    runner = InProcess("none" if caller.source == "shell" else "awx", task.extra_vars)
    return Client(site, caller, runner, on_progress=task.say)


def _listing(task: Task, client: Client) -> JobResult:
    with client.checked("list", dry_run=task.check_mode):
        if request := read_one_vm(task.variables):
            return client.show_vm(request)
        return client.list_vms(Filter())


def _own_request(task: Task, caller: Caller) -> JobRequest:
    job_request = read_job_request(task.arguments, task.variables, task.extra_vars)
    if caller.source == "shell":
        vms = tuple(vm.with_password_read(Path.cwd()) for vm in job_request.vms)
        return job_request.model_copy(update={"vms": vms})
    for vm in job_request.vms:
        # The job's files hold the token. And whoever relaunches a job sends another's answers.
        if vm.password_file or vm.owner not in (None, caller.user):
            field = "password_file" if vm.password_file else "owner"
            refusal = RefusedError(
                "not_under_awx", f"A job of AWX cannot set {field}.", "Leave it out."
            )
            refusal.vms = job_request.labels
            raise refusal
    return job_request


def _for_launcher(task: Task, file: SiteFile, job_id: str) -> JobResult:
    def read_request() -> JobRequest:
        request = read_job_request(task.arguments, task.variables)
        passwords = json.loads(read_text(file.path.with_name(channel.PASSWORDS_FILE)))
        return channel.with_passwords(request, passwords)

    line = channel.Channel(Path(task.environment.get(channel.FOLDER_VARIABLE, "/runner")))
    runner, caller = InProcess(extra_vars=task.extra_vars), unproven(task.environment)
    with closing(OpenSite(file, borrowed=True)) as site:
        client = Client(site, caller, runner, on_progress=line.tell, cancelled=line.cancelled)
        return client.take_up_job(job_id, _operation(task), read_request, dry_run=task.check_mode)


def _operation(task: Task) -> str:
    return str(task.arguments.get("operation") or task.arguments.get("state") or "present")[:40]
