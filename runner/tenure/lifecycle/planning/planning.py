"""What every planner works with."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from typing import Any

from tenure.errors import FailedError, RefusedError, TenureError
from tenure.ledger.ledger import LedgerSession
from tenure.lifecycle.context import Context
from tenure.lifecycle.guest_match import LostError, TemplateError
from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.planning.cluster_cache import ClusterCache
from tenure.lifecycle.planning.plan import Drift, VmPlan
from tenure.model.actions import Action
from tenure.model.job_request import JobRequest
from tenure.model.request import VmRequest
from tenure.model.vm import ENDED, State, Vm
from tenure.model.vm_filter import Filter
from tenure.policy.access import Permissions
from tenure.policy.filtering import takes_row
from tenure.proxmox.history import cluster_time


class BusyError(FailedError):
    """These VMs have a change under way, or one that was left unfinished."""

    def __init__(self, vms: list[Vm], *, to_delete: bool = False) -> None:
        super().__init__(
            "busy",
            (f"Another job is working on {', '.join(vm.name for vm in vms)}, or did not finish."),
            "Try again when it has ended; `tenure jobs` lists it.",
        )
        self.vms = vms
        self.to_delete = to_delete
        """Whether the command that met them is about to delete them."""


def resolve_vm(
    db: LedgerSession,
    permissions: Permissions,
    request: VmRequest,
    *,
    or_trashed: bool = False,
    or_deleted: bool = False,
    or_shared: bool = False,
) -> Vm:
    """The VM that a request names, if the caller may use it. Every command on a VM starts here."""
    history = db.vms.history(request.name or request.vmid or 0)
    usable = [
        vm for vm in history if permissions.may_use(vm) or (or_shared and permissions.is_sharer(vm))
    ]
    if history and permissions.is_sharer(history[0]) and all(vm.state in ENDED for vm in usable):
        raise permissions.only_shared(history[0])
    if not usable:
        raise permissions.no_such_vm(request.label)
    if (vm := next((vm for vm in usable if request.vmid in (None, vm.vmid)), None)) is None:
        raise permissions.no_such_vm(request.label, f" with VMID {request.vmid}")
    # A deleted VM counts only while nobody else has its name or VMID.
    was_deleted = vm.state is State.DELETED and history[0].state in ENDED
    if vm.state in ENDED and not (or_deleted and was_deleted):
        raise permissions.no_such_vm(request.label)
    if vm.trashed and not (or_trashed or or_deleted):
        raise in_trash(vm)
    return vm


def in_trash(vm: Vm) -> RefusedError:
    hint = f"Bring it back with `tenure undelete {vm.label}`."
    return RefusedError("trashed", f"{vm.name} is in the trash.", hint)


class Planning:
    def __init__(
        self,
        context: Context,
        cluster: ClusterCache,
        db: LedgerSession,
        job_request: JobRequest,
        *,
        is_precheck: bool = False,
    ) -> None:
        """The plan of a precheck is neither shown nor carried out."""
        self.is_precheck = is_precheck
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

    def later_clock(self) -> datetime:
        """The later of our time and the cluster's, so that a slow clock shortens no promise."""
        return max(self.now, self.cluster.ask(cluster_time) or self.now)

    def is_stranger(self, user: str) -> bool:
        """Whether neither the site nor any VM has this name, so that it may be a typing mistake."""
        return not self.site.mentions(user) and not self.db.vms.of(user, ())

    def named(
        self, *, or_trashed: bool = False, or_deleted: bool = False
    ) -> list[tuple[VmRequest, Vm]]:
        """The VMs that the job names, each once."""
        found: dict[str, tuple[VmRequest, Vm]] = {}
        chosen = self.job_request.filter
        or_shared = self.job_request.definition.open_to_sharers and chosen is None
        for request in self.job_request.vms:
            try:
                vm = resolve_vm(
                    self.db,
                    self.permissions,
                    request,
                    or_trashed=or_trashed,
                    or_deleted=or_deleted,
                    or_shared=or_shared,
                )
            except RefusedError as refusal:
                if refusal.code == "no_such_vm" and self.job_request.if_exists:
                    self.warnings.append(f"{refusal.message} It is skipped.")
                    continue
                if chosen is None:
                    raise
                self._skip(request.label)
                continue
            self.permissions.check_request(request, vm.owner)
            found.setdefault(vm.id, (request, vm))
        if chosen is None:
            return list(found.values())
        if chosen.asks_the_guest:
            self.cluster.prefetch(self.cluster.guest_state, (vm for _, vm in found.values()))
        return [(request, vm) for request, vm in found.values() if self._still_takes(chosen, vm)]

    def _still_takes(self, chosen: Filter, vm: Vm) -> bool:
        """The caller may have sat at the prompt for long, while others changed these VMs."""
        by_row = replace(chosen, node=None)  # The guest may have moved since the row was saved.
        takes = vm.state not in ENDED and takes_row(by_row, self.permissions, vm, self.now)
        if takes and chosen.asks_the_guest:
            try:
                state = self.cluster.guest_state(vm)
            except (LostError, TemplateError):
                takes = False
            else:
                takes = chosen.takes_tags(state.guest.tags) and chosen.takes_power(state.power)
                takes = takes and chosen.node in (None, state.guest.ref.node)
        if not takes:
            self._skip(vm.name)
        return takes

    def _skip(self, name: str) -> None:
        self.warnings.append(f"{name} is skipped: it no longer matches {self.job_request.filter}.")

    def targets(self) -> list[tuple[VmRequest, Vm]]:
        """The job's VMs, idle and already read."""
        targets = self.named()
        self.prepare(vm for _, vm in targets)
        return targets

    def prepare(self, vms: Iterable[Vm], *, to_delete: bool = False) -> None:
        vms = list(vms)
        self.require_idle(vms, to_delete=to_delete)
        self.cluster.prefetch(
            self.cluster.guest_state, (vm for vm in vms if vm.state is vm.idle_state)
        )

    def require_idle(self, vms: Iterable[Vm], *, to_delete: bool = False) -> None:
        if busy := [vm for vm in vms if not self.is_idle(vm)]:
            raise BusyError(busy, to_delete=to_delete)

    def is_idle(self, vm: Vm) -> bool:
        return vm.pending is None and vm.id not in self.claims

    def on_each_guest(self, plan: Callable[[Vm, GuestState], VmPlan]) -> list[VmPlan]:
        action = Action(self.job_request.operation)
        return [self.on_guest(action, vm, partial(plan, vm)) for _, vm in self.targets()]

    def on_guest(self, action: Action, vm: Vm, plan: Callable[[GuestState], VmPlan]) -> VmPlan:
        """Plan for a VM that is there. One that is lost or out of reach fails on its own."""
        error: TenureError = LostError(vm)
        if vm.state is not State.LOST:
            try:
                state = self.cluster.guest_state(vm)
            except FailedError as failure:
                error = failure
            except TemplateError as refusal:
                if not self.job_request.definition.is_maintenance:
                    raise
                error = refusal
            else:
                return plan(state)
        after = vm.replace(state=State.LOST) if isinstance(error, LostError) else vm
        return VmPlan(action, vm, after, error=error)
