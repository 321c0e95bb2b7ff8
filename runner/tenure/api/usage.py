"""What VMs really use, as Proxmox has measured it."""

from datetime import timedelta

from tenure.api.queries import find_vm
from tenure.lifecycle.context import Context
from tenure.lifecycle.guest_match import find
from tenure.proxmox.usage_history import UsagePoint, timeframe_for, usage_points


def usage_history(
    context: Context, name: str, within: timedelta = timedelta(days=1)
) -> list[UsagePoint]:
    """A VM's average use over the last `within`, oldest first. It may have 1,440 points."""
    vm = find_vm(context, name)
    guest = find(context.proxmox, vm)
    since = max(vm.created, context.clock.now() - within)
    return usage_points(context.proxmox, guest.ref, timeframe_for(within), since)
