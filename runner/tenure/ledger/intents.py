"""Each write to the cluster, recorded before it is sent."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from tenure.ledger.tables import steps

_OF_VM = sa.select(steps).where(steps.c.vm_id == sa.bindparam("vm")).order_by(steps.c.number)
_INSERT = sa.insert(steps)
_UPDATE = sa.update(steps).where(
    steps.c.vm_id == sa.bindparam("vm"), steps.c.number == sa.bindparam("step")
)
_CLEAR = sa.delete(steps).where(steps.c.vm_id == sa.bindparam("vm"))


@dataclass(frozen=True)
class Intent:
    vm_id: str
    number: int
    job: str
    name: str
    vmid: int
    request: str
    """Method and path. Parameters are left out, since one may be a password."""
    sent: datetime
    task: str | None = None
    outcome: Literal["ok", "refused", "failed"] | None = None
    """`refused` changed nothing, `failed` may have, and None is not known."""


class Intents:
    """Rows last as long as the VM's pending change. Its audit entry then keeps their task IDs."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def of(self, vm_id: str) -> list[Intent]:
        return [Intent(**row._asdict()) for row in self._connection.execute(_OF_VM, {"vm": vm_id})]

    def add(self, intent: Intent) -> None:
        self._connection.execute(_INSERT, vars(intent))

    def update(self, intent: Intent) -> None:
        key = {"vm": intent.vm_id, "step": intent.number}
        self._connection.execute(_UPDATE, key | {"task": intent.task, "outcome": intent.outcome})

    def clear(self, vm_id: str) -> None:
        self._connection.execute(_CLEAR, {"vm": vm_id})
