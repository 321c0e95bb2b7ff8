"""What a caller can ask for."""

from typing import Literal

from tenure.lifecycle.context import Context
from tenure.model.record import Gib, Record
from tenure.model.site import Site
from tenure.model.units import format_duration, in_gib
from tenure.policy import lease
from tenure.policy.quota import amount


class Choice(Record):
    name: str
    default: bool


class ImageChoice(Choice):
    kind: Literal["clone", "installer", "container"]
    user: str | None
    description: str | None


class SizeChoice(Choice):
    cores: int | None
    memory_mib: int | None
    disk_gib: Gib | None


class NetworkChoice(Choice):
    bridge: str
    vlan: int | None
    subnet: str | None
    range: str | None


class StepChoice(Choice):
    role: str


class Catalog(Record):
    images: list[ImageChoice]
    sizes: list[SizeChoice]
    networks: list[NetworkChoice]
    steps: list[StepChoice]
    limits: dict[str, str]


def catalog(context: Context) -> Catalog:
    site, defaults, permissions = context.site, context.site.defaults, context.permissions
    default_network = defaults.network or next(iter(site.networks), None)
    return Catalog(
        images=[
            ImageChoice(
                name=name,
                default=name == defaults.image or len(site.images) == 1,
                kind="clone" if image.template else "installer" if image.iso else "container",
                user="root" if image.ostemplate else image.user,
                description=image.description,
            )
            for name, image in site.images.items()
            if permissions.allows(image.allow, permissions.user)
        ],
        sizes=[
            SizeChoice(
                name=name,
                default=name == defaults.size,
                cores=size.cores and size.cores * (size.sockets or 1),
                memory_mib=size.memory,
                disk_gib=size.disk and in_gib(size.disk),
            )
            for name, size in site.sizes.items()
            if permissions.allows(size.allow, permissions.user)
        ],
        networks=[
            NetworkChoice(
                name=name,
                default=name == default_network,
                bridge=network.bridge,
                vlan=network.vlan,
                subnet=str(network.subnet) if network.subnet else None,
                range="-".join(network.range) if network.range else None,
            )
            for name, network in site.networks.items()
            if permissions.may_join_network(name, permissions.user)
        ],
        steps=[
            StepChoice(name=name, default=name in (defaults.provision or ()), role=step.role)
            for name, step in (site.provision.steps if site.provision else {}).items()
        ],
        limits=_limits(site) | _leases(context),
    )


def _limits(site: Site) -> dict[str, str]:
    limits = {
        name: " to ".join(amount(name, bound) for bound in bounds)
        for name in ("cores", "memory", "disk")
        if (bounds := getattr(site.limits, name))
    }
    if site.limits.snapshots is not None:
        limits["snapshots"] = f"up to {site.limits.snapshots}"
    return limits


def _leases(context: Context) -> dict[str, str]:
    """The caller's own, and that of each of their teams where it differs."""
    site, permissions = context.site, context.permissions
    if site.leases is None:
        return {}

    def worded(team: str | None) -> str:
        terms = lease.terms(site, permissions.user, team)
        total = f", and {format_duration(terms.max_total)} in all" if terms.max_total else ""
        return f"{lease.usual(site, terms, context.clock.now())}, at most {terms.max}{total}"

    teams = (*permissions.teams, *permissions.managed_teams)
    return {"lease": worded(None)} | {
        f"lease for team {team}": worded(team) for team in teams if worded(team) != worded(None)
    }
