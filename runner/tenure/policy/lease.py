"""When a VM ends, and what the reaper owes it."""

from datetime import datetime

from tenure.clock import timestamp
from tenure.errors import InvalidError, RefusedError
from tenure.model.site import Leases, Site
from tenure.model.units import lease_end
from tenure.model.vm import Vm
from tenure.policy.access import Permissions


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


def promised(site: Site, vm: Vm, grace_from: datetime) -> Vm:
    """The row with a deletion date that is a full grace period away. A date only moves later."""
    date = grace_from + terms(site).grace
    return vm.replace(delete_after=max(date, vm.delete_after or date))


def stopped(site: Site, vm: Vm, now: datetime) -> Vm:
    """The grace never counts from the end of the lease, so an outage of cron cannot shorten it."""
    return promised(site, vm.replace(reaped=now), now)


def with_end(vm: Vm, end: datetime | None) -> Vm:
    """The row with a new lease, of which its owner has had no notice yet."""
    return vm.replace(expires=end, warned=None, reaped=None, delete_after=None)
