"""The outbox of notices. A notice is written with the change that it tells of."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from tenure.ledger.tables import notices

NoticeKind = Literal["warning", "stop", "delete", "offer", "transfer"]
OF_OWNERSHIP = ("offer", "transfer")
"""The other kinds tell of the lease."""


@dataclass(frozen=True)
class Notice:
    vm_id: str
    kind: NoticeKind
    created: datetime
    sender: str | None = None
    """The job that is delivering it."""
    delivered: datetime | None = None
    """To the owner."""
    team_told: bool = False
    """Team-mates get one try, or they would hear it at each `reap` until the owner does."""


class Notices:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def get(self, vm_id: str, kind: NoticeKind) -> Notice | None:
        found = self._where(notices.c.vm_id == vm_id, notices.c.kind == kind)
        return found[0] if found else None

    def undelivered(self) -> list[Notice]:
        return self._where(notices.c.delivered.is_(None))

    def replace(self, vm_id: str, notice: Notice | None) -> None:
        """The latest news of a VM's lease outdates the rest, and so does that of its ownership.

        With None, the news of its lease is dropped.
        """
        self.drop(vm_id, notice.kind if notice else "warning")
        if notice:
            self._connection.execute(sa.insert(notices), vars(notice))

    def drop(self, vm_id: str, like: NoticeKind) -> None:
        of_ownership = notices.c.kind.in_(OF_OWNERSHIP)
        alike = of_ownership if like in OF_OWNERSHIP else ~of_ownership
        self._connection.execute(sa.delete(notices).where(notices.c.vm_id == vm_id, alike))

    def update(self, notice: Notice) -> None:
        query = sa.update(notices).where(
            notices.c.vm_id == notice.vm_id,
            notices.c.kind == notice.kind,
            notices.c.created == notice.created,
        )
        progress = {key: getattr(notice, key) for key in ("sender", "delivered", "team_told")}
        self._connection.execute(query.values(progress))

    def _where(self, *conditions: sa.ColumnElement[bool]) -> list[Notice]:
        rows = self._connection.execute(sa.select(notices).where(*conditions))
        return [Notice(**row._asdict()) for row in rows]
