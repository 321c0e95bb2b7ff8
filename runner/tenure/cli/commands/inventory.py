"""The command that shows what Ansible sees."""

import json
from typing import Annotated, Any

import typer

from tenure.cli import output
from tenure.cli.declare import command
from tenure.cli.options import Common, Text, complete_vm, option
from tenure.errors import InvalidError

app = typer.Typer()


@command(app, "inventory", "inventory --graph", "inventory --host web1")
def inventory(
    *,
    as_list: Annotated[bool, option("--list", help="Every group and variable, as JSON.")] = False,
    graph: Annotated[bool, option("--graph", help="The tree of groups and hosts.")] = False,
    host: Annotated[
        Text, option(metavar="VM", help="One host's variables.", autocompletion=complete_vm)
    ] = None,
    common: Common,
) -> None:
    """Show your VMs as Ansible's inventory. An admin sees the whole cluster."""
    if as_list + graph + (host is not None) != 1:
        raise InvalidError(
            "usage", "inventory takes one of --list, --graph and --host.", "Try --graph."
        )
    from tenure.cli.building import isolation_for
    from tenure.cli.session import open_session
    from tenure.launcher.inventory import host_variables, inventory_graph, inventory_list

    shown: Any
    with open_session(common, "inventory") as session:
        context, isolation = session.context, isolation_for(session)
        if host is not None:
            key, shown = "host", host_variables(context, isolation, host)
        elif graph:
            key, shown = "graph", inventory_graph(context, isolation)
        else:
            key, shown = "inventory", inventory_list(context, isolation)
    if common.json:
        output.print_json(**{key: shown})
    elif graph:
        output.say(shown)
    else:
        print(json.dumps(shown, indent=2))
