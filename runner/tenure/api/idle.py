"""Finds running VMs that nobody seems to use."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from tenure.errors import FailedError
from tenure.lifecycle.context import Context
from tenure.lifecycle.guest_match import TemplateError
from tenure.lifecycle.guest_state import read_state
from tenure.model.record import Record, Time
from tenure.model.vm import State, Vm
from tenure.proxmox.errors import ForbiddenError
from tenure.proxmox.usage_history import timeframe_for, usage_points

CPU_PERCENT = 5
NETWORK_KIB_PER_SECOND = 10


class IdleVm(Record):
    name: str
    vmid: int
    owner: str
    team: str | None
    cores: int
    memory_mib: int
    expires: Time | None
    since: Time
    """The first measurement. For a young VM it is later than the start of the period."""
    peak_cpu_percent: float
    peak_network_kib_per_second: float


@dataclass(frozen=True)
class IdleVms:
    within: timedelta
    vms: list[IdleVm]
    """The largest first."""
    warnings: list[str]

    def as_json(self) -> dict[str, Any]:
        threshold = {"cpu_percent": CPU_PERCENT, "network_kib_per_second": NETWORK_KIB_PER_SECOND}
        idle = [vm.as_json() for vm in self.vms]
        return {"idle": idle, "threshold": threshold, "warnings": self.warnings}


def idle_vms(context: Context, within: timedelta) -> IdleVms:
    """A VM that has no measurements yet is not idle."""
    with context.ledger.read() as db:
        vms = [vm for vm in db.vms.all() if context.permissions.may_use(vm)]
    context.proxmox.listing(only="node")  # Fails at once if the cluster cannot be asked at all.
    warnings = []

    def check(vm: Vm) -> IdleVm | None:
        try:
            return _if_idle(context, vm, within)
        except (FailedError, ForbiddenError, TemplateError) as error:
            warnings.append(f"{vm.name} could not be checked. {error.message}")
            return None

    found = context.proxmox.each(check, (vm for vm in vms if vm.state is State.ACTIVE))
    largest_first = sorted(filter(None, found), key=lambda vm: -vm.memory_mib)
    return IdleVms(within, largest_first, sorted(warnings))


def _if_idle(context: Context, vm: Vm, within: timedelta) -> IdleVm | None:
    state = read_state(context.proxmox, vm)
    if state.power != "running":
        return None
    since = max(vm.created, context.clock.now() - within)
    points = usage_points(context.proxmox, state.guest.ref, timeframe_for(within), since, peak=True)
    if not (measured := [point for point in points if point.cpu is not None]):
        return None
    cpu = max(point.cpu or 0 for point in measured) * 100
    network = max((point.net_in or 0) + (point.net_out or 0) for point in measured) / 1024
    if cpu >= CPU_PERCENT or network >= NETWORK_KIB_PER_SECOND:
        return None
    return IdleVm(
        name=vm.name,
        vmid=vm.vmid,
        owner=vm.owner,
        team=vm.team,
        cores=vm.cores,
        memory_mib=vm.memory_mib,
        expires=vm.expires,
        since=measured[0].time,
        peak_cpu_percent=round(cpu, 1),
        peak_network_kib_per_second=round(network, 1),
    )
