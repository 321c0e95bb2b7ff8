"""The commands. Each parses its options, calls the client and prints. See `cli/lazy.py`."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer

from tenure import __version__
from tenure.cli.declare import group

# In the order of `tenure --help`. Each has a Typer of its own, called `app`.
_MODULES = (
    *("vms", "rebuilding", "listings", "ssh", "console", "batches", "snapshots", "ownership"),
    *("inventory", "report", "exports", "maintenance", "audit", "setup", "image", "selfservice"),
    *("portal", "demo"),
)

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

    parts = [import_module(f"{__name__}.{name}").app for name in _MODULES]
    # Building a command takes Typer some milliseconds, so only the one that is called is built.
    called = [part for part in parts if arguments and arguments[0] in _names(part)]
    for part in called or parts:
        app.add_typer(part)
    return typer.main.get_command(app)


def _names(part: typer.Typer) -> set[str | None]:
    return {command.name for command in part.registered_commands} | {
        subgroup.name for subgroup in part.registered_groups
    }
