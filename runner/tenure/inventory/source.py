"""Reads an inventory file's settings: which cluster to ask, and what to make of its answers."""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tenure.clock import Clock
from tenure.errors import InvalidError
from tenure.inventory.names import identifier
from tenure.inventory.options import Options, Reads
from tenure.inventory.ownership import Ownership
from tenure.inventory.site import network_names, read_ownership
from tenure.model.cluster import ProxmoxAccess
from tenure.model.sitefile import SiteFile, load_site
from tenure.model.textfile import expand_home
from tenure.model.validation import validate
from tenure.proxmox.client import Proxmox
from tenure.proxmox.connection import Connection

LOGIN_KEYS = ("url", "user", "password", "token_id", "token_secret", "ca_file")
Settings = Mapping[str, Any]

_EXPRESSION_KEYS = ("compose", "groups", "keyed_groups", "filters")
_LIVE_FACTS = ("agent_interfaces", "lxc_interfaces", "qmpstatus", "snapshots")


@dataclass(frozen=True)
class Source:
    proxmox: Proxmox
    options: Options
    ownership: Ownership | None
    cache_key: str
    """Changes with the cluster, the login and what is read. Ansible's own key is the path."""


def open_source(
    path: Path, settings: Settings, written: Collection[str], environment: Mapping[str, str]
) -> Source:
    """`settings` has every option of the plugin, and `written` those that the file itself sets."""
    clock, ownership = Clock(), None
    if file := _site_file(path, settings, written, environment):
        access, secret, ca_file = file.site.proxmox, file.api_secret(), file.ca_file
        view = settings["ledger_view"]
        ownership = Ownership.from_json(view) if view else read_ownership(file, clock)
    else:
        access, secret = _login(path, settings)
        ca_file = access.ca_file and path.parent / expand_home(access.ca_file)
    if proxy := settings["proxy"]:
        access = validate(ProxmoxAccess, dict(access) | {"proxy": str(proxy)}, lambda _: str(path))
    if (parallel := settings["facts_concurrency"]) is not None:
        if not 1 <= parallel <= 64:
            raise _bad(path, "facts_concurrency is out of range", "Use a number from 1 to 64.")
        access = access.model_copy(update={"parallel": parallel})
    options = _options(path, settings, file)
    asked = repr((access.url, access.token_id or access.user, options.reads))
    return Source(
        Proxmox(Connection(access, secret, ca_file, clock), access),
        options,
        ownership,
        hashlib.sha256(asked.encode()).hexdigest()[:12],
    )


def missing_facts(path: str, settings: Settings, options: Options) -> list[str]:
    """A warning for each fact that the file's expressions use and its options do not gather."""
    if options.reads.live_facts:
        return []
    words = set(re.findall(r"\w+", " ".join(_texts([settings[k] for k in _EXPRESSION_KEYS]))))
    names = (identifier(options.facts_prefix, fact) for fact in _LIVE_FACTS)
    return [
        f"{path} uses {name}, which is only set with `want_live_facts: true`."
        for name in names
        if name in words
    ]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield str(value)


def _site_file(
    path: Path, settings: Settings, written: Collection[str], environment: Mapping[str, str]
) -> SiteFile | None:
    """What the file says outranks the environment, and TENURE_CONFIG outranks PROXMOX_URL."""
    login = [key for key in (*LOGIN_KEYS, "validate_certs") if key in written]
    if config := settings["config"]:
        if login:
            raise _bad(path, f"it has both config and {login[0]}", "Keep one way to log in.")
        return load_site(path.parent / expand_home(config), environment)
    if login or (settings["url"] and not environment.get("TENURE_CONFIG", "").strip()):
        return None
    try:
        return load_site(None, environment)
    except InvalidError as error:
        if error.code != "no_site_file":
            raise
    raise _bad(path, "it names no cluster", "Set config to a site file, or url and a login.")


def _login(path: Path, settings: Settings) -> tuple[ProxmoxAccess, str]:
    url, user, password, token, token_secret, ca_file = (
        str(settings[key] or "") for key in LOGIN_KEYS
    )
    user, token = user.strip(), token.strip()
    verifies = settings["validate_certs"]
    fields = {"url": url or None, "insecure": not verifies}
    fields["ca_file"] = ca_file if verifies and ca_file else None
    if user and password:
        fields["user"], secret = user, password
    elif token and token_secret and (user or "!" in token):
        fields["token_id"] = token if "!" in token else f"{user}!{token}"
        secret = token_secret.strip()
    else:
        hint = "Set user, and either password or both token_id and token_secret."
        raise _bad(path, "its login is not complete", hint)
    return validate(ProxmoxAccess, fields, lambda _: str(path)), secret


def _options(path: Path, settings: Settings, file: SiteFile | None) -> Options:
    own = {(None, _vlan(path, tag)): str(name) for tag, name in settings["networks"].items()}
    of_site = network_names(file.site) if file else {}
    live = settings["want_live_facts"] or settings["qemu_extended_statuses"]
    nodes, addresses = not settings["exclude_nodes"], settings["want_proxmox_nodes_ansible_host"]
    return Options(
        Reads(
            guests=not settings["exclude_vms"],
            facts=settings["want_facts"] or settings["want_post_filter_facts"] or live,
            live_facts=live,
            node_details=nodes and bool(addresses or settings["hostname"]),
        ),
        facts_prefix=str(settings["facts_prefix"]),
        group_prefix=str(settings["group_prefix"]),
        networks={key: name for key, name in of_site.items() if (None, key[1]) not in own} | own,
        nodes=nodes,
        node_addresses=addresses,
        extended_statuses=settings["qemu_extended_statuses"],
    )


def _vlan(path: Path, tag: object) -> str:
    if not str(tag).strip().isdecimal():
        hint = "Write it as {30: infra, 60: dev}."
        raise _bad(path, f"networks has {str(tag)!r} as a key, which is not a VLAN number", hint)
    return str(int(str(tag)))


def _bad(path: Path, problem: str, hint: str) -> InvalidError:
    return InvalidError("bad_inventory", f"{path}: {problem}.", hint)
