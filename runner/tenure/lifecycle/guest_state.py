"""One read of a VM's guest. Planners and steps both decide by it."""

import time
from dataclasses import dataclass
from functools import cached_property

from tenure.lifecycle import guest_match
from tenure.model.vm import Vm
from tenure.proxmox.client import Power, Proxmox
from tenure.proxmox.guest import Guest


@dataclass(frozen=True)
class GuestState:
    """A guest that has just passed the identity check."""

    proxmox: Proxmox
    vm: Vm
    guest: Guest
    at: float
    """When the read began, in seconds since the epoch."""

    @cached_property
    def power(self) -> Power:
        return self.proxmox.power(self.guest.ref)

    @property
    def running(self) -> bool:
        """True for a paused guest too."""
        return self.power != "stopped"

    def has_snapshot(self, name: str) -> bool:
        return any(snapshot.name == name for snapshot in self.proxmox.snapshots(self.guest.ref))


def read_state(proxmox: Proxmox, vm: Vm) -> GuestState:
    started = time.time()
    guest = guest_match.find(proxmox, vm)
    return GuestState(proxmox, vm.replace(node=guest.ref.node), guest, started)
