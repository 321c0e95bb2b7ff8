"""The command that shows what Ansible sees."""

import json
from typing import Annotated

import typer

from tenure.cli import lazy, output
from tenure.cli.arguments import complete_vm
from tenure.cli.declare import command
from tenure.cli.options import Common, Text, option
from tenure.errors import InvalidError

app = typer.Typer()


@command(app, "inventory", "inventory --graph", "inventory --host web1")
def inventory(
    *,
    as_list: Annotated[
        bool, option("--list", help="Print every group and variable, as JSON.")
    ] = False,
    graph: Annotated[bool, option("--graph", help="Print the tree of groups and hosts.")] = False,
    host: Annotated[
        Text, option(metavar="VM", help="Print one host's variables.", autocompletion=complete_vm)
    ] = None,
    common: Common,
) -> None:
    """Show your VMs as an Ansible inventory.

    An admin sees the whole cluster.
    """
    if as_list + graph + (host is not None) != 1:
        raise InvalidError(
            "usage", "inventory needs one of --list, --graph and --host.", "Try --graph."
        )
    with lazy.session.open_session(common, "inventory") as session:
        shown = session.client.inventory(session.isolation, host=host, graph=graph)
    key = "host" if host is not None else "graph" if graph else "inventory"
    if common.json:
        output.print_json(**{key: shown})
    elif isinstance(shown, str):
        output.say(shown)
    else:
        print(json.dumps(shown, indent=2))
