"""Bounds on how much one caller can have running, and add to the ledger in an hour."""

from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Any

from tenure.clock import timestamp
from tenure.errors import RefusedError
from tenure.ledger.entries import AuditOrigin
from tenure.ledger.jobs import START_SECONDS
from tenure.ledger.ledger import LedgerSession
from tenure.model.caller import Caller
from tenure.model.site import Site
from tenure.policy.access import Permissions

JOBS_AT_ONCE = 32
JOBS_AN_HOUR = 1000
VMS_AN_HOUR = 20_000
REFUSALS_AN_HOUR = 100
OPENINGS_AN_HOUR = 300

_HOUR = 3600


@dataclass(frozen=True)
class _Counts:
    """Those of one hour, which begins with the first thing that is counted."""

    since: float
    jobs: int = 0
    vms: int = 0
    refusals: int = 0
    openings: int = 0

    @property
    def until(self) -> str:
        return timestamp(datetime.fromtimestamp(self.since + _HOUR, UTC))


class Rates:
    """Counts for the actor, so that naming another user with `--as` escapes nothing."""

    def __init__(self, site: Site, db: LedgerSession, caller: Caller, now: datetime) -> None:
        self._db = db
        self._actor = caller.actor
        self._key = f"rates:{caller.actor}"
        self._now = now
        is_admin = Permissions(site, replace(caller, acting_as=None)).is_admin
        self._is_exempt = is_admin or caller.source == "scheduler"

    def admit_job(self, vms: int) -> None:
        if self._is_exempt:
            return
        if self._db.jobs.count_under_way(self._actor, START_SECONDS) >= JOBS_AT_ONCE:
            raise RefusedError(
                "too_many_jobs",
                f"{self._actor} has {JOBS_AT_ONCE} jobs running, which is the limit.",
                "Wait for one to end, or name several VMs in one command.",
            )
        self.count_change(vms)

    def count_change(self, vms: int) -> None:
        if self._is_exempt:
            return
        counts = self._counts()
        if counts.jobs >= JOBS_AN_HOUR or counts.vms + vms > VMS_AN_HOUR:
            raise RefusedError(
                "too_many_jobs",
                f"{self._actor} may run {JOBS_AN_HOUR:,} jobs, on {VMS_AN_HOUR:,} VMs in all, "
                "in one hour. This would exceed that.",
                f"Try again at {counts.until}.",
            )
        self._store(replace(counts, jobs=counts.jobs + 1, vms=counts.vms + vms))

    def count_opening(self) -> None:
        """A console, a sign-in link or a session: each is audited, and none is a job."""
        if self._is_exempt:
            return
        counts = self._counts()
        if counts.openings >= OPENINGS_AN_HOUR:
            raise RefusedError(
                "too_often",
                f"{self._actor} has had {OPENINGS_AN_HOUR} consoles, sign-in links and sign-ins "
                "in one hour, which is the limit.",
                f"Try again at {counts.until}.",
            )
        self._store(replace(counts, openings=counts.openings + 1))

    def omits_refusals(self) -> bool:
        return not self._is_exempt and self._counts().refusals > REFUSALS_AN_HOUR

    def record_refusal(self, origin: AuditOrigin, entry: dict[str, Any]) -> None:
        if self.omits_refusals():
            return
        if not self._is_exempt:
            counts = self._counts()
            self._store(replace(counts, refusals=counts.refusals + 1))
            if counts.refusals == REFUSALS_AN_HOUR:
                entry = origin.entry(
                    self._now, "refusals_omitted", outcome="refused", until=counts.until
                )
        self._db.audit.append(entry)

    def _counts(self) -> _Counts:
        now, stored = self._now.timestamp(), self._db.key_values.get(self._key)
        # In both directions: hosts' clocks differ a little, and a clock may have gone back.
        return _Counts(**stored) if stored and abs(now - stored["since"]) < _HOUR else _Counts(now)

    def _store(self, counts: _Counts) -> None:
        self._db.key_values.set(self._key, asdict(counts))
