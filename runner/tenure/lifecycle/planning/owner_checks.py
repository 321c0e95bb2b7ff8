"""The checks of a create, for a VM that exists and is about to count for someone.

The quota is not among them: admission checks it for every plan.
"""

from tenure.errors import RefusedError
from tenure.lifecycle.planning.planning import Planning
from tenure.model.vm import State, Vm
from tenure.policy.quota import check_limits


def check_may_have(planning: Planning, vm: Vm, owner: str) -> None:
    planning.permissions.check_catalog(owner, image=vm.image, size=vm.size)
    if vm.network in planning.site.networks:
        planning.permissions.check_network(vm.network, owner)
    if planning.site.services and vm.state is State.ACTIVE:
        meta = planning.cluster.guest_state(vm).guest.notes.usable_meta()
        planning.permissions.check_service(meta, owner)


def check_size(planning: Planning, vm: Vm) -> None:
    """The caller cannot resize it first, so an admin must be able to let it through."""
    if planning.permissions.is_admin:
        return
    try:
        check_limits(planning.site, None, vm)
    except RefusedError as refusal:
        refusal.hint = "Ask an admin, who can do it for you."
        raise
