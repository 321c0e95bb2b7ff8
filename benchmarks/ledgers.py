"""Fills a ledger to the size of a large, old site."""

import secrets

from tenure.model.vm import State, Vm

_ROWS_IN_A_TRANSACTION = 20_000


def add_vms(lab, count):
    """Other people's VMs. They are in the ledger only, since nothing measured looks at them."""
    now = lab.clock.now()
    with lab.ledger.write() as books:
        for n in range(count):
            name, owner = f"other-{n}", f"user{n % 500}"
            books.vms.save(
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
    """Repeat a real entry until the chain has this many rows."""
    entry = {key: value for key, value in lab.audit(action="create")[0].items() if key != "seq"}
    while True:
        with lab.ledger.write() as books:
            missing = min(rows - books.audit.head().seq, _ROWS_IN_A_TRANSACTION)
            for n in range(missing):
                books.audit.append(entry | {"actor": f"user{n % 500}", "as": None})
        if missing < _ROWS_IN_A_TRANSACTION:
            return
