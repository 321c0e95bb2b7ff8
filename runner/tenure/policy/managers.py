"""Which VMs a team's managers may use, and what such a VM's owner may not do.

A VM is managed for a team, not by a person: it passes to whoever manages that team next.
"""

from collections.abc import Collection, Iterable

from tenure.errors import RefusedError
from tenure.model.request import VmRequest
from tenure.model.vm import Vm
from tenure.policy.access import Permissions


def as_made_by(permissions: Permissions, vm: Vm, job: Collection[VmRequest] = ()) -> Vm:
    """The row of a new VM. A manager's own VMs stay private.

    Where several teams fit, it is the VM's own team, else that of most of the job's owners.
    """
    teams = permissions.teams_managed_with(vm.owner) if vm.owner != permissions.user else ()

    def fit(team: str) -> tuple[bool, int]:
        return team == vm.team, len({r.owner for r in job} & {*permissions.site.members(team)})

    team = max(teams, key=fit) if len(teams) > 1 else next(iter(teams), None)
    return vm.replace(
        managed_team=team, manager=permissions.user if team else None, manager_snapshots=()
    )


def after_transfer(permissions: Permissions, vm: Vm) -> Vm:
    """A VM that goes to someone outside the team becomes that person's own."""
    site, team = permissions.site, vm.managed_team
    if team is None or team in (*site.teams_of(vm.owner), *site.teams_managed_by(vm.owner)):
        return vm
    return vm.replace(managed_team=None, manager=None, manager_snapshots=())


def with_snapshot(permissions: Permissions, vm: Vm, name: str) -> Vm:
    """The row once the caller has taken this snapshot."""
    others = without_snapshot(vm, name)
    if vm.managed_team and (permissions.is_admin or permissions.manages(vm)):
        return vm.replace(manager_snapshots=(*others.manager_snapshots, name))
    return others


def without_snapshot(vm: Vm, name: str) -> Vm:
    return vm.replace(manager_snapshots=tuple(n for n in vm.manager_snapshots if n != name))


def has_full_rights(permissions: Permissions, vm: Vm) -> bool:
    """For a caller who may use the VM. Always true for a VM that nobody manages."""
    is_managed = bool(permissions.site.managers.get(vm.managed_team or ""))
    return not is_managed or permissions.is_admin or permissions.manages(vm)


def require_manager(permissions: Permissions, vm: Vm, to: str) -> None:
    """`to` completes "Only a manager may ..."."""
    if not has_full_rights(permissions, vm):
        managers = permissions.site.managers[str(vm.managed_team)]
        raise RefusedError(
            "not_manager",
            f"{vm.name} is managed for the team {vm.managed_team}, so only a manager may {to}.",
            f"Ask {' or '.join(managers)}.",
        )


def check_may_remove_snapshots(permissions: Permissions, vm: Vm, names: Iterable[str]) -> None:
    for name in names:
        if name in vm.manager_snapshots:
            require_manager(permissions, vm, f"remove its snapshot {name}")
