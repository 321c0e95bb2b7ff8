"""Hands out names, VMIDs, addresses and room for the VMs of one plan."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from tenure.errors import InvalidError, RefusedError
from tenure.ledger import key_values
from tenure.lifecycle.planning.outside_addresses import (
    is_still_there,
    outside_addresses,
    read_listed,
)
from tenure.lifecycle.planning.planning import Planning
from tenure.model.vm import State, Vm
from tenure.policy import allocation
from tenure.proxmox.listing import ListedGuest


def name_taken(name: str) -> RefusedError:
    return RefusedError("name_taken", f"The name {name} is taken.", "Choose another name.")


class Allocator:
    """It remembers what it gave, so that no two VMs of one job get the same."""

    def __init__(self, planning: Planning) -> None:
        self._planning = planning
        self._cluster = planning.cluster
        self._db = planning.db
        self._site = planning.site
        requests = planning.job_request.vms
        self._asked_vmids = {request.vmid for request in requests if request.vmid}
        self._asked_addresses = {request.ip for request in requests if request.ip}
        self._given_addresses: set[str] = set()
        self._in_use: dict[bool, set[str]] = {}

    def check_name(self, name: str) -> None:
        """A listed name may be stale or still missing, so the guest itself is asked."""
        for listed in self._outsiders:
            if self._ours.get(listed.ref.vmid) == name:
                continue  # It is in the trash, or the ledger would have refused the name.
            if listed.name is None or listed.name.lower() == name:
                guest = read_listed(self._planning, listed)
                if guest.name.lower() == name if guest else is_still_there(self._planning, listed):
                    raise name_taken(name)

    def vmid(self, asked: int | None) -> int:
        low, high = self._site.proxmox.vmids
        if asked is None:
            taken = self._taken_vmids | self._asked_vmids
            vmid = allocation.next_vmid((low, high), self._fact(key_values.LAST_VMID), taken)
            self._planning.facts[key_values.LAST_VMID] = vmid
        else:
            if not low <= asked <= high:
                self._planning.permissions.require_admin(f"use a VMID outside {low}-{high}")
            if asked in self._taken_vmids or not self._cluster.vmid_is_free(asked):
                raise RefusedError(
                    "vmid_taken", f"VMID {asked} is taken.", "Leave the VMID out to get a free one."
                )
            vmid = asked
        self._taken_vmids.add(vmid)
        return vmid

    def address(self, name: str, asked: str | None) -> str:
        network = self._site.networks[name]
        self._check_unused_addresses(name)
        if asked is None:
            cursor, taken = (
                key_values.last_address(name),
                self._taken_addresses(exclusive=network.exclusive) | self._asked_addresses,
            )
            address = allocation.next_address(name, network, self._fact(cursor), taken)
            self._planning.facts[cursor] = address
            self._given_addresses.add(address)
            return address
        if not network.hands_out(asked):
            self._planning.permissions.require_admin(f"use {asked}, outside the range of {name}")
        if not network.is_host(asked):
            raise InvalidError(
                "bad_value",
                f"{asked} is not a usable address for a guest on the network {name} "
                f"({network.subnet}).",
                "Choose another, or leave it out.",
            )
        self.hold_address(asked)
        return asked

    def hold_address(self, address: str) -> None:
        exclusive = any(n.exclusive and n.hands_out(address) for n in self._site.networks.values())
        if address in self._taken_addresses(exclusive=exclusive):
            raise RefusedError("address_taken", f"{address} is taken.", "Choose another address.")
        self._given_addresses.add(address)

    def node(self, nodes: Sequence[str], memory: int) -> str:
        capacity = {name: node.memory_mib for name, node in self._cluster.listing().nodes.items()}
        overcommit = self._site.proxmox.overcommit
        node = allocation.roomiest_node(nodes, capacity, self._committed, memory, overcommit)
        self._committed[node] += memory
        return node

    def nodes_that_start(self, cores_by_node: Mapping[str, int]) -> list[str]:
        """Proxmox accepts a VM with more cores than its node has, and then cannot start it."""
        cpus = {
            name: node.cpus for name, node in self._cluster.listing().nodes.items() if node.cpus
        }
        if fit := [node for node, cores in cores_by_node.items() if cores <= cpus.get(node, cores)]:
            return fit
        largest = max(cores_by_node, key=cpus.__getitem__)
        raise RefusedError(
            "too_many_cores",
            f"{cores_by_node[largest]} cores are more than the {cpus[largest]} that {largest} has.",
            "Ask for fewer.",
        )

    def grow_on(self, node: str, memory: int) -> None:
        if memory > 0 and self._site.proxmox.overcommit is not None:
            self.node([node], memory)

    def _check_unused_addresses(self, name: str) -> None:
        """Trashed and lost VMs keep their addresses, and the quota does not count them."""
        network = self._site.networks[name]
        held = sum(network.hands_out(ip) for vm in self._uncounted for ip in vm.addresses)
        if held and held * 2 >= network.size:
            raise RefusedError(
                "addresses_held",
                f"Your trashed and lost VMs hold {held} of the {network.size} addresses of the "
                f"network {name}, and the limit is half of them.",
                "Destroy some with `tenure delete VM --now`.",
            )

    @cached_property
    def _uncounted(self) -> list[Vm]:
        permissions = self._planning.permissions
        if permissions.is_admin:
            return []
        vms = (*self._db.vms.in_trash(), *self._db.vms.of(permissions.user, ()))
        mine = (vm for vm in vms if vm.owner == permissions.user)
        return [vm for vm in mine if vm.trashed or vm.state is State.LOST]

    def _fact(self, name: str) -> Any:
        return self._planning.facts.get(name) or self._db.key_values.get(name)

    @cached_property
    def _outsiders(self) -> list[ListedGuest]:
        """Under another name, a guest with one of our VMIDs may well be somebody else's."""
        return [
            guest
            for vmid, guest in self._cluster.listing().guests.items()
            if vmid not in self._ours or guest.name not in (None, self._ours[vmid])
        ]

    @cached_property
    def _ours(self) -> dict[int, str]:
        return self._db.vms.names()

    @cached_property
    def _taken_vmids(self) -> set[int]:
        return self._db.vms.vmids() | self._cluster.listing().guests.keys()

    @cached_property
    def _committed(self) -> Counter[str]:
        """Stopped guests count too, since they may be started."""
        committed = Counter(self._db.vms.memory_by_node())
        for guest in self._outsiders:
            if not guest.template and guest.ref.vmid not in self._ours:
                committed[guest.ref.node] += guest.memory_mib
        return committed

    def _taken_addresses(self, *, exclusive: bool) -> set[str]:
        """The ledger's addresses, every outsider's, and those that this plan has given."""
        if exclusive not in self._in_use:
            held = [*self._held_until_stop()]
            if not self._planning.is_precheck:
                outside = outside_addresses(self._planning, self._outsiders, only_new=exclusive)
                held += outside.values()
            self._in_use[exclusive] = self._db.vms.addresses().union(*held)
        return self._in_use[exclusive] | self._given_addresses

    def _held_until_stop(self) -> Iterable[list[str]]:
        def may_run(vmid: int) -> bool:
            listed = self._cluster.listing().guests.get(vmid)
            return listed.status != "stopped" if listed else not self._cluster.vmid_is_free(vmid)

        held = self._db.key_values.get(key_values.ADDRESSES_UNTIL_STOP) or {}
        kept = {key: addresses for key, addresses in held.items() if may_run(int(key))}
        if kept != held:
            self._planning.facts[key_values.ADDRESSES_UNTIL_STOP] = kept
        return kept.values()
