"""What every planner works with."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

from tenure.errors import FailedError, TenureError
from tenure.ledger.ledger import LedgerSession
from tenure.lifecycle.context import Context
from tenure.lifecycle.guest_match import LostError, TemplateError
from tenure.lifecycle.planning.cluster_cache import ClusterCache, Sighting
from tenure.lifecycle.planning.plan import Drift, VmPlan
from tenure.model.actions import Action
from tenure.model.job_request import JobRequest
from tenure.model.request import VmRequest
from tenure.model.vm import ENDED, State, Vm
from tenure.policy.access import Permissions


class BusyError(FailedError):
    """These VMs have a change under way, or one that was left unfinished."""

    def __init__(self, vms: list[Vm]) -> None:
        super().__init__(
            "busy",
            f"Another job is at work on {', '.join(vm.name for vm in vms)}, or did not finish.",
            "Try again when it has ended; `tenure jobs` lists it.",
        )
        self.vms = vms


def resolve_vm(
    db: LedgerSession, permissions: Permissions, request: VmRequest, *, or_deleted: bool = False
) -> Vm:
    """The VM that a request names, if the caller may use it. Every command on a VM starts here."""
    history = db.vms.history(request.name or request.vmid or 0)
    vm = next(filter(permissions.may_use, history), None)
    if vm is None:
        raise permissions.no_such_vm(request.label)
    if request.vmid not in (None, vm.vmid):
        raise permissions.no_such_vm(request.label, f" with VMID {request.vmid}")
    # A deleted VM counts only while nobody else has its name or VMID.
    was_deleted = vm.state is State.DELETED and history[0].state in ENDED
    if vm.state in ENDED and not (or_deleted and was_deleted):
        raise permissions.no_such_vm(request.label)
    return vm


class Planning:
    def __init__(
        self, context: Context, cluster: ClusterCache, db: LedgerSession, job_request: JobRequest
    ) -> None:
        self.context = context
        self.cluster = cluster
        self.db = db
        self.job_request = job_request
        self.site = context.site
        self.permissions = context.permissions
        self.now = context.clock.now()
        self.drift: list[Drift] = []
        self.warnings: list[str] = []
        self.facts: dict[str, Any] = {}

    @cached_property
    def claims(self) -> dict[str, str]:
        return self.db.jobs.live_claims()

    @cached_property
    def provision_secret(self) -> str | None:
        return self.context.file.provision_secret()

    def named(self, *, or_deleted: bool = False) -> list[tuple[VmRequest, Vm]]:
        """The order's VMs, each once."""
        found: dict[str, tuple[VmRequest, Vm]] = {}
        for request in self.job_request.vms:
            vm = resolve_vm(self.db, self.permissions, request, or_deleted=or_deleted)
            self.permissions.check_request(request, vm.owner)
            found.setdefault(vm.id, (request, vm))
        return list(found.values())

    def targets(self, *, or_deleted: bool = False) -> list[tuple[VmRequest, Vm]]:
        """The order's VMs, idle and already looked at."""
        targets = self.named(or_deleted=or_deleted)
        self.prepare(vm for _, vm in targets)
        return targets

    def prepare(self, vms: Iterable[Vm]) -> None:
        vms = list(vms)
        self.require_idle(vms)
        self.cluster.prefetch(
            self.cluster.guest_state, (vm for vm in vms if vm.state is State.ACTIVE)
        )

    def require_idle(self, vms: Iterable[Vm]) -> None:
        if busy := [vm for vm in vms if not self.is_idle(vm)]:
            raise BusyError(busy)

    def is_idle(self, vm: Vm) -> bool:
        return vm.pending is None and vm.id not in self.claims

    def on_each_guest(self, plan: Callable[[Vm, Sighting], VmPlan]) -> list[VmPlan]:
        action = Action(self.job_request.operation)
        return [self.on_guest(action, vm, partial(plan, vm)) for _, vm in self.targets()]

    def on_guest(self, action: Action, vm: Vm, plan: Callable[[Sighting], VmPlan]) -> VmPlan:
        """Plan for a VM that is there. One that is lost or out of reach fails on its own."""
        error: TenureError = LostError(vm)
        if vm.state is not State.LOST:
            try:
                state = self.cluster.guest_state(vm)
            except FailedError as failure:
                error = failure
            except TemplateError as refusal:
                if self.job_request.operation not in ("reap", "reconcile"):
                    raise
                error = refusal
            else:
                return plan(state)
        after = vm.replace(state=State.LOST) if isinstance(error, LostError) else vm
        return VmPlan(action, vm, after, error=error)
