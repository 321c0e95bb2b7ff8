"""Who may do what."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tenure.errors import RefusedError
from tenure.model.caller import Caller
from tenure.model.notes import imitates_tenure
from tenure.model.operations import OPERATIONS, Operation
from tenure.model.owners import check_owner, not_listed
from tenure.model.request import VmRequest
from tenure.model.site import Site
from tenure.model.vm import ENDED, Vm

_SCHEDULER_MAY = [name for name, operation in OPERATIONS.items() if operation.is_maintenance]


@dataclass(frozen=True)
class Permissions:
    site: Site
    caller: Caller

    @property
    def user(self) -> str:
        return self.caller.user

    @cached_property
    def teams(self) -> tuple[str, ...]:
        return self.site.teams_of(self.user)

    @cached_property
    def managed_teams(self) -> tuple[str, ...]:
        """Unlike an admin's rights, a manager's hold through every front."""
        return self.site.teams_managed_by(self.user)

    def manages(self, vm: Vm) -> bool:
        return vm.managed_team in self.managed_teams

    def teams_managed_with(self, member: str) -> tuple[str, ...]:
        return tuple(team for team in self.managed_teams if team in self.site.teams_of(member))

    def counts_as_own(self, vm: Vm) -> bool:
        """Whether the caller's lists and filters take it in."""
        return vm.owner == self.user or vm.team in self.teams or self.manages(vm)

    @cached_property
    def is_admin(self) -> bool:
        """Never through the gate, which reaches one's own VMs only."""
        may_be = self.caller.source in ("shell", "container", "awx") or self.caller.admin_sign_in
        return may_be and self.site.is_admin(self.user)

    def check_caller(self, action: str) -> None:
        """What holds for every command, before anything is looked up."""
        if self.caller.acting_as and not self.site.is_admin(self.caller.actor):
            raise _not_admin(self.caller.actor, "use --as")
        if self.caller.source in ("gate", "portal") and not self.site.admits(self.user):
            raise not_listed(self.site, self.user)
        if self.caller.source == "scheduler" and action not in _SCHEDULER_MAY:
            raise RefusedError(
                "scheduler_only",
                f"The scheduler's credential cannot {action}.",
                "Use the credential for users.",
            )

    def check_operation(self, operation: Operation, *, names_vms: bool) -> None:
        """Whose the VMs are is checked later, as each is looked up."""
        self.check_caller(operation.name)
        if names_vms and operation.owner_may_name_vms:
            return
        if operation.who == "admin":
            self.require_admin(operation.wording)
        elif operation.who == "maintainer":
            self.require_maintainer(operation.wording)

    def require_admin(self, to: str) -> None:
        if self.caller.source == "gate":
            hint = "An admin can do it from a shell on the host."
            raise RefusedError("not_admin", f"Nobody may {to} through the gate.", hint)
        if not self.is_admin:
            if self.caller.source == "portal" and self.site.is_admin(self.user):
                hint = "Sign in with a link from `tenure login-link` at a shell on the host."
                raise RefusedError("not_admin", "This session has no admin rights.", hint)
            raise _not_admin(self.user, to)

    def require_maintainer(self, to: str) -> None:
        if self.caller.source != "scheduler":
            self.require_admin(to)

    def may_use(self, vm: Vm) -> bool:
        return self.is_admin or self.counts_as_own(vm)

    def is_sharer(self, vm: Vm) -> bool:
        """Whether the VM is shared with the caller. That is far less than `may_use`."""
        return self.user in vm.shared_with and not vm.trashed and vm.state not in ENDED

    def only_shared(self, vm: Vm) -> RefusedError:
        refusal = RefusedError(
            "no_such_vm",
            f"{vm.name} is only shared with {self.user}, who may list, show, start, stop and "
            "reboot it, and use its SSH and its console.",
            f"Ask its owner, {vm.owner}.",
        )
        refusal.vms = [vm.name]
        return refusal

    def no_such_vm(self, label: str, detail: str = "") -> RefusedError:
        """One answer for an unknown VM and for another's, so that it gives nothing away."""
        refusal = RefusedError(
            "no_such_vm",
            f"{self.user} has no VM {label}{detail}.",
            "Run `tenure list` to see yours.",
        )
        refusal.vms = [label]
        return refusal

    def check_request(self, request: VmRequest, owner: str) -> None:
        """Check the fields that somebody typed. The site's own defaults need no check."""
        if request.owner and request.owner != self.user:
            self.check_may_make_for(request.owner)
        for field in ("options", "gateway"):
            if getattr(request, field):
                self.require_admin(f"set {field}")
        if request.notes and imitates_tenure(request.notes):
            raise RefusedError(
                "reserved_notes",
                "Notes may not contain an ansible block or a tenure marker.",
                "Set metadata with --meta.",
            )
        if team := request.team_or(None):
            self.check_team(team, owner)

    def check_may_make_for(self, owner: str) -> None:
        """For an owner who is not the caller."""
        if not self.managed_teams:
            self.require_admin("name another owner")
        elif not (self.is_admin or self.teams_managed_with(owner)):
            raise RefusedError(
                "not_in_team",
                f"{owner} is not in a team that {self.user} manages.",
                f"Name a member of {' or '.join(self.managed_teams)}.",
            )
        check_owner(self.site, owner)

    def check_team(self, team: str, owner: str) -> None:
        if team not in (teams := self.site.teams_of(owner)):
            hint = f"Choose from {', '.join(teams)}." if teams else "Leave the team out."
            raise RefusedError("not_in_team", f"{owner} is not in a team called {team}.", hint)

    def check_receiver(self, user: str) -> None:
        """A VM given to a made-up name would leave its maker's quota and still let them log in.

        At a shell the caller holds the token anyway, and a user need not be listed anywhere.
        """
        if not self.caller.holds_token and not self.site.lists(user):
            raise RefusedError(
                "unknown_user", f"{user} is not one of the site's users.", "Check the name."
            )
        check_owner(self.site, user)

    def allows(self, allowed: Iterable[str] | None, owner: str) -> bool:
        """For the `allow` of an image, a size or a network."""
        return allowed is None or self.is_admin or self.site.includes(allowed, owner)

    def check_catalog(
        self, owner: str, *, image: str | None = None, size: str | None = None
    ) -> None:
        """An image or a size that has left the catalog is closed to nobody."""
        for what, name, entry in (
            ("image", image, self.site.images.get(image or "")),
            ("size", size, self.site.sizes.get(size or "")),
        ):
            if entry and not self.allows(entry.allow, owner):
                raise RefusedError(
                    "image_not_allowed" if what == "image" else "size_not_allowed",
                    f"{owner} may not use the {what} {name}.",
                    f"Run `tenure catalog` to see the {what}s.",
                )

    def may_join_network(self, name: str, owner: str) -> bool:
        return self.allows(self.site.networks[name].allow, owner)

    def check_network(self, name: str, owner: str) -> None:
        if not self.may_join_network(name, owner):
            raise RefusedError(
                "network_not_allowed",
                f"{owner} may not use the network {name}.",
                "Run `tenure catalog` to see the networks.",
            )

    def check_service(self, meta: Mapping[str, Any], owner: str) -> None:
        service = str(meta.get("service") or "")
        if not service or self.is_admin:
            return
        services = self.site.services
        rivals = [service] if service in services else [s for s in services if _clash(s, service)]
        for rival in rivals:
            if not self.site.includes(services[rival], owner):
                alike = "" if rival == service else f", and {service!r} could share its groups"
                raise RefusedError(
                    "service_not_allowed",
                    f"{owner} may not join the service {rival}{alike}.",
                    "Choose another service name, or ask an admin.",
                )


def _clash(one: str, other: str) -> bool:
    """Group names join words with `_`, so `ldap` with instance `x_y` meets `ldap_x` with `y`."""
    shorter, longer = sorted(
        (re.sub(r"[^a-z0-9]", "_", "".join(name.lower().split())) + "_" for name in (one, other)),
        key=len,
    )
    return longer.startswith(shorter)


def _not_admin(user: str, to: str) -> RefusedError:
    return RefusedError(
        "not_admin",
        f"Only an admin may {to}, and {user} is not one.",
        "Admins are listed in the site file.",
    )
