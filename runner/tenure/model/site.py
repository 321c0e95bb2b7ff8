"""What the site file says: the catalog, the people and the policy."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, time, timedelta
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, PrivateAttr, SecretStr, WithJsonSchema, model_validator

from tenure.model.cluster import ProxmoxAccess, Range
from tenure.model.names import (
    Email,
    Key,
    Login,
    StorageName,
    TemplateName,
    UserName,
    Volume,
    Words,
    check_user_name,
)
from tenure.model.network import Network
from tenure.model.people import NOBODY, People
from tenure.model.portal import Portal
from tenure.model.prices import Prices
from tenure.model.request import NO_TEAM, AnyCase, Options, VmRequest
from tenure.model.sshkeys import SshKeys
from tenure.model.units import NEVER, DiskSize, Duration, Lease, Memory, lease_end, parse_moment
from tenure.model.validation import FieldError, Model, suggest
from tenure.model.yamlfile import Location

DEFAULT_IMAGE = "localhost/tenure-ee"

T = TypeVar("T")
Count = Annotated[int, Field(ge=0)]
Unlimited = Annotated[Literal["unlimited"], AnyCase]
Members = Annotated[tuple[UserName, ...], Words]
# `alice:` with nothing after it is an entry with no keys.
Entry = Annotated[T, BeforeValidator(lambda value: {} if value is None else value)]


Allow = Annotated[tuple[str, ...], Words] | None
"""Users and @teams. Without it, everyone."""
Until = Annotated[
    datetime,
    BeforeValidator(lambda value: parse_moment(str(value), day_at=time(23, 59, 59))),
    WithJsonSchema({"type": "string"}),
]


class Image(Model):
    template: TemplateName | None = None
    iso: Volume | None = None
    ostemplate: Volume | None = None
    user: Login | None = None
    ssh_port: Annotated[int, Field(ge=1, le=65535)] = 22
    storage: StorageName | None = None
    disk: DiskSize | None = None
    options: Options | None = None
    description: str = ""
    allow: Allow = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(map(bool, (self.template, self.iso, self.ostemplate))) != 1:
            raise FieldError((), "needs exactly one of template, iso and ostemplate")
        return self


class Size(Model):
    cores: Annotated[int, Field(ge=1)] | None = None
    sockets: Annotated[int, Field(ge=1)] | None = None
    memory: Annotated[Memory, Field(ge=16)] | None = None
    disk: DiskSize | None = None
    allow: Allow = None

    def numbers(self) -> dict[str, Any]:
        """The fields of a request that it sets."""
        return {key: value for key, value in self if key != "allow" and value is not None}


class Limits(Model):
    cores: Range[int] | None = None
    memory: Range[Memory] | None = None
    disk: Range[DiskSize] | None = None
    snapshots: Count | None = None


class Quota(Model):
    vms: Count | Unlimited | None = None
    cores: Count | Unlimited | None = None
    memory: Memory | Unlimited | None = None
    disk: DiskSize | Unlimited | None = None


class OwnQuota(Quota):
    until: Until | None = None
    """Its last day. After that it counts as not written."""


class Quotas(Model):
    default: Quota = Field(default_factory=Quota.model_construct)
    users: dict[UserName, Entry[OwnQuota]] = Field(default_factory=dict)
    teams: dict[Key, Entry[OwnQuota]] = Field(default_factory=dict)


class LeaseTerms(Model):
    default: Lease | None = None
    max: Lease = NEVER
    max_total: Annotated[Duration, Field(gt=timedelta(0))] | None = None
    """Counted from a VM's creation. Only an admin can renew beyond it."""
    warn: Duration = timedelta(days=3)
    grace: Duration = timedelta(days=7)
    notices: bool = True

    @model_validator(mode="after")
    def _default_within_max(self) -> Self:
        now = datetime.now(UTC)
        if self.default and (latest := lease_end(self.max, now)):
            end = lease_end(self.default, now)
            if end is None or end > latest:
                raise FieldError(("default",), "is longer than max")
        return self


class Leases(LeaseTerms):
    """For a VM, what its owner's entry sets outranks its team's, and that outranks the rest."""

    users: dict[UserName, Entry[LeaseTerms]] = Field(default_factory=dict)
    teams: dict[Key, Entry[LeaseTerms]] = Field(default_factory=dict)


class User(Model):
    ssh_keys: SshKeys = ()
    email: Email | None = None
    notify: SecretStr | None = None


class Notify(Model):
    default: SecretStr | None = None


class ProvisionStep(Model):
    role: Annotated[str, Field(pattern=r"^[\w./-]+$")]
    vars: dict[str, Any] = Field(default_factory=dict)


class Provision(Model):
    secret_file: Path | None = None
    steps: dict[Key, ProvisionStep] = Field(default_factory=dict)


class ImageExtras(Model):
    galaxy: Path | None = None
    python: Path | None = None
    system: Path | None = None
    ca: Path | None = None


class Runner(Model):
    engine: Annotated[Literal["auto", "podman", "docker", "none"], AnyCase] = "auto"
    image: Annotated[str, Field(pattern=r"^\w[\w.:/@-]*$")] = DEFAULT_IMAGE
    network: Annotated[str, Field(pattern=r"^\w[\w.:=,-]*$")] = "host"
    engine_in_vm: bool | None = None
    """Whether containers run in a VM that SQLite's locks cannot reach. Default: not on Linux."""
    trust_identity: Annotated[tuple[UserName, ...], Words] = ()
    """Who may name themselves with TENURE_IDENTITY inside the image."""
    extra: ImageExtras = Field(default_factory=ImageExtras.model_construct)
    mounts: tuple[Annotated[str, Field(pattern=r"^[^:]+:/[^:]*(:(ro|rw))?$")], ...] = ()


class Site(Model):
    version: Annotated[int, Field(ge=1, le=1)] = 1
    proxmox: ProxmoxAccess
    images: Annotated[dict[Key, Image], Field(min_length=1)]
    state_dir: Path = Path("tenure.state")
    ledger: SecretStr | None = None
    ledger_password_file: Path | None = None
    runner: Runner = Field(default_factory=Runner.model_construct)
    admins: Annotated[tuple[str, ...], Words] = ()
    users: dict[UserName, Entry[User]] = Field(default_factory=dict)
    teams: dict[Key, Members] = Field(default_factory=dict)
    people: Path | None = None
    """A CSV or YAML file of more users, with their e-mail addresses, keys and teams."""
    managers: dict[Key, Members] = Field(default_factory=dict)
    """For a team: who may make VMs for its members, and look after those VMs."""
    defaults: VmRequest = Field(default_factory=VmRequest.model_construct)
    sizes: dict[Key, Size] = Field(default_factory=dict)
    limits: Limits = Field(default_factory=Limits.model_construct)
    networks: dict[Key, Network] = Field(default_factory=dict)
    quotas: Quotas = Field(default_factory=Quotas.model_construct)
    leases: Leases | None = None
    trash: Annotated[Duration, Field(gt=timedelta(0))] | None = None
    """How long a deleted VM can be brought back. Without it, a delete destroys at once."""
    transfers: Annotated[Literal["accept"], AnyCase] | None = None
    """With `accept`, the receiver of a VM must agree."""
    prices: Prices | None = None
    services: dict[Key, Annotated[tuple[str, ...], Words]] = Field(default_factory=dict)
    provision: Provision | None = None
    notify: Notify = Field(default_factory=Notify.model_construct)
    portal: Portal = Field(default_factory=Portal.model_construct)

    _listed: People = PrivateAttr(default_factory=lambda: NOBODY)

    @model_validator(mode="after")
    def _references_resolve(self) -> Self:
        if NO_TEAM in self.teams:
            raise FieldError(
                ("teams", NO_TEAM),
                "is reserved, because it means that a VM has no team",
                "Give the team another name.",
            )
        for location, entry in self.named_people():
            if not entry.startswith("@"):
                check_user_name(entry)
            # A team vanishes from `people` with its last member, and that must stop nobody else.
            elif self.people is None:
                _check_known(location, entry[1:], self.teams)
        for field in ("image", "size", "network"):
            if (name := getattr(self.defaults, field)) is not None:
                _check_known(("defaults", field), name, getattr(self, f"{field}s"))
        for field in ("name", "vmid", "owner", "password", "password_file", "generate_password"):
            if getattr(self.defaults, field) is not None:
                raise FieldError(("defaults", field), "cannot have a default")
        return self

    def named_people(self) -> Iterator[tuple[Location, str]]:
        """Each user and @team that a setting names, with the setting."""
        lease_teams = self.leases.teams if self.leases else {}
        lists: dict[Location, Iterable[str] | None] = {
            ("admins",): self.admins,
            **{("networks", name, "allow"): net.allow for name, net in self.networks.items()},
            **{("images", name, "allow"): image.allow for name, image in self.images.items()},
            **{("sizes", name, "allow"): size.allow for name, size in self.sizes.items()},
            **{("leases", "teams", team): [f"@{team}"] for team in lease_teams},
            **{("services", name): people for name, people in self.services.items()},
            **{("quotas", "teams", team): [f"@{team}"] for team in self.quotas.teams},
            **{("managers", team): [f"@{team}"] for team in self.managers},
            ("defaults", "team"): [f"@{self.defaults.team}"] if self.defaults.team else None,
        }
        return ((where, entry) for where, entries in lists.items() for entry in entries or ())

    def at(self, now: datetime) -> Self:
        """The site without the quotas that have ended."""

        def in_force(quotas: dict[str, OwnQuota]) -> dict[str, OwnQuota]:
            return {name: q for name, q in quotas.items() if q.until is None or now <= q.until}

        left = {"users": in_force(self.quotas.users), "teams": in_force(self.quotas.teams)}
        return self.model_copy(update={"quotas": self.quotas.model_copy(update=left)})

    def with_people(self, listed: People) -> Self:
        site = self.model_copy()
        site._listed = listed
        return site

    @property
    def listed(self) -> People:
        """Those of the `people` file. The methods below join them with `users` and `teams`."""
        return self._listed

    @cached_property
    def _own_teams(self) -> dict[str, list[str]]:
        """By user, from the site file alone."""
        teams: dict[str, list[str]] = {}
        for team, members in self.teams.items():
            for user in members:
                teams.setdefault(user, []).append(team)
        return teams

    def teams_of(self, user: str) -> tuple[str, ...]:
        listed = person.teams if (person := self.listed.get(user)) else ()
        return tuple(dict.fromkeys((*self._own_teams.get(user, ()), *listed)))

    def team_names(self) -> list[str]:
        return list(dict.fromkeys((*self.teams, *self.listed.teams)))

    def members(self, team: str) -> list[str]:
        return list(dict.fromkeys((*self.teams.get(team, ()), *self.listed.members(team))))

    def teams_managed_by(self, user: str) -> tuple[str, ...]:
        return tuple(team for team, managers in self.managers.items() if user in managers)

    def is_admin(self, user: str) -> bool:
        """By the site file alone: whoever may edit `people` must not gain the cluster."""
        teams = (f"@{team}" for team in self._own_teams.get(user, ()))
        return not {user, *teams}.isdisjoint(self.admins)

    def keys_of(self, user: str) -> tuple[str, ...]:
        """An admin's come from the site file alone."""
        own = self.users[user].ssh_keys if user in self.users else ()
        person = None if self.is_admin(user) else self.listed.get(user)
        return tuple(dict.fromkeys((*own, *(person.ssh_keys if person else ()))))

    def email_of(self, user: str) -> str | None:
        own = self.users[user].email if user in self.users else None
        return own or (person.email if (person := self.listed.get(user)) else None)

    def user_with_email(self, email: str) -> str | None:
        """None if nobody has that address, or several people do. Case does not matter."""
        candidates = {*self.users, *self.listed.with_email(email)}
        found = [u for u in candidates if (self.email_of(u) or "").lower() == email.lower()]
        return found[0] if len(found) == 1 and email and email.isascii() else None

    def lists(self, user: str) -> bool:
        """Whether the user is in `users`, or has a good row in `people`."""
        return user in self.users or self.listed.get(user) is not None

    def admits(self, user: str) -> bool:
        """Whether the gate and the portal let the user in."""
        return self.people is None or self.lists(user)

    def has_left(self, user: str) -> bool:
        """Never true on a site that does not list its users."""
        if self.people is None:
            return bool(self.users) and not self.mentions(user)
        return not (user in self.users or self.listed.has_row(user) or self.is_admin(user))

    def mentions(self, user: str) -> bool:
        return user in self._named_in_site_file or self.listed.has_row(user)

    def known_users(self) -> list[str]:
        return [*self._named_in_site_file, *self.listed.names]

    @cached_property
    def _named_in_site_file(self) -> dict[str, None]:
        managers = (user for managers in self.managers.values() for user in managers)
        return dict.fromkeys(
            (*self.users, *self.admins, *self.quotas.users, *self._own_teams, *managers)
        )

    def default_team(self, owner: str) -> str | None:
        """The site's default applies only to that team's own members."""
        return self.defaults.team if self.defaults.team in self.teams_of(owner) else None

    def includes(self, people: Iterable[str], user: str) -> bool:
        """Whether a list of users and @teams takes in `user`."""
        return not {user, *(f"@{team}" for team in self.teams_of(user))}.isdisjoint(people)


def _check_known(location: Location, name: str, known: Iterable[str]) -> None:
    if name not in known:
        raise FieldError(location, f"names {name!r}, which is not defined", suggest(name, known))
