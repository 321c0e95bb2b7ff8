"""When a VM ends, and what the reaper owes it."""

from datetime import datetime
from enum import Enum, auto

from tenure.clock import timestamp
from tenure.errors import InvalidError, RefusedError
from tenure.model.site import Leases, Site
from tenure.model.units import lease_end
from tenure.model.vm import Vm
from tenure.policy.access import Permissions


class Due(Enum):
    NOTHING = auto()
    STOP = auto()
    DELETE = auto()


def terms(site: Site) -> Leases:
    """A site without `leases` ends nothing by itself, but honours a lease that was asked for."""
    return site.leases or Leases.model_construct()


def grant(permissions: Permissions, asked: str | None, now: datetime) -> datetime | None:
    """The end of a lease that starts now."""
    leases = terms(permissions.site)
    lease = asked or permissions.site.defaults.lease or leases.default or leases.max
    end, latest = lease_end(lease, now), lease_end(leases.max, now)
    if end is not None and end <= now:
        raise InvalidError("bad_value", f"A lease of {lease} is over already.", "Ask for more.")
    if latest is not None and (end is None or end > latest) and not permissions.is_admin:
        raise RefusedError(
            "lease_too_long",
            f"A lease of {lease} passes the site's maximum of {leases.max}.",
            "Ask for less, and renew it in time.",
        )
    return end


def check_may_run(vm: Vm, now: datetime) -> None:
    if vm.expires and vm.expired(now):
        raise RefusedError(
            "expired",
            f"The lease of {vm.name} ended at {timestamp(vm.expires)}.",
            f"Run `tenure renew {vm.name}` first.",
        )


def expires_soon(site: Site, vm: Vm, now: datetime) -> bool:
    """True for an expired VM too."""
    return vm.expired(now + terms(site).warn)


def due_when_expired(site: Site, now: datetime, *, ran: bool, grace_from: datetime | None) -> Due:
    """`ran`: it was not stopped all the time since the reaper's stop, or there was no such stop.

    The grace never counts from the end of the lease, so an outage of cron cannot shorten it.
    """
    if ran:
        return Due.STOP
    if grace_from is not None and now >= grace_from + terms(site).grace:
        return Due.DELETE
    return Due.NOTHING
