"""Fills a ledger to the size of a large, old site."""

import json
import secrets

import sqlalchemy as sa

from tenure.clock import timestamp
from tenure.ledger import tables
from tenure.ledger.chain import COLUMNS, link
from tenure.model.vm import State, Vm
from tenure_demo.population import FIRST_FILLER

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


def own_fillers(lab, count):
    """Rows for the stand-in's other guests, as VMs that nobody has logged in to yet."""
    proxmox, now = lab.context("admin").proxmox, lab.clock.now()
    listed = proxmox.listing().guests
    refs = [listed[FIRST_FILLER + n].ref for n in range(count)]
    guests = proxmox.each(proxmox.guest, refs)
    with lab.ledger.write() as db:
        for guest in guests:
            ref, owner = guest.ref, f"user{guest.ref.vmid % 500}"
            vm = Vm(
                secrets.token_hex(16),
                guest.name,
                ref.vmid,
                ref.kind,
                ref.node,
                owner,
                State.ACTIVE,
                now,
            )
            db.vms.save(vm.replace(fingerprint=guest.fingerprint, ip=guest.address))


def grow_audit(lab, rows):
    """Repeat a real entry until the chain has this many rows."""
    sample = lab.audit(action="create")[0]
    _append(lab, rows, lambda seq: sample | {"actor": f"user{seq % 500}", "action": "configure"})


def grow_history(lab, rows):
    """The worst case for a month's report: each row creates, resizes or deletes a VM this month.

    10,000 VMs of 500 owners exist at a time, and each is replaced after eight resizes.
    """
    sample = lab.audit(action="create", vms=["sample"])[0]
    now = lab.clock.now()
    start = now.replace(day=1, hour=0, minute=0, second=0)

    def entry(seq):
        turn, number = divmod(seq, 10_000)
        life, age = divmod(turn, 10)
        action, after = "configure", {"cores": 1 + age}
        if age in (0, 9):
            action, after = ("delete", {"state": "deleted"}) if age else ("create", sample["after"])
        return sample | {
            "time": timestamp(start + (now - start) * min(seq / 1_000_000, 1)),
            "action": action,
            "vm_id": f"{life}-{number}",
            "owner": f"user{number % 500}",
            "team": f"team{number % 20}",
            "after": after,
        }

    _append(lab, rows, entry)


def _append(lab, rows, entry_for):
    """They go in bulk, to save minutes."""
    while True:
        with lab.ledger.write() as db:
            head, batch = db.audit.head(), []
            previous = head.hash
            for seq in range(head.seq + 1, min(rows, head.seq + _ROWS_IN_A_TRANSACTION) + 1):
                entry = entry_for(seq) | {"seq": seq}
                body = json.dumps(entry, separators=(",", ":"))
                previous = link(previous, body)
                columns = {column: entry[key] for column, key in COLUMNS.items()}
                batch.append(columns | {"body": body, "hash": previous})
            if not batch:
                return
            db.connection.execute(sa.insert(tables.audit), batch)
            db.connection.execute(sa.update(tables.head).values(seq=seq, hash=previous))
