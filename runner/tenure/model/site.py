"""What the site file says: the catalog, the people and the policy."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from tenure.model.cluster import ProxmoxAccess, Range
from tenure.model.names import (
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
from tenure.model.request import NO_TEAM, AnyCase, Options, VmRequest
from tenure.model.sshkeys import SshKeys
from tenure.model.units import NEVER, DiskSize, Duration, Lease, Memory, lease_end
from tenure.model.validation import FieldError, Model, suggest
from tenure.model.yamlfile import Location

DEFAULT_IMAGE = "localhost/tenure-ee"

T = TypeVar("T")
Count = Annotated[int, Field(ge=0)]
Unlimited = Annotated[Literal["unlimited"], AnyCase]
Members = Annotated[tuple[UserName, ...], Words]
# `alice:` with nothing after it is an entry with no keys.
Entry = Annotated[T, BeforeValidator(lambda value: {} if value is None else value)]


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


class Quotas(Model):
    default: Quota = Field(default_factory=Quota.model_construct)
    users: dict[UserName, Entry[Quota]] = Field(default_factory=dict)
    teams: dict[Key, Entry[Quota]] = Field(default_factory=dict)


class Leases(Model):
    default: Lease | None = None
    max: Lease = NEVER
    warn: Duration = timedelta(days=3)
    grace: Duration = timedelta(days=7)

    @model_validator(mode="after")
    def _default_within_max(self) -> Self:
        now = datetime.now(UTC)
        if self.default and (latest := lease_end(self.max, now)):
            end = lease_end(self.default, now)
            if end is None or end > latest:
                raise FieldError(("default",), "is longer than max")
        return self


class User(Model):
    ssh_keys: SshKeys = ()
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


class Runner(Model):
    engine: Annotated[Literal["auto", "podman", "docker", "none"], AnyCase] = "auto"
    image: Annotated[str, Field(pattern=r"^\w[\w.:/@-]*$")] = DEFAULT_IMAGE
    network: Annotated[str, Field(pattern=r"^\w[\w.:=,-]*$")] = "host"
    engine_in_vm: bool | None = None
    """Whether containers run in a VM that SQLite's locks cannot reach. Default: not on Linux."""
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
    services: dict[Key, Annotated[tuple[str, ...], Words]] = Field(default_factory=dict)
    provision: Provision | None = None
    notify: Notify = Field(default_factory=Notify.model_construct)

    @model_validator(mode="after")
    def _references_resolve(self) -> Self:
        self._check_people(("admins",), self.admins)
        if NO_TEAM in self.teams:
            raise FieldError(("teams", NO_TEAM), "stands for no team", "Give it another name.")
        for name, network in self.networks.items():
            self._check_people(("networks", name, "allow"), network.allow or ())
        for name, people in self.services.items():
            self._check_people(("services", name), people)
        for team in self.quotas.teams:
            _check_known(("quotas", "teams", team), team, self.teams)
        for field in ("image", "size", "network", "team"):
            if (name := getattr(self.defaults, field)) is not None:
                _check_known(("defaults", field), name, getattr(self, f"{field}s"))
        for field in ("name", "vmid", "owner", "password", "password_file"):
            if getattr(self.defaults, field) is not None:
                raise FieldError(("defaults", field), "cannot have a default")
        return self

    def _check_people(self, location: Location, people: Iterable[str]) -> None:
        for entry in people:
            if entry.startswith("@"):
                _check_known(location, entry[1:], self.teams)
            else:
                check_user_name(entry)

    def teams_of(self, user: str) -> tuple[str, ...]:
        return tuple(team for team, members in self.teams.items() if user in members)

    def mentions(self, user: str) -> bool:
        return bool(self.teams_of(user)) or user in {*self.users, *self.admins, *self.quotas.users}

    def known_users(self) -> list[str]:
        members = (user for members in self.teams.values() for user in members)
        return [*self.users, *self.admins, *self.quotas.users, *members]

    def default_team(self, owner: str) -> str | None:
        """The site's default applies only to that team's own members."""
        return self.defaults.team if self.defaults.team in self.teams_of(owner) else None

    def includes(self, people: Iterable[str], user: str) -> bool:
        """Whether a list of users and @teams takes in `user`."""
        return not {user, *(f"@{team}" for team in self.teams_of(user))}.isdisjoint(people)


def _check_known(location: Location, name: str, known: Iterable[str]) -> None:
    if name not in known:
        raise FieldError(location, f"names {name!r}, which is not defined", suggest(name, known))
