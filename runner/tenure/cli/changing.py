"""The way of every command that changes something: plan, confirm, run, report."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from tenure.api import queries
from tenure.api.changes import prediction
from tenure.cli import output, render
from tenure.cli.building import isolation_ahead, isolation_for
from tenure.cli.options import Change, Filters
from tenure.cli.session import Session
from tenure.errors import EXIT_CODES, FailedError, InvalidError
from tenure.launcher.launch import Launcher
from tenure.lifecycle.execution.admission import preview
from tenure.lifecycle.planning.plan import Plan
from tenure.lifecycle.result import JobResult
from tenure.model.job_request import JobRequest
from tenure.model.request import naming
from tenure.model.validation import validate
from tenure.policy import lease

_ALWAYS_ASKS = ("delete", "destroy", "apply", "rollback")


def order_of(operation: str, vms: Sequence[Any], **options: Any) -> JobRequest:
    return validate(JobRequest, {"operation": operation, "vms": list(vms), **options})


def chosen(session: Session, names: list[str] | None, filters: Filters) -> list[dict[str, Any]]:
    """The VMs that a command line names, or that its filters choose."""
    narrowed = replace(filters, everyone=False) != Filters()
    if filters.everyone and not (names or narrowed):
        hint = "Add one such as --state running or --tag."
        raise InvalidError("usage", "--all chooses no VM: it widens another filter.", hint)
    if bool(names) == narrowed or (names and filters.everyone):
        hint = "Name them, or choose them with a filter such as --tag."
        raise InvalidError("usage", "Give either VMs or filters.", hint)
    if names:
        return [naming(name) for name in names]
    wanted = queries.Filter(**vars(filters))
    listed = queries.list_vms(session.context, wanted)
    if wanted.by_power and listed.warnings:
        message = f"It is not known which VMs are {wanted.state}. {listed.warnings[0]}"
        raise FailedError("unreachable", message, "Try again later, or name the VMs.")
    return [{"name": vm["name"], "vmid": vm["vmid"]} for vm in listed.vms]


def change_vms(
    session: Session, change: Change, operation: str, vms: Sequence[Any], **options: Any
) -> int:
    """Run an operation on these VMs, of which a filter may have found none."""
    report = carry_out(session, change, order_of(operation, vms, **options)) if vms else JobResult()
    return finish(session, change, report)


def carry_out(session: Session, change: Change, job_request: JobRequest) -> JobResult:
    context = session.context
    if change.dry_run:
        return JobResult.predicted(preview(context, job_request), context.clock.now())
    # A create nearly always needs the engine, and asks no question after which the answer is old.
    is_create = job_request.operation == "create"
    isolation = isolation_ahead(session) if is_create else partial(isolation_for, session)
    launcher = Launcher(context, isolation, verbosity=session.common.verbose)
    plan = launcher.plan(job_request)
    if not change.yes and _asks_first(job_request, plan):
        _confirm(session, job_request, plan)
    return launcher.run(job_request, plan)


def finish(session: Session, change: Change, report: JobResult, **more: Any) -> int:
    """Print a report, and return its exit code."""
    session.display.clear()
    common = session.common
    vms = [vm | {"console": queries.console_url(session.context, vm)} for vm in report.vms]
    if common.json:
        output.print_json(**report.as_json() | {"vms": vms} | more)
    elif change.dry_run:
        render.print_plan(vms, output.say)
    elif not common.quiet and (report.changed or report.error or not _from_cron(session)):
        render.print_outcomes(vms)
        if not vms and not report.error and not report.drift:
            output.say("Nothing to do.")
    for drift in () if common.json else report.drift:
        output.say(drift["message"])
    print_problems(report)
    return EXIT_CODES[report.status]


def print_problems(report: JobResult) -> None:
    for warning in report.warnings:
        output.note(f"warning: {warning}")
    for vm in report.vms:
        if error := vm["error"]:
            output.note(f"tenure: {vm['name']}: {error['message']} {error['hint']}")
        for warning in vm["warnings"]:
            output.note(f"warning: {vm['name']}: {warning}")
    if report.error and all(vm["error"] != report.error for vm in report.vms):
        output.note(f"tenure: {report.error['message']} {report.error['hint']}")


def remind_of_leases(session: Session) -> None:
    context = session.context
    if not sys.stderr.isatty() or session.common.quiet:
        return
    now: datetime = context.clock.now()
    with context.ledger.read() as db:
        mine = db.vms.of(context.permissions.user, context.permissions.teams)
    if soon := [vm.name for vm in mine if lease.expires_soon(context.site, vm, now)]:
        output.note(f"Expired or expiring soon. To keep: tenure renew {' '.join(soon)}")


def _from_cron(session: Session) -> bool:
    """Cron mails whatever is printed, so there its commands do not say that they did nothing."""
    return session.action in ("apply", "reap", "reconcile") and not sys.stdout.isatty()


def _asks_first(job_request: JobRequest, plan: Plan) -> bool:
    changing = [vm for vm in plan.vms if vm.changes_something]
    if job_request.operation in _ALWAYS_ASKS:
        return bool(changing)
    return any(vm.restarts for vm in changing)


def _confirm(session: Session, job_request: JobRequest, plan: Plan) -> None:
    if not session.interactive:
        what = "restart a VM" if job_request.operation == "configure" else job_request.operation
        raise InvalidError(
            "needs_confirmation",
            f"There is no terminal on which to ask whether to {what}.",
            "Add --yes, or see the plan with --dry-run.",
        )
    session.display.clear()
    expected = prediction(session.context, job_request, plan)
    render.print_plan(expected.vms, lambda line: output.say(line, sys.stderr))
    deletes = any(vm.action == "delete" for vm in plan.vms)
    if not session.agrees("Deleting cannot be undone. Go ahead?" if deletes else "Go ahead?"):
        raise FailedError("declined", "Nothing was changed.")
