"""Commands for batch files."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tenure.cli import lazy, output
from tenure.cli.arguments import NoRestart, Now
from tenure.cli.declare import command
from tenure.cli.options import Change, Common, argument, option, rare_option
from tenure.errors import EXIT_FOUND_SOMETHING, TenureError

if TYPE_CHECKING:
    from tenure.cli.session import Session
    from tenure.model.batch import Batch
    from tenure.model.job_request import JobRequest

app = typer.Typer()

BatchFile = Annotated[str, argument("FILE", "A batch file, or - for standard input.")]
Prune = Annotated[bool, option("--prune", help="Also delete VMs that are no longer in the file.")]


@command(app, "plan", "plan ldap.yml", "plan ldap.yml --prune")
def plan(file: BatchFile, common: Common, prune: Prune = False) -> int:
    """Show what `apply` would change.

    The exit code is 4 if there is anything to change.
    """
    dry_run = Change(dry_run=True)
    with lazy.session.open_session(common, "plan", dry_run) as session:
        preview = session.client.preview(_request(session, file, prune=prune))
        quotas = [quota.as_json() for quota in preview.quotas]
        status = lazy.changes.print_result(session, dry_run, preview.as_comparison, quotas=quotas)
    if quotas and not common.json:
        output.say("\nQuotas after this change:")
        lazy.render.print_quotas(preview.quotas)
    return status or (EXIT_FOUND_SOMETHING if preview.differs else 0)


@command(app, "apply", "apply ldap.yml", "apply ldap.yml --prune --yes")
def apply(
    file: BatchFile,
    change: Change,
    common: Common,
    prune: Prune = False,
    max_delete: Annotated[
        int,
        rare_option(
            metavar="N", help="With --yes, refuse to prune more VMs than this. Default: 5."
        ),
    ] = 5,
    no_restart: NoRestart = False,
) -> int:
    """Create and change VMs until they match a batch file.

    It does no more than the plan that you confirm, and never replaces a VM.
    """
    with lazy.session.open_session(common, "apply", change) as session:
        most = max_delete if change.yes else None
        request = _request(session, file, prune=prune, max_delete=most, restart=not no_restart)
        return lazy.changes.run(session, change, request)


@command(app, "destroy", "destroy ldap.yml")
def destroy(file: BatchFile, change: Change, common: Common, now: Now = False) -> int:
    """Delete every VM of a batch file.

    To delete single VMs, use `tenure delete`.
    """
    with lazy.session.open_session(common, "destroy", change) as session:
        try:
            batch = _batch(session, file).name
        except TenureError as error:
            # In other tools, `destroy` takes the name of a VM.
            if re.fullmatch(r"\w[\w-]*", file) and not (session.at_shell and Path(file).exists()):
                error.hint = f"destroy takes a batch file. For one VM, use `tenure delete {file}`."
            raise
        request = lazy.changes.request_of("destroy", [], batch=batch, now=now)
        return lazy.changes.run(session, change, request)


@command(app, "schema", "schema site > tenure.schema.json")
def schema(
    kind: Annotated[Literal["site", "batch"], argument("site|batch", "The kind of file.")],
    common: Common,
) -> None:
    """Print the JSON Schema of site or batch files, for editors."""
    print(json.dumps(lazy.schema.json_schema(kind), indent=2))


def _batch(session: "Session", file: str) -> "Batch":
    folder = Path(file).parent if session.at_shell else None
    return lazy.batch.Batch(session.read(file), "standard input" if file == "-" else file, folder)


def _request(session: "Session", file: str, **options: Any) -> "JobRequest":
    batch = _batch(session, file)
    return lazy.changes.request_of(
        "apply", batch.requests(session.client.site.file.site), batch=batch.name, **options
    )
