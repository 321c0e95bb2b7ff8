"""Notices that the ledger is an older copy, and stops it from deleting anything too early.

Such a copy has forgotten renewals and undeletes, which leave no trace on the cluster.
"""

from contextlib import suppress

from tenure.ledger import key_values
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
    """Call off every countdown to a deletion, and return a warning if that was needed."""
    stamp, now = Stamp(context.file.state_dir), context.clock.now()
    with context.ledger.read() as db:
        is_a_backup = db.key_values.get(key_values.FROM_BACKUP)
    if not (is_a_backup or stamp.is_ahead_of(context.ledger)):
        return []
    with context.ledger.write() as db:
        db.key_values.set(key_values.FROM_BACKUP, False)
        claims = db.jobs.live_claims()
        vms = [vm for vm in db.vms.with_trash() if vm.id not in claims]
        changed = [(vm, after) for vm in vms if (after := _without_countdown(vm)) != vm]
        db.audit.append(context.origin.entry(now, "ledger_restored"))
        for before, after in changed:
            db.vms.save(after)
            db.audit.append(context.origin.entry(now, "spare", vm=after, before=before))
        head = db.audit.head()
    stamp.write(head)
    return [
        "The ledger has been replaced by an older copy. To be safe, tenure does not finish "
        "interrupted deletes, starts every grace period again, and keeps VMs in the trash until "
        f"someone deletes them again. That affects {counted(len(changed), 'VM')}."
    ]


def _without_countdown(vm: Vm) -> Vm:
    """The owner of an expired VM gets a new notice. One who undeleted a VM would get none."""
    vm = vm.replace(reaped=None).with_pending(from_backup=True)
    return vm.replace(delete_after=None) if vm.trashed else vm
