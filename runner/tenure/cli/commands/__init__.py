"""The commands. Each parses its options, calls the client and prints. See `cli/lazy.py`."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any, cast

import typer

from tenure import __version__
from tenure.cli import lazy
from tenure.cli.declare import group, summaries
from tenure.cli.help import Program
from tenure.errors import InvalidError

# Each has a Typer of its own, called `app`. `cli/contents.py` sorts the commands for the help.
_MODULES = (
    *("vms", "listings", "rebuilding", "ssh", "console", "batches", "snapshots", "ownership"),
    *("inventory", "report", "exports", "maintenance", "audit", "setup", "image", "selfservice"),
    *("portal", "demo"),
)
_NEED_NO_COMMAND = (["--help"], ["-h"], ["--version"])
_NOT_IN_IMAGE = ("demo", "ee", "serve")

_HELP = """Proxmox VE VMs with an owner, a quota, an end date and an audit trail.

New here? `tenure demo` gives a tour, and needs no cluster.
"""


def application(arguments: Sequence[str]) -> Any:
    app = group(_HELP, add_completion=True, cls=Program)

    @app.callback(invoke_without_command=True)
    def root(
        context: typer.Context,
        version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    ) -> None:
        if version:
            print(f"tenure {__version__}")
            raise typer.Exit
        if context.invoked_subcommand is None:
            print(cast(Program, context.command).introduction(context))
        elif context.invoked_subcommand in _NOT_IN_IMAGE and lazy.sources.in_image():
            message = f"The command {context.invoked_subcommand} does not work inside the image."
            raise InvalidError(
                "not_in_image", message, "Install tenure on a host, and run it there."
            )

    parts = _parts_for(arguments)
    for part in () if list(arguments) in _NEED_NO_COMMAND else parts:
        app.add_typer(part)
    program: Any = typer.main.get_command(app)
    program.summaries = {name: line for part in parts for name, line in summaries(part).items()}
    return program


def _parts_for(arguments: Sequence[str]) -> list[typer.Typer]:
    """The one with the command that is called, or else all. Each takes time to import and build."""
    parts = []
    for name in _MODULES:
        part = import_module(f"{__name__}.{name}").app
        if arguments and arguments[0] in summaries(part):
            return [part]
        parts.append(part)
    return parts
