"""What an inventory file may choose, apart from the cluster and Ansible's own options."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Reads:
    """The choices that decide what the cluster is asked. Cached readings serve equal ones only."""

    guests: bool = True
    facts: bool = True
    live_facts: bool = False
    node_details: bool = False


@dataclass(frozen=True)
class Options:
    reads: Reads = field(default_factory=Reads)
    facts_prefix: str = "proxmox_"
    group_prefix: str = "proxmox_"
    networks: Mapping[tuple[str | None, str], str] = field(default_factory=dict)
    """Names by bridge and VLAN tag. None is any bridge, and an untagged NIC has the tag ""."""
    nodes: bool = True
    node_addresses: bool = False
    extended_statuses: bool = False
