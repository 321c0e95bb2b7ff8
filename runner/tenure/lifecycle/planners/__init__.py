"""One read-only planner for each operation."""

from collections.abc import Callable, Iterable

from tenure.lifecycle.plan import VmPlan
from tenure.lifecycle.planners import (
    configure,
    converge,
    delete,
    leases,
    ownership,
    power,
    reconcile,
    snapshots,
)
from tenure.lifecycle.planning import Planning

PLANNERS: dict[str, Callable[[Planning], Iterable[VmPlan]]] = {
    "create": converge.create,
    "ensure": converge.ensure,
    "apply": converge.apply,
    "configure": configure.configure,
    "start": power.start,
    "stop": power.stop,
    "reboot": power.reboot,
    "delete": delete.delete,
    "destroy": delete.destroy,
    "renew": leases.renew,
    "reap": leases.reap,
    "transfer": ownership.transfer,
    "adopt": ownership.adopt,
    "release": ownership.release,
    "snapshot": snapshots.take,
    "rollback": snapshots.roll_back,
    "snapshot_delete": snapshots.delete,
    "reconcile": reconcile.reconcile,
}
