"""One read of a VM's guest. Planners and steps both decide by it."""

import time
from dataclasses import dataclass
from typing import cast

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

    @property
    def power(self) -> Power:
        # Not cached_property: in Python 3.11 its one lock makes all guests wait for each other.
        if "_power" not in vars(self):
            vars(self)["_power"] = self.proxmox.power(self.guest.ref)
        return cast(Power, vars(self)["_power"])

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
