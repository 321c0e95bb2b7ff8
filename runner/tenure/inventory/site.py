"""The inventory of a site: its networks, its ledger, and what one caller may see."""

from contextlib import closing
from typing import TYPE_CHECKING

from tenure.clock import Clock
from tenure.files import unwritable
from tenure.inventory.build import Inventory, build
from tenure.inventory.options import Options
from tenure.inventory.ownership import Ownership
from tenure.inventory.readings import take_readings
from tenure.model.site import Site
from tenure.model.sitefile import SiteFile

if TYPE_CHECKING:
    from tenure.lifecycle.context import Context


def inventory_for(context: "Context") -> Inventory:
    """The caller's VMs and their teams', or every guest for an admin. Nodes are left out."""
    options = Options(networks=network_names(context.site), nodes=False)
    ownership = ownership_for(context)
    return build(take_readings(context.proxmox, options.reads, ownership), options, ownership)


def ownership_for(context: "Context") -> Ownership | None:
    if context.permissions.is_admin and not _has_ledger(context.file):
        return None
    with context.ledger.read() as db:
        return Ownership.of(
            context.site, db.vms.with_trash(), context.clock.now(), context.permissions
        )


def read_ownership(file: SiteFile, clock: Clock) -> Ownership | None:
    """None without a ledger: calling every guest unowned could be a dangerous guess."""
    if not _has_ledger(file):
        return None
    from tenure.ledger.connect import open_ledger  # SQLAlchemy is slow to import.

    with closing(open_ledger(file, create=False)) as ledger, ledger.read() as db:
        return Ownership.of(file.site, db.vms.with_trash(), clock.now())


def network_names(site: Site) -> dict[tuple[str | None, str], str]:
    """In the form of `Options.networks`. Of two networks on one VLAN, the first names it."""
    names: dict[tuple[str | None, str], str] = {}
    for name, network in site.networks.items():
        names.setdefault((network.bridge, str(network.vlan or "")), name)
        if network.vlan:
            names.setdefault((None, str(network.vlan)), name)
    return names


def _has_ledger(file: SiteFile) -> bool:
    path = file.ledger_file
    try:
        return bool(file.site.ledger) or path.exists()
    except OSError as error:
        raise unwritable(path, error) from None
