"""Fills a ledger to the size of a large, old site."""

import json
import secrets

import sqlalchemy as sa

from tenure.ledger import tables
from tenure.ledger.chain import COLUMNS, link
from tenure.model.vm import State, Vm

_ROWS_IN_A_TRANSACTION = 20_000


def add_vms(lab, count):
    """Other people's VMs. They are in the ledger only, since nothing measured looks at them."""
    now = lab.clock.now()
    with lab.ledger.write() as db:
        for n in range(count):
            name, owner = f"other-{n}", f"user{n % 500}"
            db.vms.save(
                Vm(
                    secrets.token_hex(16),
                    name,
                    100_000 + n,
                    "qemu",
                    "pve1",
                    owner,
                    State.ACTIVE,
                    now,
                )
            )


def grow_audit(lab, rows):
    """Repeat a real entry until the chain has this many rows. They go in bulk, to save minutes."""
    sample = lab.audit(action="create")[0]
    while True:
        with lab.ledger.write() as db:
            head, batch = db.audit.head(), []
            previous = head.hash
            for seq in range(head.seq + 1, min(rows, head.seq + _ROWS_IN_A_TRANSACTION) + 1):
                entry = sample | {"seq": seq, "actor": f"user{seq % 500}", "action": "configure"}
                body = json.dumps(entry, separators=(",", ":"))
                previous = link(previous, body)
                columns = {column: entry[key] for column, key in COLUMNS.items()}
                batch.append(columns | {"body": body, "hash": previous})
            if not batch:
                return
            db.connection.execute(sa.insert(tables.audit), batch)
            db.connection.execute(sa.update(tables.head).values(seq=seq, hash=previous))
