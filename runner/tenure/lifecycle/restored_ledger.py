"""What an older copy of the ledger may not be trusted with.

It has forgotten renewals and undeletes, which leave no trace on the cluster.
"""

from contextlib import suppress
from datetime import datetime

from tenure.ledger.database import LedgerError
from tenure.ledger.stamp import Stamp
from tenure.lifecycle.context import Context
from tenure.model.vm import Vm
from tenure.text import counted


def note_progress(context: Context) -> None:
    """After a job. The stamp of a restored ledger stays until that has been dealt with."""
    stamp = Stamp(context.file.state_dir)
    with suppress(LedgerError):
        if not stamp.is_ahead_of(context.ledger):
            with context.ledger.read() as db:
                stamp.write(db.audit.head())


def distrust_if_restored(context: Context) -> list[str]:
    """Begin every countdown to a deletion again, and return a warning if that was needed."""
    stamp, now = Stamp(context.file.state_dir), context.clock.now()
    if not stamp.is_ahead_of(context.ledger):
        return []
    with context.ledger.write() as db:
        claims = db.jobs.live_claims()
        vms = [vm for vm in (*db.vms.all(), *db.vms.in_trash()) if vm.id not in claims]
        changed = [(vm, after) for vm in vms if (after := _with_new_countdown(vm, now)) != vm]
        db.audit.append(context.origin.entry(now, "ledger_restored"))
        for before, after in changed:
            db.vms.save(after)
            db.audit.append(context.origin.entry(now, "spare", vm=after, before=before))
        head = db.audit.head()
    stamp.write(head)
    return [
        "The ledger has been replaced by an older copy. No unfinished delete is finished, and the "
        f"time until deletion starts again. That affects {counted(len(changed), 'VM')}."
    ]


def _with_new_countdown(vm: Vm, now: datetime) -> Vm:
    vm = vm.replace(reaped=None).with_pending(from_backup=True)
    if vm.trashed and vm.delete_after:
        return vm.replace(delete_after=max(vm.delete_after, now + (vm.delete_after - vm.trashed)))
    return vm
