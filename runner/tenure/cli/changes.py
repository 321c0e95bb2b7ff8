"""The terminal's side of a change: choose the VMs, ask, and print the result."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tenure.api import Consent, Filter, JobResult, Question
from tenure.cli import output, results
from tenure.cli.gate.allowed import word_remedy
from tenure.cli.options import Change, Common, Filters
from tenure.cli.session import Session, open_session
from tenure.errors import EXIT_CODES, FailedError, InvalidError
from tenure.model.job_request import JobRequest
from tenure.model.request import naming
from tenure.signals import counting_signals
from tenure.text import counted

request_of = JobRequest.of


def on_vms(
    operation: str,
    names: list[str] | None,
    filters: Filters,
    change: Change,
    common: Common,
    fields: dict[str, Any] | None = None,
    **options: Any,
) -> int:
    """A whole command: run an operation on the VMs that are named, or that the filters choose."""
    with open_session(common, operation, change) as session:
        vms = [vm | (fields or {}) for vm in _chosen(session, names, filters)]
        chosen_by = None if names else Filter(**filters.as_fields())
        if chosen_by and not vms:
            return print_result(session, change, JobResult(warnings=_missed(session, chosen_by)))
        return change_vms(session, change, operation, vms, filter=chosen_by, **options)


def change_vms(
    session: Session, change: Change, operation: str, vms: Sequence[Any], **options: Any
) -> int:
    """Run an operation on these VMs, of which a filter may have found none."""
    if not vms:
        return print_result(session, change, JobResult())
    return run(session, change, request_of(operation, vms, **options))


def run(session: Session, change: Change, request: JobRequest, *, wait: bool = False) -> int:
    """Run or preview a request, print the result, and return the exit code."""
    client, common = session.client, session.common
    if change.dry_run:
        return print_result(session, change, client.preview(request).result)
    ask = partial(_ask, session) if session.interactive else None
    result = client.run(request, Consent(yes=change.yes, ask=ask))
    if wait:
        with counting_signals() as signals:
            result = client.wait_for_ssh(result, request.ssh_timeout, lambda: signals() > 0)
    is_routine = request.definition.quiet_in_cron and not sys.stdout.isatty()
    only_steps = request.definition.planner is None
    silent = only_steps or (is_routine and not result.changed and not result.error)
    status = print_result(session, change, result, summary=not silent)
    if not common.json and not common.quiet:
        results.print_steps(result.vms, fold=common.folds)
    return status


def print_result(
    session: Session, change: Change, result: JobResult, *, summary: bool = True, **more: Any
) -> int:
    """Return the exit code. `more` is for --json."""
    session.display.clear()
    common = session.common
    if common.json:
        output.print_json(**result.reworded(word_remedy).as_json() | more)
    elif change.dry_run:
        results.print_plan(result.vms, fold=common.folds)
    elif summary and not common.quiet:
        results.print_outcomes(result.vms, fold=common.folds)
        if not result.vms and not result.error and not result.drift:
            output.say("Nothing to do.")
    for vm in () if common.json else result.vms:
        if vm.password:  # Even with --quiet, since it cannot be had again.
            output.say(f"{vm.name}: password (shown only this once): {vm.password}")
    if not common.json:
        results.print_drift(result, fold=common.folds)
    results.print_problems(result, common)
    return EXIT_CODES[result.status]


def _chosen(session: Session, names: list[str] | None, filters: Filters) -> list[dict[str, Any]]:
    narrowed = replace(filters, everyone=False).any_given
    if filters.everyone and not (names or narrowed):
        hint = "For example: --all --state running"
        raise InvalidError("usage", "--all needs a filter, such as --tag.", hint)
    if names and filters.any_given:
        raise InvalidError("usage", "Give either VMs or filters, but not both.")
    if not (names or narrowed):
        hint = "Name one or more, or use a filter such as --tag."
        raise InvalidError("usage", "No VM is given.", hint)
    if names:
        return [naming(name) for name in names]
    found = session.client.choose_vms(Filter(**filters.as_fields()))
    return [{"name": vm.name, "vmid": vm.vmid} for vm in found]


def _missed(session: Session, chosen: Filter) -> list[str]:
    """For an admin whose filter matches none of their own VMs."""
    others = (
        session.client.list_vms(replace(chosen, everyone=True)).vms
        if session.client.is_admin
        else []
    )
    if not others:
        return []
    found = f"{counted(len(others), 'VM')} of other people"
    return [
        f"{chosen} matches none of your VMs, but it matches {found}. Add --all to include them."
    ]


def confirm(session: Session, change: Change, question: str) -> None:
    """For a change that is no job."""
    if change.yes:
        return
    if not session.interactive:
        message = f"This needs confirmation, but there is no terminal: {question}"
        raise InvalidError("needs_confirmation", message, "Add --yes.")
    if not session.agrees(question):
        raise FailedError("declined", "Nothing was changed.")


def _ask(session: Session, question: Question) -> bool:
    session.display.clear()
    results.print_plan(question.expected.vms, sys.stderr, fold=session.common.folds)
    return session.agrees("Deleting cannot be undone. " * question.deletes + "Go ahead?")
