"""The inventory that a caller's own playbook gets: a snapshot, so that it needs no token."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress
from typing import Any

from tenure.errors import FailedError
from tenure.inventory.build import NO_ADDRESS
from tenure.inventory.site import inventory_for
from tenure.lifecycle.context import Context
from tenure.model.vm import Vm
from tenure.provision.endpoint import Endpoint, as_arguments, host_key_options, known_hosts
from tenure.provision.hostkeys import pin_on_first_contact
from tenure.provision.waiting import MOST_AT_ONCE
from tenure.proxmox.errors import ForbiddenError
from tenure.proxmox.guest import GuestRef

_SHARED_CONNECTIONS = {"ControlMaster": "auto", "ControlPersist": "15s", "BatchMode": "yes"}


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

    def is_stopped(name: str) -> bool:
        """The listing lags behind a start, so the guest itself is asked."""
        known = variables[name]
        ref = GuestRef(known["proxmox_node"], known["proxmox_vmtype"], known["proxmox_vmid"])
        try:
            return known["proxmox_status"] != "running" and not context.proxmox.is_running(ref)
        except (FailedError, ForbiddenError):
            return bool(known["proxmox_status"] == "stopped")

    stopped = list(compress(variables, context.proxmox.each(is_stopped, variables)))
    for name in stopped:
        # Whatever answers at its address is another machine.
        variables[name] = variables[name] | {"ansible_host": NO_ADDRESS}

    def pinned(name: str) -> Vm:
        if variables[name]["proxmox_status"] != "running":
            return vms[name]
        endpoint = Endpoint(vms[name], variables[name]["ansible_host"])
        return pin_on_first_contact(context, endpoint).vm

    with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
        vms = dict(zip(vms, pool.map(pinned, vms), strict=True))
    if ours := [name for name in stopped if name in vms]:
        warnings.append(f"Stopped, and so out of reach: {', '.join(ours)}.")
    groups = {
        name: {
            "hosts": dict.fromkeys(host for host in group.hosts if host in variables),
            "children": dict.fromkeys(group.children),
        }
        for name, group in inventory.groups.items()
    }
    return Hosts(variables, groups, vms, warnings)
