"""Commands for snapshots."""

from dataclasses import dataclass
from typing import Annotated

import typer

from tenure.cli import lazy, output
from tenure.cli.arguments import OneVm, complete_vm
from tenure.cli.declare import command, group
from tenure.cli.options import Change, Common, Filters, Text, argument, option
from tenure.clock import Clock
from tenure.errors import InvalidError

app = typer.Typer()
snapshot = group("Take, list, roll back to and delete snapshots.")
app.add_typer(snapshot, name="snapshot")


@dataclass(frozen=True)
class Target:
    """One VM and a snapshot's name, or only --name where filters choose the VMs."""

    vm: Annotated[
        Text,
        argument("[VM]", "A name or a VMID. Or use filters instead.", autocompletion=complete_vm),
    ] = None
    name: Annotated[Text, argument("[NAME]", "The snapshot's name.")] = None
    name_option: Annotated[
        Text, option("--name", metavar="NAME", help="The snapshot's name, if you use filters.")
    ] = None

    @property
    def vms(self) -> list[str] | None:
        return None if self.vm is None else [self.vm]

    def snapshot(self, default: str | None = None) -> str:
        if self.name is not None and self.name_option is not None:
            raise InvalidError("usage", "The snapshot is named twice.", "Leave --name out.")
        for name in (self.name, self.name_option, default):
            if name is not None:
                return name
        hint = "Put its name after the VM. With filters, use --name."
        raise InvalidError("usage", "The snapshot's name is missing.", hint)


@command(
    snapshot,
    "create",
    "snapshot create web1 before-upgrade",
    "snapshot create --batch lab --name clean",
)
def create(*, target: Target, filters: Filters, change: Change, common: Common) -> int:
    """Take a snapshot of a VM's disks and settings.

    Without a name, it is named after the current time.
    """
    name = target.snapshot(f"snap-{Clock().now():%Y%m%d-%H%M%S}")
    return lazy.changes.on_vms("snapshot", target.vms, filters, change, common, snapshot=name)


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


@command(
    snapshot,
    "rollback",
    "snapshot rollback web1 before-upgrade",
    "snapshot rollback --batch lab --name clean",
)
def rollback(*, target: Target, filters: Filters, change: Change, common: Common) -> int:
    """Roll a VM back to a snapshot. All newer data is lost.

    Its old size and address come back too, so the size must fit the quota, and the address must
    be free.
    """
    name = target.snapshot()
    return lazy.changes.on_vms("rollback", target.vms, filters, change, common, snapshot=name)


@command(snapshot, "delete", "snapshot delete web1 before-upgrade")
def delete(*, target: Target, filters: Filters, change: Change, common: Common) -> int:
    """Delete a snapshot. The VM stays as it is."""
    name = target.snapshot()
    return lazy.changes.on_vms(
        "snapshot_delete", target.vms, filters, change, common, snapshot=name
    )
