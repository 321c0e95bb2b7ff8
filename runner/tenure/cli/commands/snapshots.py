"""Commands for snapshots."""

from typing import Annotated

import typer

from tenure.cli import lazy, output
from tenure.cli.arguments import OneVm
from tenure.cli.declare import command, group
from tenure.cli.options import Change, Common, Filters, Text, argument
from tenure.clock import Clock

app = typer.Typer()
snapshot = group("Take, list, roll back to and delete snapshots.")
app.add_typer(snapshot, name="snapshot")

Name = Annotated[str, argument("NAME", "The snapshot.")]


@command(snapshot, "create", "snapshot create web1 before-upgrade")
def create(
    vm: OneVm,
    change: Change,
    common: Common,
    name: Annotated[Text, argument("[NAME]", "Default: one made from the time.")] = None,
) -> int:
    """Take a snapshot of a VM's disks and settings."""
    named = f"snap-{Clock().now():%Y%m%d-%H%M%S}" if name is None else name
    return lazy.changes.on_vms("snapshot", [vm], Filters(), change, common, snapshot=named)


@command(snapshot, "list", "snapshot list web1")
def list_snapshots(vm: OneVm, common: Common) -> None:
    """List a VM's snapshots, oldest first."""
    with lazy.session.open_session(common, "snapshot_list") as session:
        snapshots = session.client.list_snapshots(vm)
    if common.json:
        output.print_json(snapshots=[s.as_json() for s in snapshots])
    elif snapshots:
        rows = ((s.name, lazy.render.short_time(s.taken), "yes" * s.with_memory) for s in snapshots)
        output.print_table(("SNAPSHOT", "TAKEN (UTC)", "WITH MEMORY"), rows)
    elif not common.quiet:
        output.note("No snapshots.")


@command(snapshot, "rollback", "snapshot rollback web1 before-upgrade")
def rollback(vm: OneVm, name: Name, change: Change, common: Common) -> int:
    """Put a VM back as it was. Whatever it wrote since is lost.

    Its old size and address come back too, so they must fit the quota and be free.
    """
    return lazy.changes.on_vms("rollback", [vm], Filters(), change, common, snapshot=name)


@command(snapshot, "delete", "snapshot delete web1 before-upgrade")
def delete(vm: OneVm, name: Name, change: Change, common: Common) -> int:
    """Delete a snapshot. The VM stays as it is."""
    return lazy.changes.on_vms("snapshot_delete", [vm], Filters(), change, common, snapshot=name)
