"""The commands' side of provisioning and of waiting for SSH."""

from dataclasses import replace

from tenure.api.changes import predict
from tenure.cli import changing, output
from tenure.cli.building import isolation_for
from tenure.cli.options import Change
from tenure.cli.session import Session
from tenure.errors import EXIT_CODES
from tenure.launcher.launch import Launcher
from tenure.launcher.runs import counting_signals
from tenure.lifecycle.result import JobResult
from tenure.model.job_request import JobRequest

_OUTCOMES = {"ok": "nothing to change", "changed": "done", "failed": "failed", "skipped": "not run"}


def make_vms(
    session: Session, change: Change, job_request: JobRequest, *, wait: bool = False
) -> int:
    """Run an order that may create VMs, and so provision them."""
    if change.dry_run:
        return changing.finish(session, change, predict(session.context, job_request))
    report = changing.carry_out(session, change, job_request)
    if wait:
        from tenure.provision.client import await_vms

        with counting_signals() as signals:
            context = replace(session.context, cancelled=lambda: signals() > 0)
            report = await_vms(context, report, job_request.ssh_timeout)
    status = changing.finish(session, change, report)
    _print_steps(session, report)
    return status


def provision_vms(session: Session, change: Change, job_request: JobRequest) -> int:
    context = session.context
    if change.dry_run:
        return changing.finish(session, change, predict(context, job_request))
    launcher = Launcher(context, lambda: isolation_for(session), verbosity=session.common.verbose)
    report = launcher.provision(job_request)
    if session.common.json:
        return changing.finish(session, change, report)
    session.display.clear()
    _print_steps(session, report)
    changing.print_problems(report)
    return EXIT_CODES[report.status]


def _print_steps(session: Session, report: JobResult) -> None:
    for vm in () if session.common.json or session.common.quiet else report.vms:
        for step, outcome in vm.get("steps", {}).items():
            output.say(f"{vm['name']}: step {step}: {_OUTCOMES[outcome]}")
