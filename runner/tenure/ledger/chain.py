"""The audit trail: rows of JSON, each hashed together with the hash of the one before."""

import hashlib
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from tenure.clock import timestamp
from tenure.ledger.database import LedgerError
from tenure.ledger.tables import audit, head, jobs, vms

GENESIS = "0" * 64

# Each search column, and the key of the body that it repeats.
COLUMNS = {
    **{name: name for name in ("seq", "time", "actor", "job", "action", "vm", "outcome")},
    "acting_as": "as",
    "owner": "owner",
    "team": "team",
}

_PAGE_ROWS = 2000
_HEAD = sa.select(head.c.seq, head.c.hash)
_LOCKED_HEAD = _HEAD.with_for_update()
_APPEND = sa.insert(audit)
_MOVE_HEAD = sa.update(head)


@dataclass(frozen=True)
class Head:
    seq: int
    hash: str

    def __str__(self) -> str:
        return f"{self.seq}:{self.hash}"


@dataclass(frozen=True)
class Search:
    vms: Collection[str] = ()
    user: str | None = None
    job: str | None = None
    action: str | None = None
    outcome: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    reader: tuple[str, Collection[str]] | None = None
    """A user and their teams, to whose own rows the search is held."""
    managed: Collection[str] = ()
    """The teams that the reader manages, whose managed VMs' rows they see too."""
    about_a_vm: bool = False
    """Only the entries that record a VM's row."""

    def conditions(self) -> Iterator[sa.ColumnElement[bool]]:
        if self.vms:
            yield audit.c.vm.in_(self.vms)
        for name in ("job", "action", "outcome"):
            if (value := getattr(self, name)) is not None:
                yield audit.c[name] == value
        if self.user:
            yield _done_by(self.user)
        if self.since:
            yield audit.c.time >= timestamp(self.since)
        if self.until:
            yield audit.c.time <= timestamp(self.until)
        if self.about_a_vm:
            yield audit.c.owner.is_not(None)
        if self.reader:
            user, teams = self.reader
            own = _done_by(user) | (audit.c.owner == user) | audit.c.team.in_(teams)
            yield own | _of_managed_vm(self.managed) if self.managed else own


def _of_managed_vm(teams: Collection[str]) -> sa.ColumnElement[bool]:
    """By the VM's ID, since a member's private VM may have had the same name."""
    return sa.exists().where(
        (vms.c.owner == audit.c.owner) | (vms.c.name == audit.c.vm),
        vms.c.managed_team.in_(teams),
        audit.c.body.contains('"vm_id":"' + vms.c.id + '"'),
    )


def _done_by(user: str) -> sa.ColumnElement[bool]:
    return (audit.c.actor == user) | (audit.c.acting_as == user)


def link(previous_hash: str, body: str) -> str:
    return hashlib.sha256(f"{previous_hash}\n{body}".encode()).hexdigest()


class Chain:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._locked: Head | None = None

    def lock(self) -> None:
        """Every write transaction starts here, since no constraint can guard a sum or a chain."""
        if (row := self._connection.execute(_LOCKED_HEAD).first()) is None:
            raise LedgerError(
                "audit_damaged",
                "The record of the audit chain's last entry is missing.",
                "Restore a backup.",
            )
        self._locked = Head(*row)

    def head(self) -> Head:
        return Head(*self._connection.execute(_HEAD).first() or (0, GENESIS))

    def hash_at(self, seq: int) -> str | None:
        query = sa.select(audit.c.hash).where(audit.c.seq == seq)
        found: str | None = self._connection.scalar(query)
        return found

    def append(self, entry: dict[str, Any]) -> None:
        if self._locked is None:
            raise RuntimeError("the chain is appended to outside a write transaction")
        entry = {"seq": self._locked.seq + 1, **entry}
        body = json.dumps(entry, separators=(",", ":"))
        self._locked = Head(entry["seq"], link(self._locked.hash, body))
        row = {column: entry[key] for column, key in COLUMNS.items()}
        self._connection.execute(_APPEND, row | {"body": body, "hash": self._locked.hash})
        self._connection.execute(_MOVE_HEAD, vars(self._locked))

    def count_failed_jobs(self) -> dict[str, int]:
        """By operation."""
        query = (
            sa.select(jobs.c.operation, sa.func.count())
            .join(audit, audit.c.job == jobs.c.id)
            .where(audit.c.action == "end", audit.c.outcome == "failed")
            .group_by(jobs.c.operation)
        )
        return {operation: int(count) for operation, count in self._connection.execute(query)}

    def renamed_by(self, name: str, vm_id: str) -> str | None:
        """Who last changed the VM's name to this one. None if it has had it from the start."""
        user = None
        for row in self.rows(Search([name], about_a_vm=True)):
            entry = json.loads(row.body)
            if entry.get("vm_id") == vm_id and "name" in (entry["before"] or ()):
                user = row.acting_as or row.actor
        return user

    def rows(self, search: Search, *, last: int | None = None) -> Iterator[sa.Row[Any]]:
        """Oldest first, a page at a time, so that memory stays flat."""
        query = sa.select(audit).where(*search.conditions())
        if last is not None:
            newest = query.order_by(audit.c.seq.desc()).limit(last)
            yield from reversed(self._connection.execute(newest).all())
            return
        query = query.order_by(audit.c.seq).limit(_PAGE_ROWS)
        page = self._connection.execute(query).all()
        while page:
            yield from page
            page = self._connection.execute(query.where(audit.c.seq > page[-1].seq)).all()
