"""What a planner returns: for each VM, the row that it will have and the steps to get there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tenure.errors import TenureError
from tenure.ledger.notices import NoticeKind
from tenure.model.actions import Action
from tenure.model.vm import Pending, State, Vm
from tenure.proxmox.calls import Call
from tenure.proxmox.guest import Guest

if TYPE_CHECKING:
    from tenure.lifecycle.steps import Step  # Every query imports this file, and needs no step.

Confirmed = Mapping[str, Mapping[str, Any]]
"""A plan that the caller saw. Existing VMs are keyed by ID, since a name can change hands."""

Changes = Mapping[str, tuple[Any, Any]]


@dataclass(frozen=True)
class CreateCall:
    """How a new guest comes to be."""

    verb: str
    call: Callable[[Vm], Call]
    vmid_is_fixed: bool
    copies_to: str | None = None
    """The storage that a full clone writes. A local one is named with its node."""
    copy_of: tuple[Vm, Guest] | None = None
    """For the copy of a VM: its source, and that guest as it was planned with."""


@dataclass(frozen=True)
class VmPlan:
    action: Action
    before: Vm | None
    after: Vm
    power: str = "unknown"
    """At the end."""
    changes: Changes = field(default_factory=dict)
    create_call: CreateCall | None = None
    steps: tuple["Step", ...] = ()
    pending: Pending | None = None
    """Set when the plan writes to the cluster."""
    restarts: bool = False
    notice: NoticeKind | None = None
    warnings: tuple[str, ...] = ()
    error: TenureError | None = None
    """Why this VM cannot be dealt with. The others still are."""
    row_while_pending: Vm | None = None
    """For a change that the ledger takes at admission, whatever becomes of its steps."""
    on_success: Mapping[str, Any] = field(default_factory=dict)
    """Fields of the row that are set only once every step has succeeded."""
    shown: Vm | None = None
    """What the result tells of the VM, for a caller who may not see its whole row."""
    overrules: bool = False
    """An admin's force stop, which takes the VM from the job that has it."""
    keeps_guest: bool = False
    """For settling: an unfinished delete is dropped, and not finished."""
    destroys: tuple[str, ...] = ()
    """The volumes and snapshots that it destroys, of a guest that stays. The caller is asked."""

    @property
    def changes_something(self) -> bool:
        return self.pending is not None or self.after != self.before

    @property
    def reserved(self) -> Vm:
        """The row while the steps run: it holds both addresses, and counts the larger size."""
        before, after = self.before, self.after
        if self.pending is None or self.action is Action.SETTLE:
            return after
        if self.row_while_pending:
            return self.row_while_pending.replace(pending=self.pending)
        if before is None:
            return after.replace(state=State.CREATING, pending=self.pending)
        is_deleted = after.state in (State.DELETED, State.TRASHED)
        after = after.replace(**{name: getattr(before, name) for name in self.on_success})
        return after.replace(
            state=State.DELETING if is_deleted else before.state,
            pending=self.pending,
            name=before.name,
            # The reaper has seen it running, so its grace is void however the stop ends.
            reaped=None if self.pending.action is Action.EXPIRE else before.reaped,
            ip=before.ip,
            held_ip=after.ip if after.ip != before.ip else None,
            other_ips=tuple(sorted({*before.other_ips, *after.other_ips})),
            # Until it has really booted, it may use an address that it was told to give up.
            rekeys_at_boot=before.rekeys_at_boot or after.rekeys_at_boot,
            cores=max(before.cores, after.cores),
            memory_mib=max(before.memory_mib, after.memory_mib),
            disk_mib=max(before.disk_mib, after.disk_mib),
        )


def unchanged(vm: Vm, power: str = "unknown", *warnings: str) -> VmPlan:
    return VmPlan(Action.NONE, vm, vm, power, warnings=warnings)


@dataclass(frozen=True)
class Drift:
    kind: str
    vmid: int
    name: str | None
    message: str


@dataclass(frozen=True)
class Plan:
    vms: list[VmPlan]
    drift: list[Drift]
    warnings: list[str]
    facts: dict[str, Any]
    """What the ledger is to remember, such as where each rotation stands."""

    @property
    def touches_cluster(self) -> bool:
        return any(vm.pending for vm in self.vms)
