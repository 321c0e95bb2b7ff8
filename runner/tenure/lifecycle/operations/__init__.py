"""One read-only planner for each operation."""

from collections.abc import Callable, Iterable

from tenure.lifecycle.operations import (
    adopt,
    apply,
    configure,
    delete,
    power,
    reap,
    reconcile,
    renew,
    snapshots,
    transfer,
)
from tenure.lifecycle.planning.plan import VmPlan
from tenure.lifecycle.planning.planning import Planning

PLANNERS: dict[str, Callable[[Planning], Iterable[VmPlan]]] = {
    "create": apply.create,
    "ensure": apply.ensure,
    "apply": apply.apply,
    "configure": configure.configure,
    "start": power.start,
    "stop": power.stop,
    "reboot": power.reboot,
    "delete": delete.delete,
    "destroy": delete.destroy,
    "renew": renew.renew,
    "reap": reap.reap,
    "transfer": transfer.transfer,
    "adopt": adopt.adopt,
    "release": adopt.release,
    "snapshot": snapshots.take,
    "rollback": snapshots.roll_back,
    "snapshot_delete": snapshots.delete,
    "reconcile": reconcile.reconcile,
}
