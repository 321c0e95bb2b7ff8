"""Runs one call of the action: names the caller, finds or records the job, and executes it."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tenure.api import Client, Consent, Filter, InProcess, JobResult, OpenSite, Progress
from tenure.awx.export import word_remedy
from tenure.awx.launch import identity, under_awx
from tenure.errors import InvalidError, RefusedError, TenureError
from tenure.launcher import channel
from tenure.launcher.container import claims_a_name, unproven
from tenure.model.action_arguments import InfoArguments, read_state_arguments
from tenure.model.actions import Action
from tenure.model.caller import Caller
from tenure.model.job_request import JobRequest
from tenure.model.sitefile import SiteFile, load_site
from tenure.model.textfile import read_text
from tenure.model.validation import validate
from tenure.model.variables import read_job_request, read_one_vm
from tenure.worker.caller import identify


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
    """A call of `tenure.pve.vm`."""
    return _reported(task, _change)


def read_vms(task: Task) -> JobResult:
    """A call of `tenure.pve.vm_info`."""
    return _reported(task, _read)


def _reported(task: Task, work: Callable[[Task, SiteFile], JobResult]) -> JobResult:
    try:
        result = work(task, load_site(environment=task.environment))
    except TenureError as error:
        result = JobResult.of_error(error)
    return result.reworded(word_remedy) if under_awx(task.environment) else result


def _change(task: Task, file: SiteFile) -> JobResult:
    job_id = task.environment.get(channel.JOB_VARIABLE, "").strip()
    if job_id and not (under_awx(task.environment) or identity(task.environment)):
        return _for_launcher(task, file, job_id)
    with _own_client(task, file, _operation(task), changes=not task.check_mode) as client:
        if "operation" not in task.arguments:
            return _bring_to_state(task, client)
        if task.arguments["operation"] == "list":
            return _listing(task, client)
        with _auditing_bad_input(task, client):
            request = read_job_request(task.arguments, task.variables, task.extra_vars)
            request = _as_allowed(request, client.caller)
        return _run(task, client, request)


def _read(task: Task, file: SiteFile) -> JobResult:
    with _own_client(task, file, "list", changes=False) as client:
        asked = validate(InfoArguments, task.arguments)
        if asked.name is None:
            return client.list_vms(asked.filter)
        try:
            return client.show_vm(asked.name)
        except RefusedError as refusal:
            if refusal.code != "no_such_vm":
                raise
            return JobResult()


@contextmanager
def _own_client(task: Task, file: SiteFile, action: str, *, changes: bool) -> Iterator[Client]:
    """For a playbook that no launcher started. It names the caller, or records that nobody can."""
    would_vanish = under_awx(task.environment) and not file.site.ledger
    if would_vanish and identity(task.environment) and not claims_a_name(task.environment):
        raise RefusedError(
            "sqlite_under_awx",
            "Under AWX, a SQLite ledger would be lost when the job ends.",
            "Give the credential the URL of a PostgreSQL ledger.",
        )
    with closing(OpenSite(file, create=changes and not would_vanish)) as site:
        try:
            caller = identify(file, task.environment, task.extra_vars)
        except RefusedError as refusal:
            Client(site, unproven(task.environment), InProcess()).record_error(action, refusal)
            raise
        isolation = {"shell": "none", "container": "container"}.get(caller.source, "awx")
        yield Client(site, caller, InProcess(isolation, task.extra_vars), on_progress=task.say)


@contextmanager
def _auditing_bad_input(task: Task, client: Client) -> Iterator[None]:
    try:
        yield
    except (InvalidError, RefusedError) as error:
        if not task.check_mode:
            client.record_error(_operation(task), error)
        raise


def _run(task: Task, client: Client, request: JobRequest) -> JobResult:
    if task.check_mode:
        return client.preview(request).result
    return client.run(request, Consent(yes=True))


def _bring_to_state(task: Task, client: Client) -> JobResult:
    with _auditing_bad_input(task, client):
        asked = read_state_arguments(task.arguments)
        request = asked.request and _as_allowed(asked.request, client.caller)
    if request is None:
        with client.checked(_operation(task), dry_run=task.check_mode):
            return JobResult(warnings=asked.warnings)
    result = _run(task, client, request)
    if asked.wait and not task.check_mode:
        result = _once_ssh_answers(client, result, request.ssh_timeout)
    warnings = [*asked.warnings, *_unused_leases(request, result), *result.warnings]
    return replace(result, warnings=warnings)


def _once_ssh_answers(client: Client, result: JobResult, seconds: int | None) -> JobResult:
    running = [vm for vm in result.vms if vm.power == "running"]
    waited = client.wait_for_ssh(replace(result, vms=running), seconds, lambda: False)
    by_name = {vm.name: vm for vm in waited.vms}
    return replace(waited, vms=[by_name.get(vm.name, vm) for vm in result.vms])


def _unused_leases(request: JobRequest, result: JobResult) -> list[str]:
    with_lease = {vm.label for vm in request.vms if vm.lease is not None}
    return [
        f"{vm.name} exists, and keeps its lease. Change that with `tenure renew {vm.name}`."
        for vm in result.vms
        if with_lease & {vm.name, str(vm.vmid)} and vm.action not in (Action.CREATE, Action.DELETE)
    ]


def _listing(task: Task, client: Client) -> JobResult:
    with _auditing_bad_input(task, client):
        request = read_one_vm(task.variables)
    with client.checked("list", dry_run=task.check_mode):
        return client.show_vm(request) if request else client.list_vms(Filter())


def _as_allowed(job_request: JobRequest, caller: Caller) -> JobRequest:
    if caller.holds_token:
        vms = tuple(vm.with_password_read(Path.cwd()) for vm in job_request.vms)
        return job_request.model_copy(update={"vms": vms})
    for vm in job_request.vms:
        # A password file could be the job's token. And a relaunch has the rights of one person,
        # but the answers of another.
        if vm.password_file or vm.owner not in (None, caller.user):
            field = "password_file" if vm.password_file else "owner"
            refusal = RefusedError(
                "not_under_awx", f"An AWX job cannot set {field}.", "Leave it out."
            )
            refusal.vms = job_request.labels
            raise refusal
    return job_request


def _for_launcher(task: Task, file: SiteFile, job_id: str) -> JobResult:
    def read_request() -> JobRequest:
        if "operation" not in task.arguments:
            message = "A job of the `tenure` command runs only the collection's own playbooks."
            raise RefusedError("wrong_job", message, f"Unset {channel.JOB_VARIABLE}.")
        request = read_job_request(task.arguments, task.variables)
        passwords = json.loads(read_text(file.path.with_name(channel.PASSWORDS_FILE)))
        return channel.with_passwords(request, passwords)

    to_launcher = channel.Channel(Path(task.environment.get(channel.FOLDER_VARIABLE, "/runner")))
    runner, caller = InProcess(extra_vars=task.extra_vars), unproven(task.environment)
    with closing(OpenSite(file, borrowed=True)) as site:
        client = Client(
            site,
            caller,
            runner,
            on_progress=to_launcher.write_progress,
            cancelled=to_launcher.cancelled,
        )
        return client.take_up_job(job_id, _operation(task), read_request, dry_run=task.check_mode)


def _operation(task: Task) -> str:
    return str(task.arguments.get("operation") or task.arguments.get("state") or "present")[:40]
