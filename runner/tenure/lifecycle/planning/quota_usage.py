"""What users and teams have, and whether a change fits."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from tenure.errors import RefusedError
from tenure.ledger.ledger import LedgerSession
from tenure.model.record import Gib, Record, Time
from tenure.model.site import Site
from tenure.model.units import in_gib
from tenure.model.vm import Resources, State, Vm
from tenure.policy.access import Permissions
from tenure.policy.quota import Account, account_of, allowance, check_quota

Transition = tuple[Vm | None, Vm]


class Amounts(Record):
    """In an allowance, None is unlimited."""

    vms: int | None
    cores: int | None
    memory_mib: int | None
    disk_gib: Gib | None


class Quota(Record):
    kind: Literal["user", "team"]
    name: str
    used: Amounts
    allowed: Amounts
    until: Time | None = None
    """Only for a quota that ends."""


def used_by(site: Site, db: LedgerSession, account: Account) -> Resources:
    if account.kind == "team":
        return db.vms.used_by_team(account.name)
    return db.vms.used_by_user(account.name, list(site.quotas.teams))


def growth(site: Site, transitions: Iterable[Transition]) -> dict[Account, Resources]:
    totals: dict[Account, Resources] = defaultdict(Resources)
    for before, after in transitions:
        totals[account_of(site, after)] += after.resources
        if before:
            totals[account_of(site, before)] -= before.resources
    return totals


def check_growth(site: Site, db: LedgerSession, transitions: Sequence[Transition]) -> None:
    for account in {account_of(site, after) for before, after in transitions if before is None}:
        _check_trash(site, db, account)
    for account, asked in growth(site, transitions).items():
        if max(asked.values()) > 0:
            check_quota(site, account, used_by(site, db, account), asked)


def _check_trash(site: Site, db: LedgerSession, account: Account) -> None:
    """The trash never evicts, and its VMs hold VMIDs and addresses, so it needs a bound."""
    if (most := allowance(site, account)["vms"]) is None:
        return
    kept = (vm for vm in db.vms.in_trash() if vm.state is not State.LOST)
    if (count := sum(account_of(site, vm) == account for vm in kept)) > most:
        raise RefusedError(
            "trash_full",
            f"The trash of {account} has more VMs than the quota allows: "
            f"it has {count}, and the limit is {most}.",
            "See them with `tenure list --state trashed`, and make room with "
            "`tenure delete --now VMID`.",
        )


def check_membership(permissions: Permissions, transitions: Iterable[Transition]) -> None:
    """A VM keeps its team when its owner leaves, but they can no longer draw on that quota."""
    for before, after in transitions:
        account = account_of(permissions.site, after)
        if account.kind == "user" or permissions.is_admin or account.name in permissions.teams:
            continue
        if permissions.manages(after) and account.name in permissions.site.teams_of(after.owner):
            continue
        if before and max((after.resources - before.resources).values()) > 0:
            raise RefusedError(
                "not_in_team",
                f"{after.name} counts against the quota of {account}, "
                f"and {permissions.user} is not in that team.",
                f"Run `tenure configure {after.name} --team none` to use the owner's quota.",
            )


def quota_of(site: Site, account: Account, used: Resources) -> Quota:
    def named(vms: int | None, cores: int | None, memory: int | None, disk: int | None) -> Amounts:
        disk_gib = None if disk is None else in_gib(disk)
        return Amounts(vms=vms, cores=cores, memory_mib=memory, disk_gib=disk_gib)

    allowed = named(**allowance(site, account))
    quota = Quota(kind=account.kind, name=account.name, used=named(*used.values()), allowed=allowed)
    own = (site.quotas.teams if account.kind == "team" else site.quotas.users).get(account.name)
    return quota.replace(until=own.until) if own and own.until else quota
