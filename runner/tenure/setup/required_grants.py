"""What a site uses of its cluster, and so what its token must be granted."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tenure.model.site import Site
from tenure.proxmox import discovery, privileges
from tenure.proxmox.client import Proxmox
from tenure.proxmox.guest import Guest
from tenure.proxmox.listing import ListedGuest, Listing
from tenure.proxmox.privileges import Grant, Link, links_of, storages_of

DEFAULT_BRIDGE = "vmbr0"


@dataclass(frozen=True)
class RequiredGrants:
    templates: tuple[int, ...]
    storages: tuple[str, ...]
    """Where disks are made."""
    file_storages: tuple[str, ...]
    """Storages that are only read."""
    links: tuple[Link, ...]

    def grants(self, version: int, pool: str | None, zones: Mapping[str, str]) -> list[Grant]:
        def path(link: Link) -> str:
            return link.path(zones.get(link.bridge, discovery.LOCAL_ZONE))

        # A grant on a whole bridge passes down to its VLANs.
        covered: dict[Link, list[str]] = defaultdict(list)
        for link in self.links:
            covered[Link(link.bridge) if Link(link.bridge) in self.links else link].append(
                path(link)
            )
        return [
            Grant(privileges.guest_role(version), privileges.guests_path(pool)),
            *(Grant(role, privileges.guests_path(pool)) for role in privileges.OPTIONAL),
            *(Grant(privileges.TEMPLATE, f"/vms/{vmid}") for vmid in self.templates),
            *(Grant(privileges.STORAGE, f"/storage/{name}") for name in self.storages),
            *(Grant(privileges.FILES, f"/storage/{name}") for name in self.file_storages),
            *(Grant(privileges.NETWORK, path(link), tuple(on)) for link, on in covered.items()),
        ]


def required_grants_of(site: Site, templates: Sequence[Guest]) -> RequiredGrants:
    images = site.images.values()
    # By the site as well: a template that the token cannot see needs its grant most of all.
    vmids = {int(name) for image in images if (name := image.template or "").isdecimal()}
    storages = {
        *(name for template in templates for name in storages_of(template)),
        *(template.text("vmstatestorage") for template in templates),
        *(disk.storage for disk in site.defaults.disks or ()),
        *(image.storage for image in images),
        *(site.proxmox.storages or ()),
        site.defaults.storage,
    }
    files = (image.iso or image.ostemplate or "" for image in images)
    file_storages = {file.partition(":")[0] for file in files if ":" in file}
    # Unless the token sees that a mounted ISO is shared, its template's clones stay on one node.
    file_storages |= {drive.storage for each in templates for drive in each.drives if drive.storage}
    links = {link for template in templates for link in links_of(template)}
    links |= {Link(network.bridge, str(network.vlan or "")) for network in site.networks.values()}
    if not site.networks and not all(image.template for image in images):
        links.add(Link(DEFAULT_BRIDGE))
    return RequiredGrants(
        tuple(sorted(vmids | {template.ref.vmid for template in templates})),
        tuple(sorted(filter(None, storages))),
        tuple(sorted(file_storages - storages)),
        tuple(sorted(links)),
    )


def read_guests(proxmox: Proxmox, listing: Listing, listed: Iterable[ListedGuest]) -> list[Guest]:
    refs = sorted({guest.ref for guest in listed}, key=lambda ref: ref.vmid)
    return proxmox.each(proxmox.guest, (ref for ref in refs if listing.is_online(ref.node)))


def zones_of(proxmox: Proxmox, links: Iterable[Link], vnets: set[str]) -> dict[str, str]:
    """The SDN zone of each VNet. The token may not read the zones, so its own grants must tell."""
    below = [path.split("/")[3:5] for path in discovery.acl_paths(proxmox) if "/sdn/zones/" in path]
    paths = [parts for parts in below if parts[0] != discovery.LOCAL_ZONE]
    zones = {}
    for link in links:
        exact = [parts[0] for parts in paths if parts[1:] == [link.bridge]]
        whole = [parts[0] for parts in paths if not parts[1:] and link.bridge in vnets]
        if found := exact or whole:
            zones[link.bridge] = found[0]
    return zones


def zone_note(links: Iterable[Link], zones: Mapping[str, str]) -> str:
    unusual = {link.bridge for link in links if not link.bridge.startswith("vmbr")} - zones.keys()
    if not unusual:
        return ""
    names = " or ".join(sorted(unusual))
    return f"If {names} is an SDN VNet, write its zone instead of {discovery.LOCAL_ZONE}."
