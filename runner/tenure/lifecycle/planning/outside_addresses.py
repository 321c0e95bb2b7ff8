"""The static addresses of guests that are not tenure's. Finding one out costs a request."""

from collections.abc import Sequence
from typing import Any

from tenure.errors import FailedError
from tenure.ledger import key_values
from tenure.lifecycle.planning.planning import Planning
from tenure.proxmox.errors import ForbiddenError
from tenure.proxmox.guest import Guest
from tenure.proxmox.listing import ListedGuest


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
    known = {
        key
        for key, listed in by_key.items()
        if only_new and key in remembered and _is_the_same(listed, traits_then.get(key))
    }
    cluster.prefetch(lambda key: read_listed(planning, by_key[key]), by_key.keys() - known)
    seen, traits = {}, {}
    for key, listed in by_key.items():
        if key in known:
            seen[key], traits[key] = remembered[key], _traits(listed)
        elif guest := read_listed(planning, listed):
            is_template = listed.template or guest.flag("template")
            seen[key] = [] if is_template else sorted(guest.addresses)
            # One that is still being made has yet to get its address.
            if not guest.text("lock"):
                traits[key] = _traits(listed)
        elif key in remembered:
            seen[key] = remembered[key]
        elif not listed.template and is_still_there(planning, listed):
            planning.warnings.append(
                f"Guest {key} on {listed.ref.node} cannot be read, so its address is not known."
            )
    # A guest that the token cannot see may exist all the same.
    ours = planning.db.vms.names()
    for key, addresses in remembered.items():
        hidden = int(key) not in cluster.listing().guests and int(key) not in ours
        if addresses and hidden and not cluster.vmid_is_free(int(key)):
            seen[key] = addresses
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


def _traits(listed: ListedGuest) -> dict[str, Any]:
    ref, sizes = listed.ref, (listed.row.get(key) for key in ("maxcpu", "maxmem", "maxdisk"))
    looks = [ref.kind, ref.node, listed.name, listed.template, listed.status, *sizes]
    return {"looks": looks, "uptime": int(listed.row.get("uptime") or 0)}


def _is_the_same(listed: ListedGuest, then: dict[str, Any] | None) -> bool:
    """Proxmox reuses VMIDs, and its listing has no identity. So any sign of a new guest counts."""
    now = _traits(listed)
    if then is None or listed.name is None:
        return False
    return bool(now["looks"] == then["looks"] and now["uptime"] >= then["uptime"])
