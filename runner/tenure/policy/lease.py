"""When a VM's lease ends, and how long the reaper must keep it after that."""

from datetime import datetime, timedelta

from tenure.clock import timestamp
from tenure.errors import InvalidError, RefusedError
from tenure.model.site import Leases, LeaseTerms, Site
from tenure.model.units import format_duration, lease_end
from tenure.model.vm import Vm
from tenure.policy.access import Permissions


def terms(site: Site, owner: str, team: str | None = None) -> LeaseTerms:
    """A site without `leases` ends nothing by itself, but honours a lease that was asked for."""
    leases = site.leases or Leases.model_construct()
    values = {key: getattr(leases, key) for key in LeaseTerms.model_fields}
    values["default"] = site.defaults.lease or leases.default
    for entry in (leases.teams.get(team or ""), leases.users.get(owner)):
        if entry:
            values |= {key: getattr(entry, key) for key in entry.model_fields_set}
    return LeaseTerms.model_construct(**values)


def terms_of(site: Site, vm: Vm) -> LeaseTerms:
    has_terms = site.leases is not None and vm.team in site.leases.teams
    return terms(site, vm.owner, vm.team if has_terms else vm.managed_team)


def usual(site: Site, own: LeaseTerms, now: datetime) -> str:
    """The lease of one who asks for none. Their own maximum bounds the site's default."""
    is_own_maximum = site.leases is not None and own.max != site.leases.max
    if own.default is None or (is_own_maximum and _exceeds(own.default, own.max, now)):
        return own.max
    return own.default


def longest_warning(site: Site) -> timedelta:
    leases = site.leases or Leases.model_construct()
    entries = (*leases.users.values(), *leases.teams.values())
    return max(leases.warn, *(entry.warn for entry in entries), timedelta())


def grant(permissions: Permissions, vm: Vm, asked: str | None, now: datetime) -> datetime | None:
    """The end of a lease that starts now. It may be `end_of_life`, and so less than was asked."""
    if vm.team not in permissions.teams and not (permissions.is_admin or permissions.manages(vm)):
        vm = vm.replace(team=None)  # Its owner has left the team, and with it the team's terms.
    own = terms_of(permissions.site, vm)
    lease = asked or usual(permissions.site, own, now)
    end = lease_end(lease, now)
    if end is not None and end <= now:
        raise InvalidError(
            "bad_value", f"A lease of {lease} would already have ended.", "Ask for a later end."
        )
    if permissions.is_admin:
        return end
    if _exceeds(lease, own.max, now):
        raise RefusedError(
            "lease_too_long",
            f"A lease of {lease} exceeds the maximum of {own.max}.",
            "Ask for a shorter lease, and renew it before it ends.",
        )
    if (last := end_of_life(permissions.site, vm)) is None:
        return end
    # Time that an admin gave beyond the limit is neither taken away nor extended.
    if (last := max(last, vm.expires or last)) <= now:
        message = f"{vm.name} cannot be renewed. {_total_limit(own)}"
        raise RefusedError("lease_too_long", message, "Ask an admin, or make a new VM.")
    return min(end or last, last)


def end_of_life(site: Site, vm: Vm) -> datetime | None:
    total = terms_of(site, vm).max_total
    return vm.created + total if total else None


def is_renewable(site: Site, vm: Vm) -> bool:
    """By someone who is not an admin."""
    last = end_of_life(site, vm)
    return last is None or vm.expires is None or vm.expires < last


def limit_warnings(permissions: Permissions, vm: Vm) -> tuple[str, ...]:
    """For a row that has just been granted a lease."""
    if permissions.is_admin or vm.expires is None or is_renewable(permissions.site, vm):
        return ()
    limit = _total_limit(terms_of(permissions.site, vm))
    return (f"Its lease cannot go past {timestamp(vm.expires)}. {limit}",)


def after_move(site: Site, before: Vm, after: Vm, now: datetime) -> Vm:
    """The row after a change of owner or team, with its lease cut to a maximum that differs."""
    old, new = terms_of(site, before), terms_of(site, after)
    limits = [
        lease_end(new.max, now) if new.max != old.max else None,
        end_of_life(site, after) if new.max_total != old.max_total else None,
    ]
    end = min(filter(None, (after.expires, *limits)), default=None)
    # An earlier release promised dates without storing them, and the new grace may be shorter.
    if new.grace < old.grace and (told := before.reaped or (before.warned and before.expires)):
        after = after.replace(delete_after=promised(site, before, told).delete_after)
    return after if end == after.expires else after.replace(expires=end, warned=None)


def end_change(before: Vm, after: Vm) -> dict[str, tuple[str | None, str | None]]:
    """For a plan's `changes`."""
    old, new = (timestamp(vm.expires) if vm.expires else None for vm in (before, after))
    return {"expires": (old, new)} if old != new else {}


def _exceeds(lease: str, maximum: str, now: datetime) -> bool:
    end, latest = lease_end(lease, now), lease_end(maximum, now)
    return latest is not None and (end is None or end > latest)


def _total_limit(own: LeaseTerms) -> str:
    total = format_duration(own.max_total or timedelta())
    return f"A VM may be kept for at most {total} after it was created (max_total)."


def check_may_run(vm: Vm, now: datetime) -> None:
    if vm.expires and vm.expired(now):
        raise RefusedError(
            "expired",
            f"The lease of {vm.name} ended at {timestamp(vm.expires)}.",
            f"Run `tenure renew {vm.name}` first.",
        )


def expires_soon(site: Site, vm: Vm, now: datetime) -> bool:
    """True for an expired VM too."""
    return vm.expired(now + terms_of(site, vm).warn)


def promised(site: Site, vm: Vm, grace_from: datetime) -> Vm:
    """The row with a deletion date that is a full grace period away. A date only moves later."""
    date = grace_from + terms_of(site, vm).grace
    return vm.replace(delete_after=max(date, vm.delete_after or date))


def stopped(site: Site, vm: Vm, now: datetime) -> Vm:
    """The grace never counts from the end of the lease, so an outage of cron cannot shorten it."""
    return promised(site, vm.replace(reaped=now), now)


def with_end(vm: Vm, end: datetime | None) -> Vm:
    """The row with a new lease, of which its owner has had no notice yet."""
    return vm.replace(expires=end, warned=None, reaped=None, delete_after=None)
