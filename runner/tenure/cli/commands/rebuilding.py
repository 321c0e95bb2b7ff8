"""Commands that give a VM a fresh disk, a copy or a new name."""

from dataclasses import dataclass
from typing import Annotated

import typer

from tenure.cli import lazy
from tenure.cli.arguments import OneVm, VmsOrFilter
from tenure.cli.declare import command
from tenure.cli.options import (
    Change,
    Common,
    Filters,
    Text,
    Timeout,
    argument,
    filter_option,
    option,
    rare_option,
)

app = typer.Typer()

NewName = Annotated[str, argument("NEW", "The new name.")]


@dataclass(frozen=True)
class RebuildFilters(Filters):
    """Here --image says what to rebuild from, so the filter has another name."""

    made_from: Annotated[
        Text, filter_option("--from-image", metavar="NAME", help="VMs made from this image.")
    ] = None


@command(app, "rebuild", "rebuild web1", "rebuild --batch lab --discard-snapshots --yes")
def rebuild(
    *,
    vms: VmsOrFilter = None,
    discard_snapshots: Annotated[
        bool, option("--discard-snapshots", help="Delete its snapshots too.")
    ] = False,
    timeout: Timeout = None,
    image: Annotated[
        Text,
        option(
            "--image", metavar="NAME", help="The image to install. Default: the VM's current one."
        ),
    ] = None,
    filters: RebuildFilters,
    change: Change,
    common: Common,
) -> int:
    """Reinstall VMs. Everything on the boot disk is lost.

    The name, address, size, lease, owner and extra disks stay. Provisioning steps run again.
    """
    return lazy.changes.on_vms(
        "rebuild",
        vms,
        filters,
        change,
        common,
        {"image": image},
        discard_snapshots=discard_snapshots,
        timeout=timeout,
    )


@command(app, "clone", "clone web1 web2", "clone web1 web2 --no-start")
def clone(
    *,
    vm: OneVm,
    name: NewName,
    owner: Annotated[
        Text, rare_option(metavar="USER", help="Admins and managers: make it for this user.")
    ] = None,
    lease: Annotated[
        Text, option(metavar="TIME", help="When it expires, such as 7d. Default: the site's.")
    ] = None,
    no_start: Annotated[bool, option("--no-start", help="Leave it stopped.")] = False,
    change: Change,
    common: Common,
) -> int:
    """Make a full copy of a VM, with its own address and lease."""
    fields = {"owner": owner, "lease": lease, "power": "stopped" if no_start else None}
    return lazy.changes.on_vms("clone", [vm], Filters(), change, common, fields, new_name=name)


@command(app, "rename", "rename web1 shop1")
def rename(vm: OneVm, name: NewName, change: Change, common: Common) -> int:
    """Rename a VM, in tenure and in Proxmox."""
    return lazy.changes.on_vms("rename", [vm], Filters(), change, common, new_name=name)
