"""What every planner works with."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

from tenure.errors import FailedError, TenureError
from tenure.ledger.ledger import Books
from tenure.lifecycle.context import Context
from tenure.lifecycle.identity import LostError, TemplateError
from tenure.lifecycle.plan import Drift, VmPlan
from tenure.lifecycle.view import ClusterView, Sighting
from tenure.model.order import Order
from tenure.model.request import VmRequest
from tenure.model.vm import ENDED, State, Vm
from tenure.policy.access import Rights


class BusyError(FailedError):
    """These VMs have a change under way, or one that was left unfinished."""

    def __init__(self, vms: list[Vm]) -> None:
        super().__init__(
            "busy",
            f"Another job is at work on {', '.join(vm.name for vm in vms)}, or did not finish.",
            "Try again when it has ended; `tenure jobs` lists it.",
        )
        self.vms = vms


def look_up(books: Books, rights: Rights, request: VmRequest, *, or_deleted: bool = False) -> Vm:
    """The VM that a request names, if the caller may use it. Every command on a VM starts here."""
    history = books.vms.history(request.name or request.vmid or 0)
    vm = next(filter(rights.may_use, history), None)
    if vm is None:
        raise rights.no_such_vm(request.label)
    if request.vmid not in (None, vm.vmid):
        raise rights.no_such_vm(request.label, f" with VMID {request.vmid}")
    # A deleted VM counts only while nobody else has its name or VMID.
    was_deleted = vm.state is State.DELETED and history[0].state in ENDED
    if vm.state in ENDED and not (or_deleted and was_deleted):
        raise rights.no_such_vm(request.label)
    return vm


class Planning:
    def __init__(self, context: Context, view: ClusterView, books: Books, order: Order) -> None:
        self.context = context
        self.view = view
        self.books = books
        self.order = order
        self.site = context.site
        self.rights = context.rights
        self.now = context.clock.now()
        self.drift: list[Drift] = []
        self.warnings: list[str] = []
        self.facts: dict[str, Any] = {}

    @cached_property
    def claims(self) -> dict[str, str]:
        return self.books.jobs.live_claims()

    @cached_property
    def provision_secret(self) -> str | None:
        return self.context.file.provision_secret()

    def named(self, *, or_deleted: bool = False) -> list[tuple[VmRequest, Vm]]:
        """The order's VMs, each once."""
        found: dict[str, tuple[VmRequest, Vm]] = {}
        for request in self.order.vms:
            vm = look_up(self.books, self.rights, request, or_deleted=or_deleted)
            self.rights.check_request(request, vm.owner)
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
        self.view.prefetch(self.view.sight, (vm for vm in vms if vm.state is State.ACTIVE))

    def require_idle(self, vms: Iterable[Vm]) -> None:
        if busy := [vm for vm in vms if not self.is_idle(vm)]:
            raise BusyError(busy)

    def is_idle(self, vm: Vm) -> bool:
        return vm.pending is None and vm.id not in self.claims

    def on_each_guest(self, plan: Callable[[Vm, Sighting], VmPlan]) -> list[VmPlan]:
        action = self.order.operation
        return [self.on_guest(action, vm, partial(plan, vm)) for _, vm in self.targets()]

    def on_guest(self, action: str, vm: Vm, plan: Callable[[Sighting], VmPlan]) -> VmPlan:
        """Plan for a VM that is there. One that is lost or out of reach fails on its own."""
        error: TenureError = LostError(vm)
        if vm.state is not State.LOST:
            try:
                sighting = self.view.sight(vm)
            except FailedError as failure:
                error = failure
            except TemplateError as refusal:
                if self.order.operation not in ("reap", "reconcile"):
                    raise
                error = refusal
            else:
                return plan(sighting)
        after = vm.but(state=State.LOST) if isinstance(error, LostError) else vm
        return VmPlan(action, vm, after, error=error)
