"""When an offer of a VM stands, and what its receiver sees of the VM."""

from tenure.model.caller import Caller
from tenure.model.site import Site
from tenure.model.vm import State, Vm
from tenure.policy.access import Permissions
from tenure.policy.managers import has_full_rights

MAX_OFFERS = 200
"""Open offers to one person."""
MAX_OFFERS_OF_ONE_GIVER = 100
"""Of those, so that one giver cannot shut the others out."""


def is_open(site: Site, vm: Vm) -> bool:
    """An offer lasts only as long as its giver could make it again."""
    if not (site.transfers and vm.offered_to and vm.offered_by) or vm.state is not State.ACTIVE:
        return False
    giver = Permissions(site, Caller(vm.offered_by, source="gate"))
    return giver.may_use(vm) and has_full_rights(giver, vm)


def as_offered(vm: Vm) -> Vm:
    """Enough to decide on: whose it is, what it would cost in quota, and when it ends."""
    shown = ("image", "cores", "memory_mib", "disk_mib", "expires", "offered_to")
    bare = Vm(vm.id, vm.name, vm.vmid, vm.kind, "", vm.owner, vm.state, vm.created)
    return bare.replace(**{name: getattr(vm, name) for name in shown})
