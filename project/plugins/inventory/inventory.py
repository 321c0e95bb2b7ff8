"""Translates between Ansible and tenure.inventory, and evaluates the file's own expressions."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.inventory import BaseInventoryPlugin, Cacheable, Constructable

from ..plugin_utils.package import package_problem

try:
    from ansible.template import trust_as_template

    from tenure.errors import EXIT_CODES, TenureError
    from tenure.inventory.build import Hooks, Inventory, build
    from tenure.inventory.readings import Readings, take_readings
    from tenure.inventory.source import LOGIN_KEYS, Source, missing_facts, open_source
    from tenure.model.validation import suggest
except ImportError as error:
    _PROBLEM = package_problem(error)
else:
    _PROBLEM = package_problem(None)

DOCUMENTATION = """
name: inventory
version_added: 0.1.0
author: The tenure project
requirements:
  - The Python package tenure, of the same version as this collection, in Ansible's own Python
short_description: Proxmox VE guests, grouped by service, network and owner
description:
  - Reads a file whose name ends in C(.tenure.yml).
  - Gets the cluster and the ledger from a tenure site file. Without a site file, it needs only
    O(url) and a login.
  - Gives the groups and facts of community.proxmox, and builds the tree under C(managed) from
    the C(ansible) block in each guest's notes.
  - If the cluster cannot be read, Ansible ends with an error and never runs on an empty inventory.
extends_documentation_fragment: [constructed, inventory_cache]
options:
  plugin:
    description: Marks the file as this plugin's.
    required: true
    type: str
    choices: [tenure.pve.inventory]
  config:
    description:
      - The site file, relative to this file.
      - If neither this nor O(url) is set, E(TENURE_CONFIG) is used, or else the file that the
        C(tenure) command would find.
    type: str
  url:
    description: The cluster's URL, if there is no site file. This and the login may be templates.
    type: str
    env: [{name: PROXMOX_URL}]
  user:
    description: The Proxmox user, such as V(ansible@pve).
    type: str
    env: [{name: PROXMOX_USER}]
  password:
    description: The user's password. If a token is also set, the password is used.
    type: str
    env: [{name: PROXMOX_PASSWORD}]
  token_id:
    description: The name of one of the user's API tokens, or its whole ID.
    type: str
    env: [{name: PROXMOX_TOKEN_ID}]
  token_secret:
    description: That token's secret.
    type: str
    env: [{name: PROXMOX_TOKEN_SECRET}]
  validate_certs:
    description: Whether to verify the certificate of O(url).
    type: bool
    default: true
  ca_file:
    description: The cluster's CA, relative to this file. Without it the system's CAs are used.
    type: str
    env: [{name: REQUESTS_CA_BUNDLE}]
  proxy:
    description:
      - An HTTP proxy for reaching the cluster, such as V(http://proxy.example.org:3128).
      - It may be a template, and overrides the site's C(proxmox.proxy). E(HTTPS_PROXY) is ignored.
    type: str
  networks:
    description: Names for VLANs by number. They override the names of the site's networks.
    type: dict
    default: {}
  want_facts:
    description: Read each guest's configuration and notes. This takes one request per guest.
    type: bool
    default: true
  want_live_facts:
    description: Also read status, snapshots and interfaces, with up to three requests per guest.
    type: bool
    default: false
  want_post_filter_facts:
    description: The same as O(want_facts).
    type: bool
    default: false
  qemu_extended_statuses:
    description: Group paused and prelaunch VMs apart from running ones. Implies O(want_live_facts).
    type: bool
    default: false
  facts_concurrency:
    description: How many requests run at once. The default is the site's C(proxmox.parallel), or 8.
    type: int
  facts_prefix:
    description: The prefix of each fact's name.
    type: str
    default: proxmox_
  group_prefix:
    description: The prefix of each group's name for a node, pool, kind or status.
    type: str
    default: proxmox_
  want_proxmox_nodes_ansible_host:
    description: Give each node its cluster address. Needs C(Sys.Audit) on C(/).
    type: bool
    default: false
  exclude_nodes:
    description: Leave the nodes out.
    type: bool
    default: false
  exclude_vms:
    description: Leave the guests out.
    type: bool
    default: false
  filters:
    description: Expressions that use a guest's variables. A guest is listed only if all are true.
    type: list
    elements: str
    default: []
  hostname:
    description: A template for each host's name. It can use the fields of the cluster's listing.
    type: str
  qemu_hostname:
    description: Overrides O(hostname) for VMs.
    type: str
  lxc_hostname:
    description: Overrides O(hostname) for containers.
    type: str
  ledger_view:
    description: Set by C(tenure inventory) to the caller's part of the ledger.
    type: str
"""

EXAMPLES = """
# cluster.tenure.yml, with a site
plugin: tenure.pve.inventory
config: /etc/tenure/tenure.yml

---
# cluster.tenure.yml, without a site. The secret is in PROXMOX_TOKEN_SECRET.
plugin: tenure.pve.inventory
url: https://pve1.example.org:8006
user: ansible@pve
token_id: inventory
ca_file: pve-root-ca.pem
networks: {30: infra, 60: dev}
"""

_WORD = re.compile(r"[\w.:/@-]+", re.ASCII)


class InventoryModule(BaseInventoryPlugin, Constructable, Cacheable):  # type: ignore[misc]
    NAME = "tenure.pve.inventory"

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.endswith((".tenure.yml", ".tenure.yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        if _PROBLEM:
            self.display.error(_PROBLEM)
            raise SystemExit(2)
        try:
            source = self._open(path)
            found = self._readings(source, path, may_reuse=cache)
            hooks = Hooks(self._keeps, self._name_for)
            self._fill(build(found, source.options, source.ownership, hooks))
        except (TenureError, AnsibleError) as error:
            # Ansible makes a warning of any exception, and goes on to succeed on no hosts.
            self.display.error(str(error))
            status = EXIT_CODES[error.status] if isinstance(error, TenureError) else 1
            raise SystemExit(status) from None

    def _open(self, path: str) -> Source:
        written = self._read_config_data(path)
        settings = self.get_options()
        for key in written.keys() - settings.keys():
            hint = suggest(str(key), settings)
            hint = hint if hint.endswith("?") else f"See `ansible-doc -t inventory {self.NAME}`."
            self.display.warning(f"{path}: {key} is not an option, and is ignored. {hint}")
        self.templar.available_variables = self._vars
        for key in (*LOGIN_KEYS, "config", "proxy"):
            settings[key] = self.templar.template(settings[key])
        source = open_source(Path(path).absolute(), settings, written.keys(), os.environ)
        for warning in missing_facts(path, settings, source.options):
            self.display.warning(warning)
        return source

    def _readings(self, source: Source, path: str, *, may_reuse: bool) -> Readings:
        """Only the cluster's answers are cached. The ledger is read every time."""
        caches, key = self.get_option("cache"), f"{self.get_cache_key(path)}_{source.cache_key}"
        if caches and may_reuse and (cached := self.cache.get(key)):
            return Readings.from_json(cached["readings"])
        try:
            found = take_readings(source.proxmox, source.options.reads, source.ownership)
        finally:
            source.proxmox.api.close()
        if caches and found.complete:
            self.cache[key] = {"readings": found.as_json()}
        return found

    def _keeps(self, name: str, variables: dict[str, Any]) -> bool:
        for expression in self.get_option("filters"):
            try:
                if not self._compose(expression, variables):
                    return False
            except AnsibleError as error:
                message = f"The filter {expression} fails for {name}: {error}"
                if self.get_option("strict"):
                    raise AnsibleError(message) from None
                self.display.warning(message)
        return True

    def _name_for(self, row: Mapping[str, Any]) -> str | None:
        of_kind = row.get("type") in ("qemu", "lxc") and self.get_option(f"{row['type']}_hostname")
        if not (template := of_kind or self.get_option("hostname")):
            return None
        self.templar.available_variables = {**row, **self._vars}
        return str(self.templar.template(template))

    def _fill(self, found: Inventory) -> None:
        inventory = self.inventory
        for warning in found.warnings:
            self.display.warning(warning)
        for name in found.groups:
            inventory.add_group(name)
        for name, variables in found.hosts.items():
            # Not inventory.set_variable, which copies and tags each value: these are plain data
            # already, and the tags make every later step slower as well.
            host = inventory.get_host(inventory.add_host(name))
            for key, value in variables.items():
                from_notes = key.startswith("inv__") or key.endswith("description")
                host.set_variable(key, value if from_notes else _with_words_trusted(value))
        for name, group in found.groups.items():
            for child in group.children:
                inventory.add_child(name, child)
        for name, group in found.groups.items():
            for member in group.hosts:
                inventory.add_host(member, group=name)
        self._construct(found)

    def _construct(self, found: Inventory) -> None:
        compose, groups, keyed_groups, strict = map(
            self.get_option, ("compose", "groups", "keyed_groups", "strict")
        )
        for name in found.hosts if compose or groups or keyed_groups else ():
            variables = self.inventory.get_host(name).get_vars()
            self._set_composite_vars(compose, variables, name, strict)
            if name not in found.nodes:
                self._add_host_to_composed_groups(groups, variables, name, strict)
                self._add_host_to_keyed_groups(keyed_groups, variables, name, strict)


def _with_words_trusted(value: Any) -> Any:
    """`--list` wraps each untrusted string, at twice the time. A bare word is no template."""
    if isinstance(value, dict):
        return {key: _with_words_trusted(item) for key, item in value.items()}
    return _trusted_if_word(value) if isinstance(value, str) else value


@lru_cache(maxsize=4096)
def _trusted_if_word(text: str) -> Any:
    return trust_as_template(text) if _WORD.fullmatch(text) else text
