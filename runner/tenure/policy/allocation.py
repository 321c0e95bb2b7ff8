"""Which VMID, address and node a VM gets.

VMIDs and addresses go round in rotation, so a late request cannot reach a new owner's VM.
"""

from collections.abc import Container, Mapping, Sequence
from itertools import chain

from tenure.errors import InvalidError, RefusedError
from tenure.model.network import Network
from tenure.model.units import format_size


def next_vmid(vmids: tuple[int, int], previous: int | None, taken: Container[int]) -> int:
    low, high = vmids
    start = previous + 1 if previous is not None and low <= previous <= high else low
    for vmid in chain(range(start, high + 1), range(low, start)):
        if vmid not in taken:
            return vmid
    raise RefusedError(
        "no_vmid_left",
        f"Every VMID from {low} to {high} is taken.",
        "Delete a VM, or ask an admin to widen proxmox.vmids.",
    )


def next_address(name: str, network: Network, previous: str | None, taken: Container[str]) -> str:
    for address in network.addresses_after(previous):
        if address not in taken:
            return address
    raise RefusedError(
        "no_address_left",
        f"Every address of the network {name} is taken.",
        "Delete a VM, or ask an admin to widen its range.",
    )


def roomiest_node(
    nodes: Sequence[str],
    capacity: Mapping[str, int | None],
    committed: Mapping[str, int],
    memory: int,
    overcommit: float | None,
) -> str:
    """The node with most memory left that has room for `memory` more MiB."""
    if overcommit is not None and not all(capacity.get(node) for node in nodes):
        raise InvalidError(
            "missing_privilege",
            "proxmox.overcommit is set, but the token cannot see how much memory the nodes have.",
            "Grant it Sys.Audit on /nodes.",
        )

    def room(node: str) -> float:
        return (capacity.get(node) or 0) * (overcommit or 1) - committed.get(node, 0)

    best = max(nodes, key=room)
    if overcommit is not None and room(best) < memory:
        raise RefusedError(
            "no_room",
            f"No node has room for {format_size(memory)} more memory: "
            f"{best} has {format_size(max(int(room(best)), 0))} left.",
            "Ask for less memory, or ask an admin to free some.",
        )
    return best
