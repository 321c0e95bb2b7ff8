"""Jobs, and the claims that give one job at a time the right to a VM.

A claim lives as long as its job keeps renewing. That is judged on the database's clock, which all
hosts share.
"""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from tenure.errors import FailedError
from tenure.ledger.tables import claims, jobs
from tenure.model.caller import Caller

# A job that is still queued after this long counts as dead.
START_SECONDS = 600

CLAIM_SECONDS = 20

_NOW = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400.0)",
    "postgresql": "extract(epoch from clock_timestamp())",
}
_HOLDER = (
    sa.select(jobs.c.id)
    .join(claims, claims.c.job == jobs.c.id)
    .where(claims.c.vm_id == sa.bindparam("vm"), jobs.c.state == "running")
)
_CLAIM = sa.insert(claims)
_RELEASE = sa.delete(claims).where(claims.c.vm_id == sa.bindparam("vm"))


class FencedError(FailedError):
    """This job has lost its claim, and may neither write to the ledger nor send a request."""

    def __init__(self, job: str) -> None:
        super().__init__(
            "claim_lost",
            f"Job {job} was taken over: "
            "it did not respond for too long, or an admin stopped its VM.",
            "Check the result with `tenure list`.",
        )


@dataclass(frozen=True)
class Job:
    id: str
    operation: str
    caller: Caller
    created: datetime
    site_hash: str
    isolation: str
    """podman, docker, none, awx, or `ledger-only` for a job that runs no playbook."""
    state: Literal["queued", "running", "ended"] = "running"
    ended: datetime | None = None
    image_digest: str | None = None
    code_hash: str | None = None
    host: str | None = None
    """Where its artifacts are. None for a job that has no launcher."""
    handover: dict[str, Any] | None = None
    """What the launcher tells the worker."""
    result: dict[str, Any] | None = None
    sealed: bool = False


def new_job_id(now: datetime) -> str:
    return f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


class Jobs:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    @property
    def _now(self) -> sa.ColumnElement[float]:
        return sa.literal_column(_NOW[self._connection.dialect.name], sa.Double)

    def _renewed_within(self, seconds: int) -> sa.ColumnElement[bool]:
        """Once a clock has gone back, a dead job's last renewal lies in the future."""
        return jobs.c.renewed.between(self._now - seconds, self._now + CLAIM_SECONDS)

    @property
    def _alive(self) -> sa.ColumnElement[bool]:
        return (jobs.c.state == "running") & self._renewed_within(CLAIM_SECONDS)

    def add(self, job: Job) -> None:
        row = vars(job) | vars(job.caller)
        del row["caller"]
        self._connection.execute(sa.insert(jobs).values(**row, renewed=self._now))

    def get(self, job_id: str) -> Job | None:
        return next(iter(self._where(jobs.c.id == job_id)), None)

    def latest(self, user: str | None, limit: int) -> list[Job]:
        """Oldest first. With no user, everyone's."""
        mine = sa.func.coalesce(jobs.c.acting_as, jobs.c.actor) == user
        query = sa.select(jobs).where(mine if user else sa.true()).order_by(jobs.c.id.desc())
        return [_job(row) for row in self._connection.execute(query.limit(limit))][::-1]

    def last_source(self, user: str) -> str | None:
        """The front through which the user last ran a job themselves."""
        query = sa.select(jobs.c.source).where(jobs.c.actor == user).order_by(jobs.c.id.desc())
        source: str | None = self._connection.scalar(query.limit(1))
        return source

    def any_alive(self) -> bool:
        """Reads few columns, since it is also asked of a ledger that awaits its migration."""
        fresh = self._renewed_within(CLAIM_SECONDS)
        query = sa.select(jobs.c.id).where(jobs.c.state != "ended", fresh).limit(1)
        return self._connection.scalar(query) is not None

    def is_alive(self, job_id: str) -> bool:
        return bool(self._where(jobs.c.id == job_id, self._alive))

    def count_under_way(self, actor: str, queued_for: int) -> int:
        """An actor's running jobs, and those that were queued in the last `queued_for` seconds."""
        queued = (jobs.c.state == "queued") & self._renewed_within(queued_for)
        query = sa.select(sa.func.count()).where(jobs.c.actor == actor, self._alive | queued)
        return self._connection.scalar(query) or 0

    def silent(self, queued_for: int) -> list[Job]:
        """Jobs that stopped renewing, and jobs that no worker took up in `queued_for` seconds."""
        forgotten = (jobs.c.state == "queued") & ~self._renewed_within(queued_for)
        return self._where((jobs.c.state == "running") & ~self._alive | forgotten)

    def take_up(self, job_id: str) -> bool:
        """Start a queued job. True once only."""
        return self._update(job_id, "queued", state="running", renewed=self._now)

    def renew(self, job_id: str) -> bool:
        return self._update(job_id, "running", renewed=self._now)

    def end(self, job_id: str, now: datetime, result: dict[str, Any]) -> bool:
        """End a job and drop its claims. False if it had ended already."""
        self._connection.execute(sa.delete(claims).where(claims.c.job == job_id))
        return self._update(job_id, "queued", "running", state="ended", ended=now, result=result)

    def mark_sealed(self, job_id: str) -> bool:
        query = sa.update(jobs).where(jobs.c.id == job_id, ~jobs.c.sealed).values(sealed=True)
        return bool(self._connection.execute(query).rowcount)

    def live_claims(self) -> dict[str, str]:
        """The job that holds each claimed VM, by the VM's ID."""
        query = sa.select(claims.c.vm_id, claims.c.job).join(jobs, jobs.c.id == claims.c.job)
        return {row.vm_id: row.job for row in self._connection.execute(query.where(self._alive))}

    def claim(self, job_id: str, vm_id: str) -> None:
        """Take a VM that has no live claim. This fences the holder of a lapsed one."""
        self.release(vm_id)
        self._connection.execute(_CLAIM, {"vm_id": vm_id, "job": job_id})

    def release(self, vm_id: str) -> None:
        self._connection.execute(_RELEASE, {"vm": vm_id})

    def require_claim(self, job_id: str, vm_id: str) -> None:
        if self._connection.scalar(_HOLDER, {"vm": vm_id}) != job_id:
            raise FencedError(job_id)

    def _update(self, job_id: str, *states: str, **values: Any) -> bool:
        query = sa.update(jobs).where(jobs.c.id == job_id, jobs.c.state.in_(states))
        return bool(self._connection.execute(query.values(**values)).rowcount)

    def _where(self, *conditions: sa.ColumnElement[bool]) -> list[Job]:
        query = sa.select(jobs).where(*conditions).order_by(jobs.c.id)
        return [_job(row) for row in self._connection.execute(query)]


def _job(row: sa.Row[Any]) -> Job:
    fields = row._asdict()
    del fields["renewed"]
    names = ("actor", "source", "acting_as", "awx_job", "admin_sign_in")
    caller = Caller(*map(fields.pop, names))
    return Job(**fields, caller=caller)
