"""What a cluster holds and what its guests are doing, addresses too, as data fit for a cache."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_interface
from typing import Any

from tenure.model.vm import Kind
from tenure.proxmox.client import Proxmox
from tenure.proxmox.errors import ForbiddenError, NoAnswerError, ProxmoxError
from tenure.proxmox.guest import Guest, GuestRef

Row = dict[str, Any]


@dataclass(frozen=True)
class ClusterContents:
    """What a cluster holds at one moment."""

    guests: list[Row] = field(default_factory=list)
    """Rows of the resource listing."""
    nodes: list[Row] = field(default_factory=list)
    """Each has `name` and `online`."""
    pools: list[str] = field(default_factory=list)


def read_contents(proxmox: Proxmox, *, node_addresses: bool) -> ClusterContents:
    """One request, and one more for the addresses, which need Sys.Audit on `/`."""
    rows = proxmox.api.get("cluster", "resources")

    def of_type(*types: str) -> list[Row]:
        return [row for row in rows if row.get("type") in types]

    if node_addresses:
        nodes = [row for row in proxmox.api.get("cluster", "status") if row["type"] == "node"]
    else:
        nodes = [
            {"name": row["node"], "online": int(row.get("status") != "offline")}
            for row in of_type("node")
        ]
    return ClusterContents(
        sorted(of_type("qemu", "lxc"), key=lambda row: int(row["vmid"])),
        sorted(nodes, key=lambda row: row["name"]),
        sorted(row["pool"] for row in of_type("pool")),
    )


def live_rows(proxmox: Proxmox, node: str, kind: Kind) -> dict[int, Row]:
    """A node's own list of its guests, which does not lag."""
    return {int(row["vmid"]): row for row in proxmox.api.get("nodes", node, kind)}


def live_status(proxmox: Proxmox, ref: GuestRef) -> Row:
    answer = proxmox.api.get(*ref.path, "status", "current")
    return {key: answer[key] for key in ("status", "qmpstatus") if key in answer}


def interfaces(proxmox: Proxmox, ref: GuestRef) -> list[Row]:
    """A running guest's NICs. The guest writes the answer, so it may have any shape."""
    if ref.kind == "lxc":
        return [
            {key: str(nic[key]) for key in ("name", "hwaddr", "inet", "inet6") if key in nic}
            for nic in _mappings(proxmox.api.get(*ref.path, "interfaces"))
        ]
    answer = proxmox.api.get(*ref.path, "agent", "network-get-interfaces")
    return [
        {
            "name": str(nic.get("name", "")),
            "mac-address": str(nic.get("hardware-address", "")),
            "ip-addresses": [
                "/".join(str(address[key]) for key in ("ip-address", "prefix") if key in address)
                for address in _mappings(nic.get("ip-addresses"))
            ],
        }
        for nic in _mappings(answer.get("result") if isinstance(answer, dict) else None)
    ]


def leased_address(proxmox: Proxmox, guest: Guest) -> str | None:
    """What a running guest says that DHCP gave it, or None if it cannot be asked."""
    try:
        return ask_address(proxmox, guest)
    except ForbiddenError:
        return None


def ask_address(proxmox: Proxmox, guest: Guest) -> str | None:
    """None if the guest has not told it yet. A 403 is raised, since waiting does not mend it."""
    try:
        return address_on(interfaces(proxmox, guest.ref), guest.mac())
    except (ProxmoxError, NoAnswerError):
        return None


def shared_addresses(addresses: Mapping[int, str | None]) -> dict[str, list[int]]:
    """From each guest's address by VMID, those that several guests have, with their VMIDs."""
    holders: dict[str, list[int]] = {}
    for vmid, address in sorted(addresses.items()):
        if address:
            holders.setdefault(address, []).append(vmid)
    return {address: vmids for address, vmids in holders.items() if len(vmids) > 1}


def address_on(nics: list[Row], mac: str | None) -> str | None:
    """The address at which the NIC with this MAC can be reached: IPv4 if it has one."""
    found = []
    for nic in nics:
        if (nic.get("mac-address") or nic.get("hwaddr", "")).lower() != mac:
            continue
        for text in nic.get("ip-addresses") or (nic.get("inet", ""), nic.get("inet6", "")):
            try:
                address = ip_interface(text).ip
            except ValueError:
                continue
            # Python takes any text after a % for a zone, and it would end up on ssh's command line.
            unusable = address.is_link_local or address.is_multicast or address.is_unspecified
            if not unusable and "%" not in text:
                found.append(address)
    best = min(found, key=lambda address: (address.is_loopback, address.version), default=None)
    return None if best is None else str(best)


def _mappings(value: object) -> list[Mapping[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
