"""Names for groups and hosts that Ansible accepts and that do not run into each other."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

_UNSAFE = re.compile(r"[^A-Za-z0-9_]")
# A host with one of these names would stand in for the control node in every play.
_RESERVED = frozenset(("all", "ungrouped", "localhost", "127.0.0.1", "::1"))


def identifier(prefix: str, *words: object) -> str:
    """community.proxmox's spelling, which the site's `services` rule relies on as well."""
    return _UNSAFE.sub("_", "".join((prefix + "_".join(map(str, words)).lower()).split()))


def distinct_groups(prefix: str, names: Iterable[str]) -> dict[str, str]:
    """One group for each name. Where `a-b` and `a.b` would meet, each gets a short hash."""
    groups = {name: prefix + _UNSAFE.sub("_", name) for name in names}
    uses = Counter(groups.values())
    return {
        name: group
        if uses[group] == 1 or group == prefix + name
        else f"{group}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
        for name, group in groups.items()
    }


def distinct_hosts(wanted: Mapping[int, str], taken: Collection[str]) -> dict[int, str]:
    """Append the VMID to each name that is shared, reserved or `taken`."""
    reserved, names = _RESERVED.union(taken), dict(wanted)
    while True:
        uses = Counter(names.values())
        # Two names that end in their own VMIDs differ, so of a pair only the other has to yield.
        clashing = [
            vmid
            for vmid, name in names.items()
            if name in reserved or (uses[name] > 1 and name == wanted[vmid])
        ]
        if not clashing:
            return names
        for vmid in clashing:
            names[vmid] += f"-{vmid}"
