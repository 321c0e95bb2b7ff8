"""The commands. Each parses its options, calls the client and prints. See `cli/lazy.py`."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer

from tenure import __version__
from tenure.cli import lazy
from tenure.cli.declare import group, without_options
from tenure.errors import InvalidError

# In the order of `tenure --help`. Each has a Typer of its own, called `app`.
_MODULES = (
    *("vms", "rebuilding", "listings", "ssh", "console", "batches", "snapshots", "ownership"),
    *("inventory", "report", "exports", "maintenance", "audit", "setup", "image", "selfservice"),
    *("portal", "demo"),
)
_ASKS_FOR_HELP = (["--help"], ["-h"])
_NOT_IN_IMAGE = ("demo", "ee", "serve")

_HELP = """Proxmox VE VMs with an owner, a quota, an end date and an audit trail.

Start with `tenure demo`, which needs no cluster, or with `tenure init` on your own.
"""


def application(arguments: Sequence[str]) -> Any:
    app = group(_HELP, add_completion=True)

    @app.callback(invoke_without_command=True)
    def root(
        context: typer.Context,
        version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    ) -> None:
        if version:
            print(f"tenure {__version__}")
            raise typer.Exit
        if context.invoked_subcommand is None:
            print(context.get_help())
        elif context.invoked_subcommand in _NOT_IN_IMAGE and lazy.sources.in_image():
            message = f"The image does not have the command {context.invoked_subcommand}."
            raise InvalidError("not_in_image", message, "Install tenure on a host for that.")

    parts = [import_module(f"{__name__}.{name}").app for name in _MODULES]
    # Building a command takes Typer some milliseconds, so only the one that is called is built.
    called = [part for part in parts if arguments and arguments[0] in _names(part)]
    for part in called or parts:
        app.add_typer(without_options(part) if list(arguments) in _ASKS_FOR_HELP else part)
    return typer.main.get_command(app)


def _names(part: typer.Typer) -> set[str | None]:
    return {command.name for command in part.registered_commands} | {
        subgroup.name for subgroup in part.registered_groups
    }
