"""The steps of `tenure init`. On a terminal, it asks for what the flags leave out.

The admin runs commands on a node twice. A cluster shows its version and templates only after a
login, so the first commands make a read-only token, and the second grant what the site needs.
"""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from ipaddress import ip_network
from itertools import count, islice
from pathlib import Path
from typing import Protocol

from tenure.clock import Clock
from tenure.errors import InvalidError
from tenure.model.cluster import ProxmoxAccess
from tenure.model.network import Network
from tenure.model.request import VmRequest
from tenure.model.textfile import expand_home, read_secret, read_text
from tenure.model.units import parse_duration
from tenure.model.validation import validate
from tenure.proxmox import discovery, privileges
from tenure.proxmox.client import Proxmox
from tenure.proxmox.connection import Connection
from tenure.proxmox.guest import Guest
from tenure.proxmox.privileges import grant_lines, pveum, user_of
from tenure.setup import required_grants, template
from tenure.setup.draft import TOKEN_FILE, Draft, Values, in_the_way

_SAMPLED_GUESTS = 20
_OFF = "none"
_USUAL_STORAGE = "local-lvm"


class Dialogue(Protocol):
    @property
    def interactive(self) -> bool: ...

    def tell(self, text: str) -> None: ...

    def give_lines(self, heading: str, lines: Sequence[str]) -> None:
        """Show commands that are to be run on a node."""

    def ask(self, question: str, default: str = "") -> str: ...

    def ask_secret(self, question: str) -> str: ...


@dataclass(frozen=True)
class Given:
    token_id: str
    pool: str
    url: str | None
    fingerprint: str | None
    ca_file: Path | None
    secret: str | None
    templates: Sequence[int]
    storage: str | None
    network: Values
    engine: str | None
    proxy: str | None = None
    exclusive: bool | None = None
    trash: str | None = None
    transfers: str | None = None


def set_up(path: Path, admin: str, given: Given, dialogue: Dialogue) -> None:
    if os.path.lexists(path):
        raise in_the_way(path)
    # Before anything is asked: Proxmox shows a token's secret only once.
    _check_names(given.storage, given.network.get("bridge"))
    if given.trash not in (None, _OFF):
        _check_trash(str(given.trash))
    if given.exclusive and not given.network.get("subnet") and not dialogue.interactive:
        raise InvalidError("bad_value", "--exclusive needs a subnet.", "Give --subnet and --range.")
    if given.ca_file:
        read_text(expand_home(given.ca_file))
    if flags := {key: value for key, value in given.network.items() if value}:
        _checked({"bridge": required_grants.DEFAULT_BRIDGE} | flags)
    secret = given.secret
    if os.path.lexists(token := path.with_name(TOKEN_FILE)):
        if secret not in (None, secret := read_secret(token)):
            raise in_the_way(token)
        dialogue.tell(f"Using the token's secret in {token}.")
    values = _reach(given, dialogue)
    access = validate(ProxmoxAccess, values)
    secret, proxmox = _log_in(access, secret, dialogue)
    with closing(proxmox.api):
        version = discovery.version(proxmox)
        if version.major < privileges.OLDEST_VERSION:
            message = f"This is Proxmox VE {version.text}, and tenure needs 8 or later."
            raise InvalidError("old_proxmox", message, "Upgrade the cluster first.")
        dialogue.tell(f"Logged in to Proxmox VE {version.text}.")
        _await_read_access(proxmox, access, dialogue)
        found = _choose_templates(proxmox, given, dialogue)
        templates = found or [_plan_template(proxmox, given, dialogue)]
        network = _choose_network(templates[0], given.network, dialogue)
        network = _with_exclusive(network, given.exclusive, dialogue)
        # The planned template is made on the chosen storage, so its clones can be linked.
        storage = given.storage if found else None
        draft = Draft(
            values,
            admin,
            templates,
            network,
            storage,
            given.engine,
            _choose_safety(given, dialogue),
        )
        lines = _remaining_lines(
            proxmox, access, version, required_grants.required_grants_of(draft.site(), templates)
        )
    draft.write(path, secret)
    dialogue.tell(f"Wrote {path}, with {admin} as admin. The token's secret is in the same folder.")
    if not found:
        heading = "Make a template from Debian's cloud image. As root on a node, run:"
        dialogue.give_lines(heading, template.qm_lines(templates[0]))
    heading = f"Let the token create VMs in the pool {access.pool}. As root on a node, run:"
    dialogue.give_lines(heading, lines)
    build = "" if given.engine == "none" else "`tenure ee build`, "
    dialogue.tell(f"Then run these on this host: {build}`tenure doctor` and `tenure create NAME`.")


def _reach(given: Given, dialogue: Dialogue) -> Values:
    """The site's `proxmox` keys, once it is settled which certificate to trust."""
    url = given.url or dialogue.ask("Address of a Proxmox node, such as pve1.example.org")
    if not url:
        raise InvalidError("usage", "init needs the address of a node.", "Give it with --url.")
    ca_file = str(expand_home(given.ca_file).absolute()) if given.ca_file else None
    values = {"url": url, "token_id": given.token_id, "pool": given.pool, "ca_file": ca_file}
    values["proxy"] = given.proxy
    access = validate(ProxmoxAccess, values | {"fingerprint": given.fingerprint})
    values["url"] = " ".join(access.url)
    seen = discovery.certificate_of(access)
    dialogue.tell(f"The certificate of {access.url[0]} has the SHA-256 fingerprint")
    # It is too long for one line of a terminal. Elsewhere it must stay easy to copy.
    halves = f"  {seen.fingerprint[:48]}\n  {seen.fingerprint[48:]}"
    dialogue.tell(halves if dialogue.interactive else seen.fingerprint)
    compare = "Compare it with what `pvenode cert info` shows on the node"
    if access.fingerprint:
        if access.fingerprint != seen.fingerprint.replace(":", "").lower():
            message = "The certificate does not have the fingerprint that was given."
            raise InvalidError("untrusted_certificate", message, f"{compare}.")
    elif ca_file or seen.trusted:
        # A CA goes on vouching for a renewed certificate. A pinned one would fail then.
        return values
    elif dialogue.ask(f"{compare}. Is it the same? [y/N]").lower() not in ("y", "yes"):
        hint = f"{compare}, and give it with --fingerprint, or give --ca-file."
        raise InvalidError("untrusted_certificate", "The certificate is not confirmed.", hint)
    return values | {"fingerprint": seen.fingerprint}


def _log_in(access: ProxmoxAccess, secret: str | None, dialogue: Dialogue) -> tuple[str, Proxmox]:
    def attempt(secret: str) -> tuple[str, Proxmox]:
        proxmox = Proxmox(Connection(access, secret, access.ca_file, Clock()), access)
        discovery.version(proxmox)
        return secret, proxmox

    if secret:
        return attempt(secret)
    user, _, name = str(access.token_id).rpartition("!")
    lines = [
        pveum("user", "add", user),
        *grant_lines(privileges.grants_to_look(), user, {}),
        pveum("user", "token", "add", user, name, "--privsep", "0"),
    ]
    dialogue.give_lines("Create a read-only token. As root on a node, run:", lines)
    while secret := dialogue.ask_secret("The token's secret, shown there as `value`"):
        try:
            return attempt(secret)
        except InvalidError as error:
            if error.code not in ("login_failed", "bad_secret"):
                raise
            dialogue.tell(str(error))
    raise InvalidError(
        "needs_token",
        "init needs the token's secret to continue.",
        "Save it in a file, and run init again with --token-secret-file.",
    )


def _await_read_access(proxmox: Proxmox, access: ProxmoxAccess, dialogue: Dialogue) -> None:
    wanted = privileges.grants_to_look(proxmox.listing().nodes)
    while lacking := [grant for grant in wanted if grant.missing(proxmox)]:
        lines = grant_lines(lacking, user_of(access), discovery.roles(proxmox))
        dialogue.give_lines("Let the token see the cluster. As root on a node, run:", lines)
        dialogue.tell(privileges.separation_note(str(access.token_id)))
        if not dialogue.interactive:
            message = "The token cannot see the cluster's guests and nodes yet."
            raise InvalidError(
                "missing_privilege", message, "Run those commands, then run init again."
            )
        dialogue.ask("Press Enter when that is done")


def _choose_templates(proxmox: Proxmox, given: Given, dialogue: Dialogue) -> list[Guest]:
    listing = proxmox.listing()
    listed = (g for g in listing.guests.values() if g.template and g.ref.kind == "qemu")
    known = {
        str(guest.ref.vmid): guest
        for guest in required_grants.read_guests(proxmox, listing, listed)
    }
    for vmid, guest in known.items():
        facts = [
            f"on {guest.ref.node}",
            *(f"storage {name}" for name in dict.fromkeys(privileges.storages_of(guest))),
            *(f"bridge {link.bridge}" for link in privileges.links_of(guest)),
            *([] if guest.has_cloud_init else ["no cloud-init drive"]),
        ]
        dialogue.tell(f"Template {vmid} {guest.name}: {', '.join(facts)}")
    usable = " ".join(vmid for vmid, guest in known.items() if guest.has_cloud_init)
    while True:
        answer = " ".join(map(str, given.templates))
        answer = answer or (dialogue.ask("Templates to offer", usable) if known else "")
        chosen = list(dict.fromkeys(answer.replace(",", " ").split()))
        if not (unknown := [vmid for vmid in chosen if vmid not in known]):
            return [known[vmid] for vmid in chosen]
        error = InvalidError(
            "no_template",
            f"{unknown[0]} is not the VMID of a template on a node that is up.",
            f"Choose from {', '.join(known)}." if known else "Leave out --template.",
        )
        if given.templates:
            raise error
        dialogue.tell(str(error))


def _plan_template(proxmox: Proxmox, given: Given, dialogue: Dialogue) -> Guest:
    """The token sees no storage or bridge yet, so the cluster's guests must show the usual ones."""
    dialogue.tell(
        "The cluster has no template with a cloud-init drive. init will show how to create one."
    )
    listing = proxmox.listing()
    guests = required_grants.read_guests(
        proxmox, listing, islice(listing.guests.values(), _SAMPLED_GUESTS)
    )
    storage = _commonest(name for guest in guests for name in privileges.storages_of(guest))
    bridge = _commonest(link.bridge for guest in guests for link in privileges.links_of(guest))
    vmid = next(filter(proxmox.vmid_is_free, count(template.FIRST_VMID)))
    while True:
        home = given.storage or dialogue.ask("Storage for its disk", storage or _USUAL_STORAGE)
        link = given.network.get("bridge") or dialogue.ask(
            "Bridge", bridge or required_grants.DEFAULT_BRIDGE
        )
        try:
            _check_names(home, link)
        except InvalidError as error:
            if not dialogue.interactive:
                raise
            dialogue.tell(str(error))
        else:
            return template.planned_template(vmid, home, link)


def _check_names(storage: str | None, bridge: str | None) -> None:
    validate(VmRequest, {"storage": storage})
    validate(Network, {"bridge": bridge or required_grants.DEFAULT_BRIDGE})


def _commonest(names: Iterable[str]) -> str | None:
    return next((name for name, _ in Counter(names).most_common(1)), None)


def _choose_network(first: Guest, given: Values, dialogue: Dialogue) -> Values:
    link = next(iter(privileges.links_of(first)), privileges.Link(required_grants.DEFAULT_BRIDGE))
    if chosen := {key: value for key, value in given.items() if value}:
        place = {} if "bridge" in chosen else {"bridge": link.bridge, "vlan": link.vlan or None}
        return place | chosen
    network: dict[str, str | None] = {"bridge": link.bridge}

    def ask(key: str, question: str, default: str = "") -> str | None:
        while True:
            answer = dialogue.ask(question, default)
            network[key] = None if answer in ("", "none") else answer
            try:
                _checked(network) if "range" in network else validate(Network, network)
            except InvalidError as error:
                dialogue.tell(str(error))
            else:
                return network[key]

    if not (subnet := ask("subnet", "Subnet for VMs, such as 192.0.2.0/24, or Enter for DHCP")):
        return {}
    ask("gateway", "Gateway", str(next(iter(ip_network(subnet).hosts()))))
    ask("range", "Addresses that tenure may give to VMs, as FIRST-LAST")
    ask("bridge", "Bridge", link.bridge)
    ask("vlan", "VLAN, or none", link.vlan or "none")
    return network


def _with_exclusive(network: Values, flag: bool | None, dialogue: Dialogue) -> Values:
    if not network.get("subnet"):
        return network
    if flag is None and dialogue.interactive:
        flag = _agrees(dialogue, "Is tenure the only one that gives out addresses in that range?")
    return {**network, "exclusive": "true" if flag else None}


def _agrees(dialogue: Dialogue, question: str) -> bool:
    while (answer := dialogue.ask(f"{question} [Y/n]").lower()) not in ("", "y", "yes"):
        if answer in ("n", "no"):
            return False
    return True


def _check_trash(time: str) -> None:
    try:
        if parse_duration(time) <= timedelta(0):
            raise ValueError("it must be more than 0")
    except ValueError as error:
        raise InvalidError("bad_value", f"--trash: {error}.", "Give a time such as 24h.") from None


def _choose_safety(given: Given, dialogue: Dialogue) -> Values:
    def choose(flag: str | None, question: str, usual: str) -> str | None:
        if flag or not dialogue.interactive:
            return None if flag == _OFF else flag
        return usual if _agrees(dialogue, question) else None

    return {
        "trash": choose(given.trash, "Keep deleted VMs in a trash for 24 hours?", "24h"),
        "transfers": choose(
            given.transfers, "Must the receiver of a VM accept a transfer first?", "accept"
        ),
    }


def _checked(network: Values) -> Values:
    if validate(Network, network).subnet and not network.get("range"):
        raise InvalidError(
            "bad_value",
            "A subnet needs a range, because tenure cannot see which addresses other machines use.",
            "Give the addresses that it may hand out, such as 192.0.2.50-192.0.2.99.",
        )
    return network


def _remaining_lines(
    proxmox: Proxmox,
    access: ProxmoxAccess,
    version: discovery.Version,
    wanted: required_grants.RequiredGrants,
) -> list[str]:
    zones = required_grants.zones_of(proxmox, wanted.links, set())
    grants = wanted.grants(version.major, access.pool, zones)
    remarks = [required_grants.zone_note(wanted.links, zones)]
    if privileges.AGENT_ON_8 in grants[0].role.privileges:
        remarks.append(
            f"{privileges.AGENT_ON_8} is needed to find DHCP addresses. "
            "It also allows running commands in VMs."
        )
    return [
        *(f"# {remark}" for remark in remarks if remark),
        *(
            []
            if access.pool in discovery.pools(proxmox)
            else [pveum("pool", "add", str(access.pool))]
        ),
        *grant_lines(grants, user_of(access), discovery.roles(proxmox)),
    ]
