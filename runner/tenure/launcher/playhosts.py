"""The inventory that a caller's own playbook gets: a snapshot, so that it needs no token."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from tenure.errors import FailedError
from tenure.inventory.build import NO_ADDRESS
from tenure.inventory.site import inventory_for
from tenure.lifecycle.context import Context
from tenure.model.vm import Kind, Vm
from tenure.provision.endpoint import (
    Endpoint,
    as_arguments,
    host_key_alias,
    host_key_options,
    known_hosts,
)
from tenure.provision.hostkeys import pin_if_accepted
from tenure.provision.waiting import MOST_AT_ONCE
from tenure.proxmox.client import Proxmox
from tenure.proxmox.errors import ForbiddenError
from tenure.proxmox.guest import GuestRef
from tenure.proxmox.inventory_reads import Row, live_rows

_SHARED_CONNECTIONS = {"ControlMaster": "auto", "ControlPersist": "15s", "BatchMode": "yes"}
_MOST_NAMES = 20


@dataclass(frozen=True)
class Hosts:
    variables: dict[str, dict[str, Any]]
    groups: dict[str, dict[str, dict[str, None]]]
    vms: dict[str, Vm]
    """The hosts that have a row in the ledger."""
    warnings: list[str]

    @property
    def known_hosts(self) -> list[str]:
        return [line for vm in self.vms.values() for line in known_hosts(vm)]

    def as_inventory(self, ssh_arguments: list[str]) -> dict[str, Any]:
        def connection(name: str) -> dict[str, Any]:
            vm = self.vms.get(name)
            checking = host_key_options(vm) if vm else {"StrictHostKeyChecking": "accept-new"}
            # Not ansible_ssh_common_args, which is left to the caller for a jump host.
            words = [*as_arguments(checking | _SHARED_CONNECTIONS), *ssh_arguments]
            port = {"ansible_port": vm.ssh_port} if vm else {}
            return {"ansible_ssh_args": shlex.join(words), **port}

        hosts = {name: known | connection(name) for name, known in self.variables.items()}
        return {"all": {"hosts": hosts}, **self.groups}

    def pin_contacted(self, context: Context, known_hosts_now: str) -> None:
        """Keep the host keys of the VMs that the playbook's ssh has met for the first time."""
        lines = (line.partition(" ") for line in known_hosts_now.splitlines())
        accepted = {alias: key for alias, _, key in lines}

        def pin(name: str) -> None:
            endpoint = Endpoint(self.vms[name], self.variables[name]["ansible_host"])
            pin_if_accepted(context, endpoint, accepted[host_key_alias(endpoint.vm)])

        new = (
            n for n, vm in self.vms.items() if not vm.host_keys and host_key_alias(vm) in accepted
        )
        with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
            list(pool.map(pin, new))


def hosts_for(context: Context) -> Hosts:
    inventory = inventory_for(context)
    with context.ledger.read() as db:
        rows = {vm.vmid: vm for vm in db.vms.all()}
    templates = inventory.groups.get("proxmox_all_templates")
    variables: dict[str, dict[str, Any]] = {}
    vms: dict[str, Vm] = {}
    warnings = list(inventory.warnings)
    for name, known in inventory.hosts.items():
        vm = rows.get(known["proxmox_vmid"]) if "tenure_owner" in known else None
        if vm and known.get("ansible_host", NO_ADDRESS) == NO_ADDRESS:
            # Its owner chose its name, and DNS could take that for any other machine.
            warnings.append(f"{name} is left out: it has no known address.")
        elif not (templates and name in templates.hosts):
            variables[name] = known
            vms |= {name: vm} if vm else {}

    stopped = _stopped(context.proxmox, variables)
    for name in stopped:
        # Whatever answers at its address is another machine.
        variables[name] = variables[name] | {"ansible_host": NO_ADDRESS}
    if ours := [name for name in stopped if name in vms]:
        more = f" and {len(ours) - _MOST_NAMES} more" if len(ours) > _MOST_NAMES else ""
        names = ", ".join(ours[:_MOST_NAMES])
        warnings.append(f"These VMs are stopped and cannot be reached: {names}{more}.")
    groups = {
        name: {
            "hosts": dict.fromkeys(host for host in group.hosts if host in variables),
            "children": dict.fromkeys(group.children),
        }
        for name, group in inventory.groups.items()
    }
    return Hosts(variables, groups, vms, warnings)


def _stopped(proxmox: Proxmox, hosts: dict[str, dict[str, Any]]) -> list[str]:
    """The listing lags behind a start, so each node is asked about the guests that seem stopped."""
    refs = {
        name: GuestRef(known["proxmox_node"], known["proxmox_vmtype"], known["proxmox_vmid"])
        for name, known in hosts.items()
        if known["proxmox_status"] != "running"
    }
    places = list({(ref.node, ref.kind) for ref in refs.values()})

    def rows_at(place: tuple[str, Kind]) -> dict[int, Row]:
        try:
            return live_rows(proxmox, *place)
        except (FailedError, ForbiddenError):
            return {}

    rows = dict(zip(places, proxmox.each(rows_at, places), strict=True))

    def is_stopped(name: str) -> bool:
        ref = refs[name]
        row = rows[ref.node, ref.kind].get(ref.vmid, {"status": hosts[name]["proxmox_status"]})
        try:
            # A stopped VM shows as running while it is backed up. Only its own status tells.
            return not proxmox.is_running(ref) if row.get("lock") else row["status"] == "stopped"
        except (FailedError, ForbiddenError):
            return bool(hosts[name]["proxmox_status"] == "stopped")

    return list(filter(is_stopped, refs))
