"""Whose each SSH key is at the gate. sshd takes the first match, so a key has one holder."""

from collections import defaultdict
from dataclasses import dataclass

from tenure.model.site import Site


@dataclass(frozen=True)
class GateKeys:
    holders: dict[str, str]
    """The user of each key."""
    problems: list[str]
    """Why keys of the `people` file are left out."""


def gate_keys(site: Site) -> GateKeys:
    """The site file's keys outrank those of `people`. One that two rows claim opens nothing."""
    holders = {key: name for name, user in site.users.items() for key in user.ssh_keys}
    claims = defaultdict(list)
    for name in site.listed.names:
        for key in site.keys_of(name):
            if holders.get(key) != name:
                claims[key].append(name)
    problems: list[str] = []
    for key, names in claims.items():
        if key not in holders and len(names) == 1:
            holders[key] = names[0]
        else:
            problem = (
                "the gate ignores one of this user's keys, because someone else has the same key"
            )
            problems += (site.listed.about(name, problem) for name in names)
    return GateKeys(holders, problems)
