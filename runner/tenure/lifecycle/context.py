"""Everything that a planner or the executor is given from outside."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from tenure.clock import Clock
from tenure.errors import FailedError, InvalidError, RefusedError
from tenure.ledger.entries import AuditOrigin
from tenure.ledger.ledger import Ledger, LedgerSession
from tenure.lifecycle.cluster_identity import ClusterCheck
from tenure.lifecycle.rates import Rates
from tenure.lifecycle.shared_cluster import SharedCluster
from tenure.model.caller import Caller
from tenure.model.site import Site
from tenure.model.sitefile import SiteFile
from tenure.policy.access import Permissions
from tenure.proxmox.active_tasks import ActiveTasks
from tenure.proxmox.client import Proxmox
from tenure.proxmox.listing import Listing


class CancelledError(FailedError):
    def __init__(self) -> None:
        super().__init__("cancelled", "The job was interrupted.", "Run the command again.")


@dataclass(frozen=True)
class Progress:
    vm: str
    text: str
    state: Literal["queued", "working", "done", "failed"] = "working"


@dataclass(frozen=True)
class Context:
    file: SiteFile
    ledger: Ledger
    caller: Caller
    clock: Clock = field(default_factory=Clock)
    local_keys: tuple[str, ...] = ()
    """The public keys in the home of a caller at a shell."""
    on_progress: Callable[[Progress], None] = lambda _: None
    cancelled: Callable[[], bool] = lambda: False
    shared: SharedCluster | None = None
    """Set for the readers of a long-running process, and never for a job."""
    active_tasks: ActiveTasks = field(default_factory=ActiveTasks, init=False, repr=False)
    _connecting: threading.Lock = field(default_factory=threading.Lock, init=False, repr=False)

    @cached_property
    def site(self) -> Site:
        return self.file.site.at(self.clock.now())

    @cached_property
    def permissions(self) -> Permissions:
        return Permissions(self.site, self.caller)

    @property
    def proxmox(self) -> Proxmox:
        """One client, whichever thread asks first."""
        with self._connecting:
            return self.shared.proxmox(lambda: self._proxmox) if self.shared else self._proxmox

    def recent_listing(self) -> Listing:
        """For showing, and never for deciding: it may be some seconds old."""
        return self.shared.listing(self.proxmox) if self.shared else self.proxmox.listing()

    @cached_property
    def _proxmox(self) -> Proxmox:
        return Proxmox.of_site(self.file, self.clock, self._cluster_check)

    @cached_property
    def _cluster_check(self) -> ClusterCheck:
        return ClusterCheck(self.ledger)

    def remember_cluster(self, db: LedgerSession) -> None:
        """Store which cluster this is, if the ledger does not know yet and we now do."""
        if "_cluster_check" in vars(self):
            self._cluster_check.remember(db)

    @property
    def origin(self) -> AuditOrigin:
        """For audit entries that belong to no job."""
        return AuditOrigin(self.caller, self.file.digest)

    def rates(self, db: LedgerSession) -> Rates:
        return Rates(self.site, db, self.caller, self.clock.now())

    def omits_refusals(self) -> bool:
        """Whether the caller has had so many refusals that the audit takes no more for now."""
        with self.ledger.read() as db:
            return self.rates(db).omits_refusals()

    def audit_refusal(self, action: str, error: InvalidError | RefusedError) -> None:
        """For what is turned away before there is a job to record it."""
        if self.omits_refusals():
            return
        vms = error.vms if isinstance(error, RefusedError) else ()
        entry = self.origin.refusal(self.clock.now(), action, vms, error)
        with self.ledger.write() as db:
            self.rates(db).record_refusal(self.origin, entry)
