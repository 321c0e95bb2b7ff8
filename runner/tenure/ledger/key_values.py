"""Small things that the ledger remembers by name."""

from typing import Any

import sqlalchemy as sa

from tenure.ledger.tables import facts

CLUSTER = "cluster"
"""The identity of the cluster that this ledger belongs to."""
FROM_BACKUP = "from-backup"
"""Set in a backup, and cleared by the first change after it is restored."""
LAST_VMID = "last-vmid"
LAST_REAP = "last-reap"
LAST_RECONCILE = "last-reconcile"
MOVED_TO = "moved-to"
PORTAL_URL = "portal-url"
"""Where the last `serve` listened."""
OUTSIDE_ADDRESSES = "outside-addresses"
"""The static addresses last seen on guests that are not ours, by VMID."""
OUTSIDE_TRAITS = "outside-traits"
"""How the listing showed each of those guests then, to tell it from a later one of its VMID."""
ADDRESSES_UNTIL_STOP = "addresses-until-stop"
"""Those that a released guest may still use though its settings have others, by VMID."""


def last_address(network: str) -> str:
    return f"last-address:{network}"


class KeyValues:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def get(self, name: str) -> Any:
        return self._connection.scalar(sa.select(facts.c.value).where(facts.c.name == name))

    def set(self, name: str, value: Any) -> None:
        self._connection.execute(sa.delete(facts).where(facts.c.name == name))
        self._connection.execute(sa.insert(facts), {"name": name, "value": value})
