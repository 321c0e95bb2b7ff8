"""The one way in. Every front works through `Client`, and imports its types from here."""

from tenure.api.audit import AuditFilter, JobInfo
from tenure.api.catalog import Catalog
from tenure.api.changes import Consent, NeedsConfirmationError, Question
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
    "AuditFilter",
    "Catalog",
    "Client",
    "Consent",
    "ErrorInfo",
    "Filter",
    "InProcess",
    "JobInfo",
    "JobResult",
    "NeedsConfirmationError",
    "OpenSite",
    "Progress",
    "Question",
    "Quota",
    "Runner",
    "RunningJob",
    "SnapshotInfo",
    "VmInfo",
]
