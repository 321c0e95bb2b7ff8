"""The one table of what the token needs. `init` prints it, and `doctor` checks it."""

import re
import shlex
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

from tenure.errors import InvalidError
from tenure.model.cluster import ProxmoxAccess
from tenure.proxmox import discovery
from tenure.proxmox.client import Proxmox
from tenure.proxmox.guest import Guest

OLDEST_VERSION, NEWEST_VERSION = 8, 9
# How version 8 lets a token ask a guest for its address. A site with static ones can do without.
AGENT_ON_8 = "VM.Monitor"
_GUEST_ROLE = "TenureGuest"


@dataclass(frozen=True)
class Role:
    name: str
    purpose: str
    privileges: tuple[str, ...]


AUDIT = Role("TenureAudit", "see every guest's name and address", ("VM.Audit",))
NODES = Role("TenureNodes", "find the node with the most free memory", ("Sys.Audit",))
# A grant on a deeper path replaces those above it, so VM.Audit is repeated.
TEMPLATE = Role("TenureTemplate", "clone a template", ("VM.Audit", "VM.Clone"))
STORAGE = Role("TenureStorage", "create disks", ("Datastore.AllocateSpace", "Datastore.Audit"))
FILES = Role("TenureFiles", "read ISOs and container templates", ("Datastore.Audit",))
NETWORK = Role("TenureNetwork", "connect guests to a network", ("SDN.Use",))

CONSOLE = Role("TenureConsole", "open consoles", ("VM.Console",))
CLONE = Role("TenureClone", "clone users' VMs", ("VM.Clone",))
OPTIONAL = (CONSOLE, CLONE)
"""Roles on the pool that a site can do without. Only the command that needs one then fails."""


def guest_role(version: int) -> Role:
    """Each version rejects the other's name for the use of the guest agent."""
    areas = ("CDROM", "CPU", "Cloudinit", "Disk", "HWType", "Memory", "Network", "Options")
    return Role(
        _GUEST_ROLE,
        "create and change its own guests",
        (
            *("Pool.Audit", "VM.Allocate", "VM.Audit", "VM.PowerMgmt", "VM.Snapshot"),
            *(f"VM.Config.{area}" for area in areas),
            "VM.GuestAgent.Audit" if version > 8 else AGENT_ON_8,
        ),
    )


@dataclass(frozen=True)
class Grant:
    role: Role
    path: str
    checked_on: tuple[str, ...] = ()
    """Where it must take effect, if that is not just `path`."""

    def missing(self, proxmox: Proxmox) -> list[str]:
        held = set.intersection(*map(proxmox.privileges, self.checked_on or (self.path,)))
        return [privilege for privilege in self.role.privileges if privilege not in held]


@dataclass(frozen=True, order=True)
class Link:
    """A bridge, or one VLAN of it. Each has an ACL path of its own."""

    bridge: str
    vlan: str = ""

    def path(self, zone: str = discovery.LOCAL_ZONE) -> str:
        return f"/sdn/zones/{zone}/{self.bridge}/{self.vlan}".rstrip("/")


def links_of(guest: Guest, slots: Container[str] | None = None) -> list[Link]:
    """What Proxmox asks SDN.Use for, on all of a guest's NICs or on those in `slots`."""
    return [
        Link(nic["bridge"], vlan)
        for slot, nic in guest.nics.items()
        if "bridge" in nic and (slots is None or slot in slots)
        for vlan in _vlans_to_grant(nic)
    ]


def _vlans_to_grant(nic: Mapping[str, str]) -> list[str]:
    """A range of VLANs gets one grant, on the whole bridge."""
    tag, trunks = nic.get("tag", ""), nic.get("trunks", "")
    return [""] if not tag or "-" in trunks else [tag, *re.findall(r"\d+", trunks)]


def may_use_link(proxmox: Proxmox, link: Link) -> bool:
    """The token cannot read a VNet's zone, so each zone in which it has a grant is tried."""
    if "SDN.Use" in proxmox.privileges(link.path()):
        return True
    paths = discovery.acl_paths(proxmox)
    zones = {path.split("/")[3] for path in paths if path.startswith("/sdn/zones/")}
    return any("SDN.Use" in proxmox.privileges(link.path(zone)) for zone in zones)


def missing_grants(
    proxmox: Proxmox, links: tuple[Link, ...], storages: tuple[str, ...]
) -> list[Grant]:
    """The grants that the token lacks on these bridges and storages."""
    on_storages = (Grant(STORAGE, f"/storage/{name}") for name in dict.fromkeys(storages))
    return [
        *(
            Grant(NETWORK, link.path())
            for link in dict.fromkeys(links)
            if not may_use_link(proxmox, link)
        ),
        *(grant for grant in on_storages if grant.missing(proxmox)),
    ]


def guests_path(pool: str | None) -> str:
    return f"/pool/{pool}" if pool else "/vms"


def require_optional(proxmox: Proxmox, access: ProxmoxAccess, role: Role, vmid: int) -> None:
    """Fail with the lines that grant one of the `OPTIONAL` roles, unless it holds on this guest."""
    if missing := Grant(role, f"/vms/{vmid}").missing(proxmox):
        grant = Grant(role, guests_path(access.pool))
        if not grant.missing(proxmox):  # The guest has grants of its own, or is outside the pool.
            grant = Grant(role, f"/vms/{vmid}")
        lines = grant_lines([grant], user_of(access), discovery.roles(proxmox))
        raise InvalidError(
            "missing_privilege",
            f"The token lacks {', '.join(missing)} on {grant.path}, needed to {role.purpose}.",
            f"An admin can grant it. As root on a node, run: {'; '.join(lines)}",
        )


def storages_of(guest: Guest) -> list[str]:
    return [drive.storage for drive in guest.own_drives if drive.storage]


def grants_to_look(nodes: Iterable[str] = ()) -> list[Grant]:
    """These only read, and are the same on every version and every site."""
    return [Grant(AUDIT, "/vms"), Grant(NODES, "/nodes", tuple(f"/nodes/{n}" for n in nodes))]


def user_of(access: ProxmoxAccess) -> str:
    return access.token_id.rpartition("!")[0] if access.token_id else str(access.user)


def pveum(*words: str) -> str:
    return shlex.join(("pveum", *words))


def grant_lines(grants: Iterable[Grant], user: str, known: Mapping[str, set[str]]) -> list[str]:
    """The lines that make these grants on a cluster that has the roles in `known`."""
    grants, lines = list(grants), []
    for role in dict.fromkeys(grant.role for grant in grants):
        if role.name not in known:
            lines.append(pveum("role", "add", role.name, "--privs", ",".join(role.privileges)))
        elif lacking := ",".join(p for p in role.privileges if p not in known[role.name]):
            lines.append(pveum("role", "modify", role.name, "--append", "1", "--privs", lacking))
    return lines + [_acl_line(grant.path, user, grant.role.name) for grant in grants]


def line_to_manage(access: ProxmoxAccess, vmid: int) -> str:
    """What lets the token change a guest that it did not make."""
    if access.pool:
        return line_to_pool(access.pool, [vmid])
    return _acl_line(f"/vms/{vmid}", user_of(access), _GUEST_ROLE)


def line_to_pool(pool: str, vmids: Iterable[int]) -> str:
    return pveum("pool", "modify", pool, "--vms", ",".join(map(str, vmids)), "--allow-move", "1")


def _acl_line(path: str, user: str, role: str) -> str:
    return pveum("acl", "modify", path, "--users", user, "--roles", role)


def separation_note(token_id: str) -> str:
    return (
        "If the token has privilege separation, "
        f"run each acl command again with --tokens {shlex.quote(token_id)} instead of --users."
    )
