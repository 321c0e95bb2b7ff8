"""Plans `rename`."""

from tenure.errors import RefusedError
from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.planning.allocator import Allocator, name_taken
from tenure.lifecycle.planning.plan import VmPlan, unchanged
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.steps import naming_step
from tenure.model.actions import Action
from tenure.model.vm import Pending, Vm


def rename(planning: Planning) -> list[VmPlan]:
    name = str(planning.job_request.new_name)

    def plan(vm: Vm, now: GuestState) -> VmPlan:
        in_proxmox = now.guest.name.lower()
        if name == vm.name == in_proxmox:
            return unchanged(vm, now.power)
        if vm.batch and name != vm.name:
            raise RefusedError(
                "in_batch",
                f"{vm.name} belongs to the batch {vm.batch}, "
                "and the batch file identifies it by that name.",
                "Clone it under the new name, or keep this one.",
            )
        if name != vm.name and planning.db.vms.live(name):
            raise name_taken(name)
        if name != in_proxmox:
            Allocator(planning).check_name(name)
        after, warnings = vm.replace(name=name), []
        if name != in_proxmox and now.guest.has_cloud_init:
            after = after.with_new_host_keys().replace(rekeys_at_boot=now.running)
            warnings.append("It gets the new host name, and new SSH host keys, at its next boot.")
        return VmPlan(
            Action.RENAME,
            vm,
            after,
            now.power,
            {"name": (vm.name if name != vm.name else in_proxmox, name)},
            steps=(naming_step(after),),
            # The row holds the new name from the start, so that no other job can take it.
            row_while_pending=after,
            pending=Pending(Action.RENAME, name=vm.name),
            warnings=tuple(warnings),
        )

    return planning.on_each_guest(plan)
