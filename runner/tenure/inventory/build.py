"""Arranges readings of the cluster, and the ledger's rows, into hosts and groups."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from tenure.inventory.facts import guest_facts
from tenure.inventory.names import distinct_hosts, identifier
from tenure.inventory.options import Options
from tenure.inventory.ownership import EXPIRING, UNOWNED, Holding, Ownership
from tenure.inventory.readings import Details, Readings
from tenure.inventory.services import FIXED_PATHS, Path, Placement, place
from tenure.proxmox.guest import Guest
from tenure.proxmox.inventory_reads import ClusterContents, address_on, shared_addresses
from tenure.proxmox.listing import ListedGuest, Listing

Variables = dict[str, Any]

NO_ADDRESS = "no-address.invalid"
"""The `ansible_host` of a guest whose name or address would lead to another machine."""
_NOT_RUNNING = ("stopped", "unknown")


@dataclass
class Group:
    hosts: list[str] = field(default_factory=list)
    children: list[str] = field(default_factory=list)


@dataclass
class Inventory:
    """Every string in it is text, and none may be evaluated as a template."""

    hosts: dict[str, Variables] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    nodes: set[str] = field(default_factory=set)
    """Those of the hosts that are not guests."""
    warnings: list[str] = field(default_factory=list)

    def add_path(self, path: Path) -> Group:
        """Return the innermost group, after making whatever is missing on the way to it."""
        for name in path:
            if name not in self.groups:
                self.groups[name] = Group()
        for parent, child in pairwise(path):
            children = self.groups[parent].children
            # One guest's component may be another's subcomponent, and the other way round.
            if child not in children and not self._holds(child, parent):
                children.append(child)
        return self.groups[path[-1]]

    def _holds(self, outer: str, inner: str) -> bool:
        seen, waiting = set(), [outer]
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen.add(name)
                waiting += self.groups[name].children
        return inner in seen


@dataclass(frozen=True)
class Hooks:
    """Where an inventory file's own expressions have their say."""

    keeps: Callable[[str, Variables], bool] = lambda _name, _variables: True
    name_for: Callable[[Mapping[str, Any]], str | None] = lambda _row: None


@dataclass(frozen=True)
class _Host:
    name: str
    variables: Variables
    paths: list[Path]
    warning: str | None
    owned: bool
    status: str


def build(
    readings: Readings, options: Options, ownership: Ownership | None, hooks: Hooks | None = None
) -> Inventory:
    hooks, inventory = hooks or Hooks(), Inventory(warnings=list(readings.warnings))
    whole = ownership is None or ownership.whole
    for path in _standing_paths(
        readings.census if whole else ClusterContents(), options, ownership
    ):
        inventory.add_path(path)
    if options.nodes and whole:
        _add_nodes(inventory, readings.census, options, hooks)

    hosts, homes = {}, {}
    for vmid, listed in Listing.parse(readings.census.guests).guests.items():
        host = _host(listed, readings.details.get(vmid) or Details(), options, ownership)
        if host and hooks.keeps(host.name, host.variables):
            hosts[vmid] = hooks.name_for({**listed.row, "name": host.name}) or host.name, host
            homes[vmid] = [inventory.add_path(path) for path in host.paths]
    wanted = {vmid: name for vmid, (name, _) in hosts.items()}
    taken = {*inventory.groups, *inventory.nodes, EXPIRING, UNOWNED}
    running = {vmid: host for vmid, (_, host) in hosts.items() if host.status not in _NOT_RUNNING}
    addresses = {vmid: host.variables.get("ansible_host") for vmid, host in running.items()}
    answering = {address: running[vmid].name for vmid, address in addresses.items()}
    names = distinct_hosts(wanted, taken)
    for vmid, name in names.items():
        _, host = hosts[vmid]
        inventory.hosts[name] = host.variables
        address = host.variables.get("ansible_host")
        if host.status == "stopped" and address and address in answering:
            # As a clone that was made by hand has.
            host.variables["ansible_host"] = NO_ADDRESS
            inventory.warnings.append(
                f"{name} ({vmid}) is stopped, and {answering[address]} is running with its address."
            )
        if host.owned and "." in name:
            # Ansible would dial the name, and its owner may have chosen another machine's.
            host.variables.setdefault("ansible_host", NO_ADDRESS)
        for group in homes[vmid]:
            group.hosts.append(name)
        if host.warning:
            inventory.warnings.append(f"{name} ({vmid}) is not managed: {host.warning}.")
    for address, vmids in shared_addresses(addresses).items():
        guests = " and ".join(f"{names[vmid]} ({vmid})" for vmid in vmids)
        inventory.warnings.append(
            f"{guests} are running with the same address, {address}, "
            "so a play may reach the wrong one."
        )
    return inventory


def _standing_paths(
    census: ClusterContents, options: Options, ownership: Ownership | None
) -> list[Path]:
    """The groups that exist even when empty, so that a play may name them."""
    kinds = ["lxc", "qemu", "running", "stopped", "templates"]
    kinds += ["prelaunch", "paused"] if options.extended_statuses else []
    names = [f"all_{kind}" for kind in kinds] + [f"pool_{pool}" for pool in census.pools]
    if options.reads.guests:
        names += [f"{node['name']}_{kind}" for node in census.nodes for kind in ("qemu", "lxc")]
    groups = [identifier(options.group_prefix, name) for name in names]
    groups += [EXPIRING, UNOWNED] if ownership else []
    return [*FIXED_PATHS, *((group,) for group in groups)]


def _add_nodes(
    inventory: Inventory, census: ClusterContents, options: Options, hooks: Hooks
) -> None:
    group = inventory.add_path((identifier(options.group_prefix, "nodes"),))
    for node in census.nodes:
        name = hooks.name_for(node) or node["name"]
        address = node.get("ip") if options.node_addresses else None
        inventory.hosts[name] = {"ansible_host": address} if address else {}
        inventory.nodes.add(name)
        group.hosts.append(name)


def _host(
    listed: ListedGuest, details: Details, options: Options, ownership: Ownership | None
) -> _Host | None:
    guest = None if details.config is None else Guest(listed.ref, details.config)
    listed = _with_template_flag(listed, guest)
    holding = ownership.find(listed, guest) if ownership else None
    if holding.trashed if holding else ownership and not ownership.whole:
        return None
    name = _name(listed, guest, holding)
    variables = guest_facts(listed, name, details, options.facts_prefix)
    if holding and holding.name != name.lower():
        name = holding.name
    groups = _cluster_groups(listed, details, options)
    placement, warning = Placement(), None
    if guest:
        variables |= {} if listed.template else _reach(guest, details)
        try:
            placement = place(guest, options, is_template=listed.template)
        except ValueError as error:
            warning = str(error)
    if holding:
        variables |= holding.variables
        groups += holding.groups
    elif ownership and not listed.template:
        groups.append(UNOWNED)
    paths = [*((group,) for group in groups), *placement.paths]
    variables |= placement.variables
    return _Host(name, variables, paths, warning, holding is not None, details.status(listed))


def _with_template_flag(listed: ListedGuest, guest: Guest | None) -> ListedGuest:
    """The listing's flag lags: it misses a new template, and may be the VMID's last holder's."""
    if guest is None:
        return listed
    is_template = guest.flag("template") or (listed.template and listed.name == guest.name)
    return listed if is_template == listed.template else replace(listed, template=is_template)


def _name(listed: ListedGuest, guest: Guest | None, holding: Holding | None) -> str:
    name = guest.name if guest else listed.name or (holding.name if holding else "")
    # The listing calls a VM that has no name "VM 100".
    return name if name and " " not in name else f"vm-{listed.ref.vmid}"


def _reach(guest: Guest, details: Details) -> Variables:
    reach = {
        "ansible_host": guest.address or address_on(details.interfaces, guest.mac()),
        "ansible_user": guest.text("ciuser"),
    }
    return {key: value for key, value in reach.items() if value}


def _cluster_groups(listed: ListedGuest, details: Details, options: Options) -> list[str]:
    ref, status = listed.ref, details.status(listed)
    if options.extended_statuses or details.is_paused(listed):
        status = details.live.get("qmpstatus", status) if status == "running" else status
    if listed.template:
        names = ["all_templates"]
    else:
        names = [f"all_{ref.kind}", f"{ref.node}_{ref.kind}", f"all_{status}"]
    names += [f"pool_{listed.pool}"] if listed.pool else []
    return [identifier(options.group_prefix, name) for name in names]
