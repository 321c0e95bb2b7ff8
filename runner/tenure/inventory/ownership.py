"""What the ledger adds to an inventory, as plain data that needs no database to read."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Self

from tenure.clock import timestamp
from tenure.inventory.names import distinct_groups
from tenure.model.notes import marker_line
from tenure.model.site import Site
from tenure.model.vm import State, Vm
from tenure.policy import lease
from tenure.policy.access import Permissions
from tenure.proxmox.guest import Guest
from tenure.proxmox.listing import ListedGuest

EXPIRING, UNOWNED = "expiring", "unowned"


@dataclass(frozen=True)
class Holding:
    """One row of the ledger."""

    name: str
    kind: str
    lost: bool
    fingerprint: str | None
    marker: str
    variables: dict[str, Any]
    groups: list[str]
    trashed: bool = False
    """Its guest is left out, and is not taken for one without an owner."""

    def is_of(self, listed: ListedGuest, guest: Guest | None) -> bool:
        """VMIDs are reused, so the number alone proves nothing."""
        if listed.ref.kind != self.kind:
            return False
        if guest is None:
            named_so = (listed.name or self.name).lower() == self.name
            return named_so and not self.lost and not listed.template
        return not guest.flag("template") and guest.matches(self.fingerprint, self.marker)


@dataclass(frozen=True)
class Ownership:
    holdings: dict[int, Holding]
    whole: bool = True
    """False for one user's view, in which nothing but these VMs exists."""

    @classmethod
    def of(
        cls, site: Site, vms: Sequence[Vm], now: datetime, permissions: Permissions | None = None
    ) -> Self:
        """Give it every row, so that a group has the same name in everybody's view."""
        owners = distinct_groups("owner_", {vm.owner for vm in vms})
        teams = distinct_groups("team_", {*site.team_names(), *(vm.team for vm in vms if vm.team)})

        def holding(vm: Vm) -> Holding:
            groups = [owners[vm.owner], *([teams[vm.team]] if vm.team else [])]
            groups += [EXPIRING] if lease.expires_soon(site, vm, now) else []
            lost, marker = vm.state is State.LOST, marker_line(vm.id, vm.vmid)
            return Holding(
                vm.name,
                vm.kind,
                lost,
                vm.fingerprint,
                marker,
                _variables(vm),
                groups,
                bool(vm.trashed),
            )

        visible = (vm for vm in vms if permissions is None or permissions.may_use(vm))
        return cls(
            {vm.vmid: holding(vm) for vm in visible}, permissions is None or permissions.is_admin
        )

    def find(self, listed: ListedGuest, guest: Guest | None) -> Holding | None:
        holding = self.holdings.get(listed.ref.vmid)
        return holding if holding and holding.is_of(listed, guest) else None

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        data = json.loads(text)
        return cls({int(k): Holding(**v) for k, v in data["holdings"].items()}, data["whole"])


def _variables(vm: Vm) -> dict[str, Any]:
    reach = {
        "ansible_host": vm.ip,
        "ansible_user": vm.login,
        "ansible_port": None if vm.ssh_port == 22 else vm.ssh_port,
    }
    return {key: value for key, value in reach.items() if value} | {
        "tenure_owner": vm.owner,
        "tenure_team": vm.team,
        "tenure_expires": vm.expires and timestamp(vm.expires),
    }
