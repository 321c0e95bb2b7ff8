"""What an audit entry says."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from tenure.clock import timestamp
from tenure.errors import TenureError
from tenure.ledger.jobs import Job
from tenure.ledger.stored import vm_row
from tenure.model.caller import Caller
from tenure.model.vm import Vm
from tenure.text import shortened

BOOKKEEPING = ("begin", "reserve", "end", "seal")
"""Actions that frame a job's real work."""

_UNRECORDED = (
    "revision",
    "pending",
    "host_keys",
    "volumes",
    "installed_keys",
    "former_keys",
    "removed_keys",
)

# The audit is kept for good, so what a caller has typed is cut to these lengths.
MOST_TEXT = 1000
_MOST_CHANGE = 2000
_MOST_NAME = 253
_MOST_NAMES = 20


@dataclass(frozen=True)
class AuditOrigin:
    """Who and what an entry comes from."""

    caller: Caller
    site_hash: str
    job: str | None = None
    isolation: str | None = None
    image_digest: str | None = None

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(job.caller, job.site_hash, job.id, job.isolation, job.image_digest)

    def refusal(
        self, time: datetime, action: str, vms: Sequence[str], error: TenureError
    ) -> dict[str, Any]:
        if len(vms) == 1:
            return self.entry(time, action, vm=vms[0], error=error)
        return self.entry(time, action, error=error, vms=vms)

    def entry(
        self,
        time: datetime,
        action: str,
        *,
        vm: Vm | str | None = None,
        before: Vm | None = None,
        error: TenureError | None = None,
        outcome: str | None = None,
        **detail: Any,
    ) -> dict[str, Any]:
        """`vm` is the row after the change, or only the words that named it."""
        row = vm if isinstance(vm, Vm) else None
        entry = {
            "time": timestamp(time),
            "actor": self.caller.actor,
            "as": self.caller.acting_as,
            "source": self.caller.source,
            "awx_job": self.caller.awx_job,
            "job": self.job,
            "action": action,
            "vm": vm.name if isinstance(vm, Vm) else vm and shortened(vm, _MOST_NAME),
            "vmid": row and row.vmid,
            "owner": row and row.owner,
            "team": row and row.team,
            "outcome": outcome or (error.status if error else "ok"),
            "error": error and {"code": error.code, "message": shortened(error.message, MOST_TEXT)},
            "isolation": self.isolation,
            "image_digest": self.image_digest,
            "site_hash": self.site_hash,
        }
        if row:
            old, new = _fields(before) if before else {}, _fields(row)
            changed = [name for name in new if new[name] != old.get(name)]
            entry["vm_id"] = row.id
            entry["before"] = {name: old[name] for name in changed} if before else None
            entry["after"] = {name: new[name] for name in changed}
        return entry | {key: value for key, value in _bounded(detail).items() if value}


def _bounded(detail: dict[str, Any]) -> dict[str, Any]:
    detail = dict(detail)
    if names := detail.get("vms"):
        detail["vms"] = [shortened(name, _MOST_NAME) for name in names[:_MOST_NAMES]]
        if len(names) > _MOST_NAMES:
            detail["vm_count"] = len(names)
    if changes := detail.get("changes"):
        detail["changes"] = {name: list(map(_short, pair)) for name, pair in changes.items()}
    return detail


def _short(value: Any) -> Any:
    text = value if isinstance(value, str) else json.dumps(value)
    return value if len(text) <= _MOST_CHANGE else shortened(text, _MOST_CHANGE)


def _fields(vm: Vm) -> dict[str, Any]:
    return {
        name: timestamp(value) if isinstance(value, datetime) else value
        for name, value in vm_row(vm).items()
        if name not in _UNRECORDED
    }
