"""How much one VM may have, and how much a user or a team may have in all."""

from dataclasses import dataclass
from typing import Literal

from tenure.errors import RefusedError
from tenure.model.site import Quota, Site
from tenure.model.units import format_size
from tenure.model.vm import Resources, Vm

RESOURCES = ("vms", "cores", "memory", "disk")


@dataclass(frozen=True)
class Account:
    """What a VM counts against."""

    kind: Literal["user", "team"]
    name: str

    def __str__(self) -> str:
        return self.name if self.kind == "user" else f"team {self.name}"


def account_of(site: Site, vm: Vm) -> Account:
    if vm.team is not None and vm.team in site.quotas.teams:
        return Account("team", vm.team)
    return Account("user", vm.owner)


def allowance(site: Site, account: Account) -> dict[str, int | None]:
    """The quota for each resource. None is unlimited."""
    quotas = site.quotas
    layers: list[Quota]
    if account.kind == "team":
        layers = [quotas.teams[account.name]]
    else:
        layers = [quotas.users.get(account.name) or quotas.default, quotas.default]
    allowed: dict[str, int | None] = {}
    for resource in RESOURCES:
        given = (value for layer in layers if (value := getattr(layer, resource)) is not None)
        value = next(given, None)
        allowed[resource] = value if isinstance(value, int) else None
    return allowed


def amount(resource: str, value: int) -> str:
    return format_size(value) if resource in ("memory", "disk") and value else str(value)


def check_quota(site: Site, account: Account, used: Resources, asked: Resources) -> None:
    """Only growth is refused, so whoever is over quota can still shrink."""
    for resource, allowed in allowance(site, account).items():
        has, wants = getattr(used, resource), getattr(asked, resource)
        if allowed is not None and wants > 0 and has + wants > allowed:
            raise RefusedError(
                "over_quota",
                f"This would exceed the quota of {account} for {resource}: "
                f"{amount(resource, has)} used, {amount(resource, wants)} asked, "
                f"{amount(resource, allowed)} allowed.",
                "Disks in the trash count too: `tenure delete --now VMID` frees them. "
                "Or ask an admin for more."
                if resource == "disk" and site.trash
                else "Delete or shrink a VM first (stopped ones count), or ask an admin for more.",
            )


def check_limits(site: Site, before: Vm | None, after: Vm) -> None:
    """Only what changes is checked, so an adopted VM above the limits can still be managed."""
    for resource in ("cores", "memory", "disk"):
        bounds, value = getattr(site.limits, resource), getattr(after.resources, resource)
        if bounds is None or (before and getattr(before.resources, resource) == value):
            continue
        if not bounds[0] <= value <= bounds[1]:
            low, high = (amount(resource, bound) for bound in bounds)
            raise RefusedError(
                "over_limit",
                f"{after.name} would have {resource} of {amount(resource, value)}, "
                f"outside the site's limit of {low} to {high} for one VM.",
                f"Ask for {resource} within that limit.",
            )
