"""Whether a filter chooses a VM, as far as its row in the ledger tells."""

from datetime import datetime

from tenure.model.vm import Vm
from tenure.model.vm_filter import Filter
from tenure.policy import lease
from tenure.policy.access import Permissions

_BY_FIELD = ("owner", "batch", "node", "image")


def is_among_everyone(chosen: Filter, permissions: Permissions) -> bool:
    return chosen.everyone or (permissions.is_admin and bool(chosen.owner or chosen.team))


def takes_row(chosen: Filter, permissions: Permissions, vm: Vm, now: datetime) -> bool:
    if is_among_everyone(chosen, permissions):
        in_reach = True
    elif chosen.batch:
        in_reach = vm.batch_owner == permissions.user  # One's own batch, never a team-mate's.
    else:
        in_reach = permissions.counts_as_own(vm)
    # For its managers, a VM also belongs to the team that it was made for.
    teams = (vm.team, vm.managed_team if permissions.manages(vm) else None)
    has_state = chosen.by_power or chosen.state in (None, vm.shown_state(now))
    return (
        in_reach
        and permissions.may_use(vm)
        and (bool(vm.trashed) if chosen.state == "trashed" else has_state and not vm.trashed)
        and chosen.team in (None, *teams)
        and all(getattr(chosen, key) in (None, getattr(vm, key)) for key in _BY_FIELD)
        and (not chosen.expiring or lease.expires_soon(permissions.site, vm, now))
    )
