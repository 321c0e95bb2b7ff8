"""The one way in. Every front works through `Client`, and imports its types from here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tenure.api.client import Client, OpenSite
from tenure.api.queries import SnapshotInfo
from tenure.api.runner import InProcess, Runner
from tenure.api.running_job import RunningJob
from tenure.ledger.entries import BOOKKEEPING
from tenure.lifecycle.context import Progress
from tenure.lifecycle.planning.quota_usage import Quota
from tenure.lifecycle.result import ErrorInfo, JobResult, VmInfo
from tenure.model.vm_filter import Filter

__all__ = [
    "BOOKKEEPING",
    "LINK_PATH",
    "PAGE_SIZE",
    "SESSION_LIFE",
    "AuditFilter",
    "Catalog",
    "Client",
    "Consent",
    "Console",
    "ConsoleStream",
    "ErrorInfo",
    "Filter",
    "Glance",
    "InProcess",
    "JobInfo",
    "JobResult",
    "KeptMonths",
    "NeedsConfirmationError",
    "OpenSite",
    "Profile",
    "Progress",
    "Question",
    "Quota",
    "Runner",
    "RunningJob",
    "Sessions",
    "SnapshotInfo",
    "UsagePoint",
    "VmInfo",
]

# Many commands do without these, so their modules are imported at first use.
_DEFERRED = {
    "tenure.api.audit": ("AuditFilter", "JobInfo"),
    "tenure.api.catalog": ("Catalog",),
    "tenure.api.changes": ("Consent", "NeedsConfirmationError", "Question"),
    "tenure.api.console": ("Console",),
    "tenure.api.kept_months": ("KeptMonths",),
    "tenure.api.overview": ("PAGE_SIZE", "Glance", "Profile"),
    "tenure.api.sign_in": ("LINK_PATH", "SESSION_LIFE", "Sessions"),
    "tenure.proxmox.console_streams": ("ConsoleStream",),
    "tenure.proxmox.usage_history": ("UsagePoint",),
}

if TYPE_CHECKING:
    from tenure.api.audit import AuditFilter, JobInfo
    from tenure.api.catalog import Catalog
    from tenure.api.changes import Consent, NeedsConfirmationError, Question
    from tenure.api.console import Console
    from tenure.api.kept_months import KeptMonths
    from tenure.api.overview import PAGE_SIZE, Glance, Profile
    from tenure.api.sign_in import LINK_PATH, SESSION_LIFE, Sessions
    from tenure.proxmox.console_streams import ConsoleStream
    from tenure.proxmox.usage_history import UsagePoint
else:

    def __getattr__(name: str) -> Any:
        for module, names in _DEFERRED.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(name)
