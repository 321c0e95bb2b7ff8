"""The checks of `doctor` that ask the cluster. They only read."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property

from tenure.clock import Clock
from tenure.errors import TenureError
from tenure.model.site import Image, Site
from tenure.model.sitefile import SiteFile
from tenure.model.vm import Vm
from tenure.proxmox import discovery, privileges, properties
from tenure.proxmox.client import Proxmox
from tenure.proxmox.guest import Guest
from tenure.proxmox.privileges import Grant, pveum
from tenure.proxmox.storage import Storage, storages, volumes
from tenure.setup import required_grants
from tenure.setup.findings import Finding, failure, from_error, guarded, ok, warning

_ON_A_NODE = "As root on a node, run:"
_STAGE_OF_ERROR = {
    "untrusted_certificate": "TLS",
    "bad_ca_file": "TLS",
    "unreachable": "connection",
    "no_answer": "connection",
    "not_proxmox": "connection",
}
_MOST_NAMED = 5


def check_cluster(file: SiteFile, clock: Clock, vms: Sequence[Vm]) -> Iterator[Finding]:
    access = file.site.proxmox
    try:
        proxmox = Proxmox.of_site(file, clock)
        version = discovery.version(proxmox)
    except TenureError as error:
        yield from_error(_STAGE_OF_ERROR.get(error.code, "login"), error)
        return
    if access.insecure:
        hint = "Replace proxmox.insecure with ca_file: a copy of /etc/pve/pve-root-ca.pem."
        yield warning("TLS", "The certificate is not checked, so the token can be stolen.", hint)
    else:
        way = "its fingerprint" if access.fingerprint else access.ca_file or "this machine's CAs"
        yield ok("TLS", f"{proxmox.api.url}, verified by {way}")
    yield ok("login", access.token_id or str(access.user))
    with closing(proxmox.api):
        if version.major < privileges.OLDEST_VERSION:
            yield failure("version", f"Proxmox VE {version.text} is too old.", "Upgrade it to 8.")
            return
        if version.major > privileges.NEWEST_VERSION:
            message = f"Proxmox VE {version.text} is newer than this tenure."
            yield warning("version", message, "Try it with `tenure doctor --exercise`.")
        else:
            yield ok("version", f"Proxmox VE {version.text}")
        yield from guarded("cluster", _Inspection(file.site, proxmox, version.major).run(vms))


class _Inspection:
    def __init__(self, site: Site, proxmox: Proxmox, version: int) -> None:
        self._site = site
        self._proxmox = proxmox
        self._version = version
        self._ungranted: set[str] = set()
        """What a missing privilege hides is not reported as missing too."""

    def run(self, vms: Sequence[Vm]) -> Iterator[Finding]:
        self._listing = listing = self._proxmox.listing()
        self._nodes = sorted(self._site.proxmox.nodes or listing.nodes)
        self._online = [n for n in self._nodes if n in listing.nodes and listing.is_online(n)]
        self._listed = {
            name: listing.known_as(image.template)
            for name, image in self._site.images.items()
            if image.template
        }
        listed = (guest for guests in self._listed.values() for guest in guests)
        self._templates = required_grants.read_guests(self._proxmox, listing, listed)
        wanted = required_grants.required_grants_of(self._site, self._templates)
        # A template that is gone needs no grant. One that is only hidden does.
        there = (v for v in wanted.templates if not self._proxmox.vmid_is_free(v))
        self._needs = replace(wanted, templates=tuple(there))
        yield from guarded("nodes", self._check_nodes(), ", ".join(self._online))
        yield from guarded("privileges", self._check_privileges())
        yield from guarded("pool", self._check_pool())
        yield from guarded("guests", self._check_guests(vms))
        if self._online:
            for name, image in self._site.images.items():
                yield from guarded("images", self._check_image(name, image))
            yield from guarded("storages", self._check_storages())
            bridges = sorted({link.bridge for link in wanted.links})
            yield from guarded("bridges", self._check_bridges(bridges))

    @cached_property
    def _storages(self) -> dict[str, dict[str, Storage]]:
        answers = self._proxmox.each(
            lambda node: storages(self._proxmox, node, "images,rootdir,iso,vztmpl"), self._online
        )
        return dict(zip(self._online, answers, strict=True))

    @cached_property
    def _bridges(self) -> dict[str, dict[str, bool]]:
        answers = self._proxmox.each(
            lambda node: discovery.bridges(self._proxmox, node), self._online
        )
        return dict(zip(self._online, answers, strict=True))

    @cached_property
    def _roles(self) -> dict[str, set[str]]:
        return discovery.roles(self._proxmox)

    def _lines(self, grant: Grant) -> list[str]:
        lines = privileges.grant_lines([grant], privileges.user_of(self._site.proxmox), self._roles)
        # Later findings build on these lines: a role cannot be added twice.
        self._roles[grant.role.name] = set(grant.role.privileges)
        return lines

    def _check_nodes(self) -> Iterator[Finding]:
        for node in self._nodes:
            if node not in self._listing.nodes:
                hint = f"In proxmox.nodes, choose from {', '.join(self._listing.nodes)}."
                yield failure("nodes", f"The cluster has no node {node}.", hint)
            elif node not in self._online:
                report = warning if self._online else failure
                yield report("nodes", f"{node} is offline.", "Its VMs must wait until it is back.")

    def _check_privileges(self) -> Iterator[Finding]:
        access, links = self._site.proxmox, self._needs.links
        vnets = {name for there in self._bridges.values() for name in there if there[name]}
        zones = required_grants.zones_of(self._proxmox, links, vnets)
        grants = privileges.grants_to_look(self._online)
        grants += self._needs.grants(self._version, access.pool, zones)
        answers = self._proxmox.each(lambda grant: grant.missing(self._proxmox), grants)
        for grant, missing in zip(grants, answers, strict=True):
            if not missing:
                continue
            self._ungranted.add(grant.path)
            lacks = f"The token lacks {', '.join(missing)} on {grant.path}"
            if missing == [privileges.AGENT_ON_8]:
                message = f"{lacks}, so it cannot learn a VM's DHCP address."
                yield warning("privileges", message, _ON_A_NODE, *self._lines(grant))
                continue
            hint = _ON_A_NODE
            if grant.role is privileges.NETWORK:
                named = (link for link in links if link.bridge in grant.path.split("/"))
                hint = f"{required_grants.zone_note(named, zones)} {hint}".strip()
            is_named_by_site = grant.path.startswith(("/pool/", "/storage/", "/sdn/"))
            if is_named_by_site and len(missing) == len(grant.role.privileges):
                hint = f"Check that name first: the token cannot see if it exists. {hint}"
            message = f"{lacks}, needed to {grant.role.purpose}."
            yield failure("privileges", message, hint, *self._lines(grant))
        if not any(answers):
            total = sum(len(grant.role.privileges) for grant in grants)
            yield ok("privileges", f"all {total} are held, on {len(grants)} paths")
        elif all(answers) and access.token_id:
            note = privileges.separation_note(access.token_id)
            yield warning("privileges", "No grant reaches the token.", note)

    def _check_pool(self) -> Iterator[Finding]:
        if not (pool := self._site.proxmox.pool):
            hint = "Set proxmox.pool, and grant TenureGuest on that pool only."
            yield warning("pool", "With no pool, the token may change every guest.", hint)
        elif pool in discovery.pools(self._proxmox):
            yield ok("pool", pool)
        elif f"/pool/{pool}" not in self._ungranted:
            yield failure(
                "pool", f"There is no pool {pool}.", _ON_A_NODE, pveum("pool", "add", pool)
            )

    def _check_guests(self, vms: Sequence[Vm]) -> Iterator[Finding]:
        """An adopted guest may be out of the token's reach."""
        pool, guests = self._site.proxmox.pool, self._listing.guests
        if not pool or f"/pool/{pool}" in self._ungranted:
            return
        role = privileges.guest_role(self._version)

        def out_of_reach(vm: Vm) -> bool:
            missing = Grant(role, f"/vms/{vm.vmid}").missing(self._proxmox)
            return bool(set(missing) - {"Pool.Audit", privileges.AGENT_ON_8})

        outside = [vm for vm in vms if vm.vmid in guests and guests[vm.vmid].pool != pool]
        verdicts = self._proxmox.each(out_of_reach, outside)
        if stray := [vm for vm, verdict in zip(outside, verdicts, strict=True) if verdict]:
            names = ", ".join(vm.name for vm in stray[:_MOST_NAMED])
            more = f" and {len(stray) - _MOST_NAMED} more" if len(stray) > _MOST_NAMED else ""
            line = privileges.line_to_pool(pool, (vm.vmid for vm in stray))
            yield warning("guests", f"The token cannot manage {names}{more}.", _ON_A_NODE, line)

    def _check_image(self, name: str, image: Image) -> Iterator[Finding]:
        if not image.template:
            yield from self._check_file(name, image)
            return
        vmids = {guest.ref.vmid for guest in self._listed[name]}
        readable = [template for template in self._templates if template.ref.vmid in vmids]
        if not vmids:
            message = f"{name}: the token sees no template {image.template}."
            yield failure("images", message, f"Make it, or correct images.{name}.template.")
        elif not readable:
            message = f"{name}: its template is on a node that is offline."
            yield warning("images", message, "It cannot be cloned until the node is back.")
        for template in readable:
            where = f"{name}: template {template.ref.vmid} on {template.ref.node}"
            yield from guarded("images", self._check_template(name, template), where)

    def _check_template(self, name: str, template: Guest) -> Iterator[Finding]:
        vmid = template.ref.vmid
        subject = f"{name}: template {vmid}"
        on_its_node = f"As root on {template.ref.node}, run:"
        if template.is_container or not template.flag("template"):
            hint = f"Correct images.{name}.template, or make a VM one with `qm template VMID`."
            yield failure("images", f"{name}: guest {vmid} is not a VM template.", hint)
            return
        if not template.has_cloud_init:
            slots = ("ide2", "ide0", "ide3", "ide1", "sata5", "scsi30")
            slot = next((slot for slot in slots if slot not in template.config), slots[-1])
            storage = next(iter(required_grants.storages_of(template)), "STORAGE")
            message = f"{subject} has no cloud-init drive, so it may ignore keys and addresses."
            hint = f"See that its system has cloud-init. {on_its_node}"
            yield warning("images", message, hint, f"qm set {vmid} --{slot} {storage}:cloudinit")
        networks = self._site.networks.values()
        on_dhcp = not networks or not all(network.subnet for network in networks)
        if on_dhcp and not (template.agent_enabled or self._site.defaults.agent):
            message = f"{subject} has no guest agent, so a DHCP address stays unknown."
            hint = f"See that its system has qemu-guest-agent. {on_its_node}"
            yield warning("images", message, hint, f"qm set {vmid} --agent 1")
        if template.text("cipassword"):
            message = f"{subject} has a password, which every clone inherits."
            yield warning("images", message, on_its_node, f"qm set {vmid} --delete cipassword")
        options = self._site.images[name].options or {}
        snippets = properties.parse(options.get("cicustom", template.text("cicustom")))
        for kind, lost in (("user", "the login and keys"), ("network", "the address")):
            if kind in snippets:
                message = f"{subject}: its cicustom {kind} data replaces {lost} that tenure sets."
                yield warning("images", message, "Move the snippet's content to vendor data.")
        listed_pool = self._listing.guests[vmid].pool
        if listed_pool and listed_pool == self._site.proxmox.pool:
            message = f"{subject} is in the pool {listed_pool}, where the token could delete it."
            line = pveum("pool", "modify", listed_pool, "--vms", str(vmid), "--delete", "1")
            yield warning("images", message, _ON_A_NODE, line)

    def _check_file(self, name: str, image: Image) -> Iterator[Finding]:
        wanted, content = (image.iso, "iso") if image.iso else (str(image.ostemplate), "vztmpl")
        if f"/storage/{wanted.partition(':')[0]}" in self._ungranted:
            return
        for node, there in self._storages.items():
            for storage in (s.name for s in there.values() if content in s.content):
                for volume in volumes(self._proxmox, node, storage, content):
                    if wanted in (volume, volume.rpartition("/")[2]):
                        yield ok("images", f"{name}: {volume}")
                        return
        hint = "Upload it, and name it with its storage, such as local:iso/name.iso."
        yield failure("images", f"{name}: the token finds {wanted} on no node.", hint)

    def _check_storages(self) -> Iterator[Finding]:
        fine = []
        for name in self._needs.storages:
            copies = [there[name] for there in self._storages.values() if name in there]
            if any({"images", "rootdir"} & set(storage.content) for storage in copies):
                fine.append(name)
            elif copies:
                content = ",".join((*copies[0].content, "images"))
                line = f"pvesm set {name} --content {content}"
                yield failure("storages", f"{name} does not hold disks.", _ON_A_NODE, line)
            elif f"/storage/{name}" not in self._ungranted:
                hint = (
                    "Correct the name in the site file, or see why with `pvesm status` on a node."
                )
                yield failure("storages", f"No node has an active storage {name}.", hint)
        if fine:
            yield ok("storages", ", ".join(fine))

    def _check_bridges(self, names: list[str]) -> Iterator[Finding]:
        fine = []
        for name in names:
            without = [node for node, there in self._bridges.items() if name not in there]
            if not without:
                fine.append(name)
            elif not any(name in path.split("/") for path in self._ungranted):
                report = failure if without == self._online else warning
                message = f"There is no bridge {name} on {', '.join(without)}."
                hint = "Make it there, correct the name, or leave the node out of proxmox.nodes."
                yield report("bridges", message, hint)
        if fine:
            yield ok("bridges", ", ".join(fine))
