"""Ansible on the caller's own VMs: the inventory, and a playbook of their own."""

from collections.abc import Callable
from typing import Any

from tenure.launcher.inventory import host_variables, inventory_graph, inventory_list
from tenure.launcher.isolation import Isolation
from tenure.launcher.play import Play
from tenure.launcher.play import play as run_play
from tenure.lifecycle.context import Context
from tenure.lifecycle.result import JobResult
from tenure.model.sitefile import SiteFile

FindIsolation = Callable[[SiteFile], Isolation]


def inventory(
    context: Context, isolation: FindIsolation, *, host: str | None = None, graph: bool = False
) -> dict[str, Any] | str:
    """One host's variables, the tree of groups as text, or else everything."""
    found = isolation(context.file)
    if host is not None:
        return host_variables(context, found, host)
    return inventory_graph(context, found) if graph else inventory_list(context, found)


def play(context: Context, isolation: FindIsolation, request: Play) -> JobResult:
    return run_play(context, request, lambda: isolation(context.file))
