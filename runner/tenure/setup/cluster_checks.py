"""The checks of `doctor` that ask the cluster. They only read."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property

from tenure.errors import TenureError
from tenure.lifecycle.context import Context
from tenure.model.vm import Vm
from tenure.proxmox import discovery, privileges
from tenure.proxmox.privileges import Grant, pveum
from tenure.proxmox.storage import Storage, storages
from tenure.setup import required_grants
from tenure.setup.findings import Finding, failure, from_error, guarded, ok, warning
from tenure.setup.image_checks import ImageChecks
from tenure.setup.network_checks import check_ipfilter

_ON_A_NODE = "As root on a node, run:"
_STAGE_OF_ERROR = {
    "untrusted_certificate": "TLS",
    "bad_ca_file": "TLS",
    "unreachable": "connection",
    "no_answer": "connection",
    "not_proxmox": "connection",
}
_MOST_NAMED = 5


def check_cluster(context: Context, vms: Sequence[Vm]) -> Iterator[Finding]:
    access = context.site.proxmox
    try:
        proxmox = context.proxmox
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
        yield from guarded("cluster", _Inspection(context, version.major).run(vms))


class _Inspection:
    def __init__(self, context: Context, version: int) -> None:
        self._site = context.site
        self._proxmox = context.proxmox
        self._images = ImageChecks(context)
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
        is_faulty = False
        for finding in self._check_all_but_images(vms):
            is_faulty |= finding.status == "failed"
            yield finding
        for name in self._site.images if self._online else ():
            vmids = {guest.ref.vmid for guest in self._listed.get(name, ())}
            templates = [
                guest
                for guest in self._templates
                if guest.ref.vmid in vmids and guest.flag("template") and not guest.is_container
            ]
            findings = self._images.check(name, templates, cluster_is_faulty=is_faulty)
            yield from guarded("images", findings)

    def _check_all_but_images(self, vms: Sequence[Vm]) -> Iterator[Finding]:
        yield from guarded("nodes", self._check_nodes(), ", ".join(self._online))
        yield from guarded("privileges", self._check_privileges())
        yield from guarded("pool", self._check_pool())
        yield from guarded("guests", self._check_guests(vms))
        yield from guarded("guests", self._check_adopted(vms))
        yield from guarded("ipfilter", check_ipfilter(self._proxmox, self._site))
        if self._online:
            yield from guarded("storages", self._check_storages())
            bridges = sorted({link.bridge for link in self._needs.links})
            yield from guarded("bridges", self._check_bridges(bridges))

    @cached_property
    def _storages(self) -> dict[str, dict[str, Storage]]:
        answers = self._proxmox.each(
            lambda node: storages(self._proxmox, node, "images,rootdir"), self._online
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
                yield report(
                    "nodes", f"{node} is offline.", "Its VMs cannot be changed until it is back."
                )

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
            lacks = f"The token lacks {', '.join(missing)} on {grant.path}"
            if grant.role in privileges.OPTIONAL:
                message = (
                    f"{lacks}, so it cannot {grant.role.purpose}. "
                    "Everything else works without that."
                )
                yield warning("privileges", message, _ON_A_NODE, *self._lines(grant))
                continue
            self._ungranted.add(grant.path)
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
                hint = f"Check that name first: the token cannot see whether it exists. {hint}"
            message = f"{lacks}, needed to {grant.role.purpose}."
            yield failure("privileges", message, hint, *self._lines(grant))
        if not any(answers):
            total = sum(len(grant.role.privileges) for grant in grants)
            yield ok("privileges", f"the token has all {total}, on {len(grants)} paths")
        elif all(answers) and access.token_id:
            note = privileges.separation_note(access.token_id)
            yield warning("privileges", "The token has none of the privileges that it needs.", note)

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

    def _check_adopted(self, vms: Sequence[Vm]) -> Iterator[Finding]:
        """An adopted guest may use a bridge or a storage that the site does not name."""
        listing = self._listing
        listed = (
            listing.guests[vm.vmid] for vm in vms if not vm.image and vm.vmid in listing.guests
        )
        guests = required_grants.read_guests(self._proxmox, listing, listed)
        links = {link for guest in guests for link in privileges.links_of(guest)}
        homes = {name for guest in guests for name in privileges.storages_of(guest)}
        for grant in privileges.missing_grants(
            self._proxmox,
            tuple(sorted(links.difference(self._needs.links))),
            tuple(sorted(homes.difference(self._needs.storages))),
        ):
            needed = ", ".join(grant.role.privileges)
            message = f"The token needs {needed} on {grant.path} to change adopted guests."
            note = required_grants.zone_note((k for k in links if k.path() == grant.path), {})
            yield warning("guests", message, f"{note} {_ON_A_NODE}".strip(), *self._lines(grant))

    def _check_storages(self) -> Iterator[Finding]:
        fine = []
        for name in self._needs.storages:
            if any(name in there for there in self._storages.values()):
                fine.append(name)
            elif other := self._storage_for_files(name):
                line = f"pvesm set {name} --content {','.join((*other.content, 'images'))}"
                yield failure(
                    "storages", f"The storage {name} is not set up for VM disks.", _ON_A_NODE, line
                )
            elif f"/storage/{name}" not in self._ungranted:
                hint = (
                    "Correct the name in the site file, or see why with `pvesm status` on a node."
                )
                yield failure("storages", f"No node has an active storage {name}.", hint)
        if fine:
            yield ok("storages", ", ".join(fine))

    def _storage_for_files(self, name: str) -> Storage | None:
        return storages(self._proxmox, self._online[0], "iso,vztmpl,snippets,backup").get(name)

    def _check_bridges(self, names: list[str]) -> Iterator[Finding]:
        fine = []
        for name in names:
            without = [node for node, there in self._bridges.items() if name not in there]
            if not without:
                fine.append(name)
            elif not any(name in path.split("/") for path in self._ungranted):
                report = failure if without == self._online else warning
                message = f"There is no bridge {name} on {', '.join(without)}."
                hint = "Create it there, correct the name, or leave the node out of proxmox.nodes."
                yield report("bridges", message, hint)
        if fine:
            yield ok("bridges", ", ".join(fine))
