"""Commands that open tenure to people who hold no token: AWX and the SSH gate."""

import json
from typing import Annotated

import typer

from tenure.cli import lazy, output
from tenure.cli.declare import command, group
from tenure.cli.options import Common, Text, argument, option
from tenure.errors import InvalidError

app = typer.Typer()
awx = group("Set up self-service in AWX.")
app.add_typer(awx, name="awx")


@command(
    awx,
    "export",
    "awx export --project-url https://git.example.org/tenure.git"
    " --image registry.example.org/tenure-ee:1 > awx.json",
)
def export(
    *,
    project_url: Annotated[
        str, option(metavar="URL", help="A Git repository that holds jobs/awx/.")
    ],
    branch: Annotated[
        Text, option(metavar="REF", help="Its branch or tag. Default: its default branch.")
    ] = None,
    image: Annotated[
        Text, option(metavar="REF", help="The image that AWX pulls. Default: runner.image.")
    ] = None,
    organization: Annotated[
        str, option(metavar="NAME", help="An organization in AWX. Default: Default.")
    ] = "Default",
    workflows_only: Annotated[
        bool,
        option(
            "--workflows-only",
            help="Export only workflows and surveys, so that an import resets nothing else.",
        ),
    ] = False,
    common: Common,
) -> None:
    """Print the JSON that `awx import` reads. It has no secrets."""
    site = lazy.sitefile.load_site(common.config).site
    destination = lazy.awx_export.Destination(
        project_url, branch or "", image or site.runner.image, organization
    )
    assets = lazy.awx_export.export_for(site, destination, workflows_only=workflows_only)
    print(json.dumps(assets, indent=2))
    if destination.image.startswith("localhost/") and not (common.quiet or workflows_only):
        output.warn(
            f"AWX cannot pull {destination.image}. "
            "Push the image with `tenure ee build --tag REF --push`, and give --image REF."
        )


@command(app, "gate", "gate --authorized-keys > ~/.ssh/authorized_keys")
def gate(
    *,
    context: typer.Context,
    user: Annotated[Text, argument("[USER]", "The user whom the SSH key belongs to.")] = None,
    print_keys: Annotated[
        bool, option("--authorized-keys", help="Print an authorized_keys line for each user's key.")
    ] = False,
    listed: Annotated[
        bool, option("--listed", help="Refuse USER if the site no longer lists them.")
    ] = False,
    common: Common,
) -> int:
    """Let users run tenure over SSH, without a shell.

    It is a forced command for authorized_keys. Users can work on their own VMs, and nothing else.
    """
    if (user is not None) == print_keys or common.acting_as:
        raise InvalidError("usage", "Give USER or --authorized-keys.", "See `tenure help gate`.")
    if user is not None:
        return lazy.gate.pass_through(context.obj, user, common.config, listed=listed)

    lines, problems = lazy.gate_keys.authorized_keys(lazy.sitefile.load_site(common.config))
    for problem in () if common.quiet else problems:
        output.warn(problem)
    if common.json:
        output.print_json(authorized_keys=lines)
    else:
        output.say("\n".join(lines))
    return 0
