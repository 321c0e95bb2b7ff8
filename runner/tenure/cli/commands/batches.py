"""Commands for batch files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tenure.cli import output
from tenure.cli.declare import command
from tenure.cli.options import Change, Common, argument, option
from tenure.errors import EXIT_FOUND_SOMETHING

if TYPE_CHECKING:
    from tenure.cli.session import Session
    from tenure.model.batch import Batch
    from tenure.model.job_request import JobRequest

app = typer.Typer()

BatchFile = Annotated[str, argument("FILE", "A batch file, or - for standard input.")]
Prune = Annotated[bool, option("--prune", help="Also delete the VMs that left the file.")]


@command(app, "plan", "plan ldap.yml", "plan ldap.yml --prune")
def plan(file: BatchFile, common: Common, prune: Prune = False) -> int:
    """Show what `apply` would change. Exits 4 if there is anything."""
    from dataclasses import replace

    from tenure.api.changes import prediction
    from tenure.cli import changing, render
    from tenure.cli.session import open_session
    from tenure.lifecycle.execution.admission import preview, quotas_after

    rehearsal = Change(dry_run=True)
    with open_session(common, "plan", rehearsal) as session:
        context = session.context
        job_request = _order(session, file, prune=prune)
        planned = preview(context, job_request)
        report = prediction(context, job_request, planned)
        # A VM that was deleted by hand is a difference, and no failure to plan.
        lost = [vm for vm in report.vms if vm["error"] and vm["error"]["code"] == "lost"]
        if len(lost) == sum(bool(vm["error"]) for vm in report.vms):
            report = replace(report, status="ok", error=None)
        quotas = quotas_after(context, planned)
        status = changing.finish(session, rehearsal, report, quotas=quotas)
    if quotas and not common.json:
        output.say("\nAfterwards:")
        render.print_quotas(quotas)
    return status or (EXIT_FOUND_SOMETHING if report.changed or lost else 0)


@command(app, "apply", "apply ldap.yml", "apply ldap.yml --prune --yes")
def apply(
    file: BatchFile,
    change: Change,
    common: Common,
    prune: Prune = False,
    max_delete: Annotated[
        int, option(metavar="N", help="With --yes, the most that --prune deletes (5).")
    ] = 5,
    no_restart: Annotated[
        bool, option("--no-restart", help="Leave changes to the next restart.")
    ] = False,
) -> int:
    """Create and change VMs until they match a batch file.

    It does no more than the plan that you confirm, and never replaces a VM.
    """
    from tenure.cli.provisioning import make_vms
    from tenure.cli.session import open_session

    with open_session(common, "apply", change) as session:
        most = max_delete if change.yes else None
        job_request = _order(session, file, prune=prune, max_delete=most, restart=not no_restart)
        return make_vms(session, change, job_request)


@command(app, "destroy", "destroy ldap.yml")
def destroy(file: BatchFile, change: Change, common: Common) -> int:
    """Delete every VM of a batch."""
    from tenure.cli.changing import carry_out, finish, order_of
    from tenure.cli.session import open_session

    with open_session(common, "destroy", change) as session:
        job_request = order_of("destroy", [], batch=_batch(session, file).name)
        return finish(session, change, carry_out(session, change, job_request))


@command(app, "schema", "schema site > tenure.schema.json")
def schema(
    kind: Annotated[Literal["site", "batch"], argument("site|batch", "Which file.")], common: Common
) -> None:
    """Print the JSON Schema of the site file or of batch files, for editors."""
    import json

    from tenure.model.schema import json_schema

    print(json.dumps(json_schema(kind), indent=2))


def _batch(session: "Session", file: str) -> "Batch":
    from tenure.model.batch import Batch

    folder = Path(file).parent if session.at_shell else None
    return Batch(session.read(file), "standard input" if file == "-" else file, folder)


def _order(session: "Session", file: str, **options: Any) -> "JobRequest":
    from tenure.cli.changing import order_of

    batch = _batch(session, file)
    return order_of("apply", batch.requests(session.context.site), batch=batch.name, **options)
