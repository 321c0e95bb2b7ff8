"""What a planner knows of the cluster. Each question is asked once.

A job is planned twice. The first pass asks the cluster. The second runs inside the transaction that
reserves, where no request may be sent, on the answers of the first. So one piece of code makes
every decision, and makes it again on rows that nobody else can change.
"""

from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from tenure.errors import TenureError
from tenure.lifecycle.context import Context
from tenure.lifecycle.guest_match import measured
from tenure.lifecycle.guest_state import GuestState, read_state
from tenure.model.vm import Vm
from tenure.proxmox.client import Proxmox, Snapshot
from tenure.proxmox.guest import Guest, GuestRef
from tenure.proxmox.listing import Listing

T = TypeVar("T")


class StaleCacheError(Exception):
    """The ledger moved on between the two passes, and the second has a new question."""


class ClusterCache:
    def __init__(self, context: Context) -> None:
        self.frozen = False
        self._context = context
        self._answers: dict[Hashable, Any] = {}

    def listing(self) -> Listing:
        return self._ask("listing", Proxmox.listing)

    def guest(self, ref: GuestRef, snapshot: str | None = None) -> Guest:
        return self._ask((ref, snapshot), lambda proxmox: proxmox.guest(ref, snapshot=snapshot))

    def guest_in_force(self, ref: GuestRef) -> Guest:
        return self._ask(("in force", ref), lambda proxmox: proxmox.guest_in_force(ref))

    def guest_state(self, vm: Vm) -> GuestState:
        def read(proxmox: Proxmox) -> tuple[GuestState, str]:
            state = read_state(proxmox, vm)
            return state, state.power  # Asked now, since the second pass can send no request.

        return self._ask(("state", vm.id, vm.revision), read)[0]

    def measured(self, vm: Vm) -> Vm:
        site, guest = self._context.site, self.guest_state(vm).guest
        return self._ask(("size", vm.id, vm.revision), lambda p: measured(p, site, vm, guest))

    def is_running(self, ref: GuestRef) -> bool:
        return self._ask(("running", ref), lambda proxmox: proxmox.is_running(ref))

    def vmid_is_free(self, vmid: int) -> bool:
        return self._ask(("free", vmid), lambda proxmox: proxmox.vmid_is_free(vmid))

    def snapshots(self, ref: GuestRef) -> list[Snapshot]:
        return self._ask(("snapshots", ref), lambda proxmox: proxmox.snapshots(ref))

    def privileges(self, path: str) -> set[str]:
        return self._ask(("privileges", path), lambda proxmox: proxmox.privileges(path))

    def ask(self, question: Callable[..., T], *arguments: Hashable) -> T:
        """The answer of `question(proxmox, *arguments)`, which must be a named function."""
        return self._ask((question, *arguments), lambda proxmox: question(proxmox, *arguments))

    def has_asked(self, question: Callable[..., object], *arguments: Hashable) -> bool:
        return (question, *arguments) in self._answers

    def prefetch(self, question: Callable[[T], object], items: Iterable[T]) -> None:
        """Ask side by side. An error waits until its question is asked again."""

        def ask(item: T) -> None:
            with suppress(TenureError):
                question(item)

        if not self.frozen and (items := list(items)):
            self._context.proxmox.each(ask, items)

    def _ask(self, key: Hashable, question: Callable[[Proxmox], T]) -> T:
        if key not in self._answers:
            if self.frozen:
                raise StaleCacheError
            try:
                self._answers[key] = question(self._context.proxmox)
            except TenureError as error:
                self._answers[key] = error
        answer: T = self._answers[key]
        if isinstance(answer, TenureError):
            raise answer
        return answer
