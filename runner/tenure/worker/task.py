"""Runs one call of the action: names the caller, finds or records the job, and executes it."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tenure.api import queries
from tenure.api.changes import carry_out, predict
from tenure.awx.launch import identity, under_awx
from tenure.errors import InvalidError, RefusedError, TenureError
from tenure.launcher import channel
from tenure.ledger.connect import open_ledger
from tenure.ledger.jobs import Job
from tenure.lifecycle.context import Context, Progress
from tenure.lifecycle.execution import jobs
from tenure.lifecycle.result import JobResult
from tenure.model.caller import Caller
from tenure.model.job_request import JobRequest
from tenure.model.sitefile import SiteFile, load_site
from tenure.model.sshkeys import local_public_keys
from tenure.model.textfile import read_text
from tenure.model.variables import read_job_request, read_one_vm
from tenure.sources import code_hash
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
        with _own_context(task, file) as context:
            return _on_its_own(task, context)
    except TenureError as error:
        return JobResult.of_error(error)


@contextmanager
def _own_context(task: Task, file: SiteFile) -> Iterator[Context]:
    """Name the caller of a playbook that no launcher started, or record that nobody can."""
    would_vanish = under_awx(task.environment) and not file.site.ledger
    if would_vanish and identity(task.environment):
        raise RefusedError(
            "sqlite_under_awx",
            "Under AWX a SQLite ledger would vanish with the job.",
            "Give the credential the URL of a PostgreSQL ledger.",
        )
    with closing(open_ledger(file, create=not (task.check_mode or would_vanish))) as ledger:
        context = Context(file, ledger, unproven(task.environment), on_progress=task.say)
        try:
            caller = identify(task.environment, task.extra_vars)
        except RefusedError as refusal:
            context.audit_refusal(_operation(task), refusal)
            raise
        keys = local_public_keys() if caller.source == "shell" else ()
        yield replace(context, caller=caller, local_keys=keys)


def _on_its_own(task: Task, context: Context) -> JobResult:
    try:
        if task.arguments.get("operation") == "list":
            return _listing(task, context)
        job_request = _own_order(task, context.caller)
    except (InvalidError, RefusedError) as error:
        if not task.check_mode:
            context.audit_refusal(_operation(task), error)
        raise
    if task.check_mode:
        return predict(context, job_request)
    isolation = "none" if context.caller.source == "shell" else "awx"
    job = jobs.begin(
        context, jobs.draft(context, job_request.operation, isolation), job_request.labels
    )
    return carry_out(context, job, job_request, task.extra_vars)


def _listing(task: Task, context: Context) -> JobResult:
    context.permissions.check_caller("list")
    if request := read_one_vm(task.variables):
        return queries.show_vm(context, request)
    return queries.list_vms(context, queries.Filter())


def _own_order(task: Task, caller: Caller) -> JobRequest:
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
    with closing(open_ledger(file, borrowed=True)) as ledger:
        context = Context(file, ledger, unproven(task.environment))
        job = _take_up(context, task, job_id)
        try:
            job_request = _order_of(job, task, file)
        except TenureError as error:
            with ledger.write() as db:
                jobs.end(db, job, context.clock.now(), JobResult.of_error(error, job.id))
            raise
        line = channel.Channel(Path(task.environment.get(channel.FOLDER_VARIABLE, "/runner")))
        handover = job.handover or {}
        context = replace(
            context,
            caller=job.caller,
            local_keys=tuple(handover.get("local_keys", ())),
            on_progress=line.tell,
            cancelled=line.cancelled,
        )
        return carry_out(context, job, job_request, task.extra_vars, handover.get("confirmed"))


def _take_up(context: Context, task: Task, job_id: str) -> Job:
    with context.ledger.write() as db:
        if not task.check_mode and db.jobs.take_up(job_id) and (job := db.jobs.get(job_id)):
            return job
    refusal = RefusedError(
        "job_used",
        f"{channel.JOB_VARIABLE} names no job that waits to be run.",
        "A job runs once: start another with the `tenure` command.",
    )
    context.audit_refusal(_operation(task), refusal)
    raise refusal


def _order_of(job: Job, task: Task, file: SiteFile) -> JobRequest:
    if job.code_hash != code_hash():
        raise InvalidError(
            "stale_image",
            "The image holds another version of tenure than the command that started it.",
            "Run `tenure ee build`.",
        )
    job_request = read_job_request(task.arguments, task.variables)
    if job_request.operation != job.operation:
        raise RefusedError(
            "wrong_job",
            f"Job {job.id} was recorded for {job.operation}, and not for {job_request.operation}.",
            "Start another with the `tenure` command.",
        )
    passwords = json.loads(read_text(file.path.with_name(channel.PASSWORDS_FILE)))
    return channel.with_passwords(job_request, passwords)


def _operation(task: Task) -> str:
    return str(task.arguments.get("operation") or task.arguments.get("state") or "present")[:40]
