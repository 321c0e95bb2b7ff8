"""Counts the open consoles of all processes in the ledger, and audits each one's start and end."""

import uuid
from dataclasses import asdict, replace
from typing import Any

from tenure.errors import FailedError, RefusedError, TenureError
from tenure.ledger.ledger import LedgerSession
from tenure.lifecycle.context import Context
from tenure.model.caller import Caller
from tenure.model.vm import Vm

MOST_FOR_ONE_USER = 4
MOST_IN_ALL = 100

_KEY = "consoles"
_LAPSE_SECONDS = 90
_LAPSED = FailedError("console_lapsed", "The console's process was killed or suspended.")

_Records = dict[str, dict[str, Any]]


class ConsoleSlot:
    """One console's place in the count. It lapses unless it is renewed."""

    def __init__(self, context: Context, vm: Vm, kind: str) -> None:
        self._context = context
        self._id = uuid.uuid4().hex
        self._record = {"caller": asdict(context.caller), "vm": vm.id, "kind": kind}

    def check_room(self, db: LedgerSession) -> None:
        actor = self._context.caller.actor
        live = [record for record in _records(db).values() if not self._has_lapsed(record)]
        if sum(record["caller"]["actor"] == actor for record in live) >= MOST_FOR_ONE_USER:
            message = f"{actor} has {MOST_FOR_ONE_USER} consoles open, which is the limit."
            raise RefusedError("too_many_consoles", message, "Close one of them.")
        if len(live) >= MOST_IN_ALL:
            message = f"The site has {MOST_IN_ALL} consoles open, which is the limit."
            raise RefusedError("too_many_consoles", message, "Try again later.")

    def take(self) -> None:
        with self._context.ledger.write() as db:
            self.check_room(db)
            self._context.rates(db).count_opening()
            records = _records(db)
            for key in [key for key, record in records.items() if self._has_lapsed(record)]:
                self._audit(db, "console_close", key, records.pop(key), _LAPSED)
            self._store(db, records)
            self._audit(db, "console_open", self._id, self._record)

    def renew(self) -> bool:
        """False if it had lapsed, and another console has cleared it away."""
        with self._context.ledger.write() as db:
            if is_held := self._id in (records := _records(db)):
                self._store(db, records)
        return is_held

    def give_up(self, error: TenureError | None) -> None:
        """It does nothing if the slot is not held."""
        with self._context.ledger.write() as db:
            if record := (records := _records(db)).pop(self._id, None):
                db.key_values.set(_KEY, records)
                self._audit(db, "console_close", self._id, record, error)

    def _store(self, db: LedgerSession, records: _Records) -> None:
        renewed = self._context.clock.now().timestamp()
        db.key_values.set(_KEY, records | {self._id: self._record | {"renewed": renewed}})

    def _has_lapsed(self, record: dict[str, Any]) -> bool:
        # Also after a clock has been set back, which would leave the time in the future.
        return bool(abs(self._context.clock.now().timestamp() - record["renewed"]) > _LAPSE_SECONDS)

    def _audit(
        self,
        db: LedgerSession,
        action: str,
        key: str,
        record: dict[str, Any],
        error: TenureError | None = None,
    ) -> None:
        origin = replace(self._context.origin, caller=Caller(**record["caller"]))
        vm, now = db.vms.get(record["vm"]), self._context.clock.now()
        console = {"id": key, "kind": record["kind"]}
        db.audit.append(origin.entry(now, action, vm=vm, before=vm, error=error, console=console))


def _records(db: LedgerSession) -> _Records:
    return dict(db.key_values.get(_KEY) or {})
