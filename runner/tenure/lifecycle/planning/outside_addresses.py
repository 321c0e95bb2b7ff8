"""The static addresses of guests that are not tenure's. Finding one out costs a request."""

from collections.abc import Sequence
from typing import Any

from tenure.errors import FailedError
from tenure.ledger import key_values
from tenure.lifecycle.planning.planning import Planning
from tenure.proxmox.errors import ForbiddenError
from tenure.proxmox.guest import Guest
from tenure.proxmox.listing import ListedGuest

Traits = list[Any]
"""How the listing shows a guest, and its uptime."""

_LOOKS = ("type", "node", "name", "template", "status", "maxcpu", "maxmem", "maxdisk")


def outside_addresses(
    planning: Planning, outsiders: Sequence[ListedGuest], *, only_new: bool = False
) -> dict[str, list[str]]:
    """By VMID. A guest that is out of reach keeps what it last had.

    With `only_new`, so does one that was read before: that is for a network that is `exclusive`.
    """
    stored, cluster = planning.db.key_values, planning.cluster
    remembered = stored.get(key_values.OUTSIDE_ADDRESSES) or {}
    traits_then = stored.get(key_values.OUTSIDE_TRAITS) or {}
    by_key = {str(listed.ref.vmid): listed for listed in outsiders}
    traits_now = {key: _traits(listed) for key, listed in by_key.items() if listed.name}
    known = {
        key
        for key, now in traits_now.items()
        if only_new and key in remembered and _is_the_same(now, traits_then.get(key))
    }
    cluster.prefetch(lambda key: read_listed(planning, by_key[key]), by_key.keys() - known)
    seen, traits = {}, {}
    for key, listed in by_key.items():
        if key in known:
            seen[key], traits[key] = remembered[key], traits_now[key]
        elif guest := read_listed(planning, listed):
            is_template = listed.template or guest.flag("template")
            seen[key] = [] if is_template else sorted(guest.addresses)
            # One that is still being made has yet to get its address.
            if key in traits_now and not guest.text("lock"):
                traits[key] = traits_now[key]
        elif key in remembered:
            seen[key] = remembered[key]
        elif not listed.template and is_still_there(planning, listed):
            planning.warnings.append(
                f"Guest {key} on {listed.ref.node} cannot be read, so its address is not known."
            )
    # A guest that the token cannot see may exist all the same.
    ours = planning.db.vms.names()
    for key in remembered.keys() - by_key.keys():
        hidden = int(key) not in cluster.listing().guests and int(key) not in ours
        if remembered[key] and hidden and not cluster.vmid_is_free(int(key)):
            seen[key] = remembered[key]
    if seen != remembered:
        planning.facts[key_values.OUTSIDE_ADDRESSES] = seen
    if traits != traits_then and any(n.exclusive for n in planning.site.networks.values()):
        planning.facts[key_values.OUTSIDE_TRAITS] = traits
    return seen


def read_listed(planning: Planning, listed: ListedGuest) -> Guest | None:
    if not planning.cluster.listing().is_online(listed.ref.node):
        return None
    try:
        return planning.cluster.guest(listed.ref)
    except (FailedError, ForbiddenError):
        return None


def is_still_there(planning: Planning, listed: ListedGuest) -> bool:
    return listed.name is not None and not planning.cluster.vmid_is_free(listed.ref.vmid)


def _traits(listed: ListedGuest) -> Traits:
    """Flat, since thousands of them are read, compared and stored for each create."""
    row = listed.row
    return [" ".join(map(str, map(row.get, _LOOKS))), int(row.get("uptime") or 0)]


def _is_the_same(now: Traits, then: Traits | None) -> bool:
    """Proxmox reuses VMIDs, and its listing has no identity. So any sign of a new guest counts."""
    return then is not None and now[0] == then[0] and now[1] >= then[1]
