"""A VM as the ledger knows it."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from tenure.model.actions import Action

Kind = Literal["qemu", "lxc"]


class State(StrEnum):
    CREATING = "creating"
    ACTIVE = "active"
    DELETING = "deleting"
    DELETED = "deleted"
    LOST = "lost"
    STUCK = "stuck"
    RELEASED = "released"
    TRASHED = "trashed"


ENDED = (State.DELETED, State.RELEASED)
"""These rows are history: they hold no name, VMID or address."""


@dataclass(frozen=True)
class Resources:
    vms: int = 0
    cores: int = 0
    memory: int = 0
    disk: int = 0

    def __add__(self, other: "Resources") -> "Resources":
        return Resources(*(a + b for a, b in zip(self.values(), other.values(), strict=True)))

    def __sub__(self, other: "Resources") -> "Resources":
        return Resources(*(a - b for a, b in zip(self.values(), other.values(), strict=True)))

    def values(self) -> tuple[int, int, int, int]:
        return self.vms, self.cores, self.memory, self.disk


@dataclass(frozen=True)
class Pending:
    """A change that has begun. It holds what another job needs in order to settle it."""

    action: Action
    power: str | None = None
    """The power that the VM must end with."""
    name: str | None = None
    """The name that a rollback or an undelete gives it, or that a failed rename goes back to."""
    began: int = 0
    """For a delete: seconds since the epoch, as in Proxmox's task list."""
    from_backup: bool = False
    """The ledger is a copy, so the change may have ended long ago, and in any way."""
    stage: Literal["acting", "ready", "undoing"] = "acting"
    """`ready` once a new guest is fully configured, and `undoing` once a change is given up."""
    source_node: str | None = None
    """The node that makes a new guest, and runs that task."""
    template: int | None = None
    """The VMID that is cloned: a template, or the source of a copy."""
    queues: tuple[str, ...] = ()
    """Those in which it waits for its turn on a storage."""
    queue_position: int = 0
    old_config: dict[str, str | None] = field(default_factory=dict)
    """What each key that was written held before, so that it can be put back."""
    asked_by: str | None = None
    chosen_by: str | None = None
    """The filter or the batch that chose the VM, if it was not named."""
    permit: dict[str, Any] | None = None
    """Why a destroy was allowed. It is stored before the request is sent, for the audit."""

    # For a rebuild, and for a disk's removal.
    slot: str | None = None
    volume: str | None = None
    """What the slot held at admission. No other volume may be freed."""
    volume_mib: int = 0
    """The size that the new disk must get."""
    after_swap: dict[str, Any] = field(default_factory=dict)
    """Fields of the row that hold once the volume has left its slot."""
    spare_vmid: int | None = None
    """Of the short-lived clone that brings a template's disk to the VM's node."""

    # For the copy of a VM.
    source_addresses: tuple[str, ...] = ()
    own_config: dict[str, str | None] = field(default_factory=dict)
    """The settings in which it must differ from its source, even if it is never finished."""


@dataclass(frozen=True)
class Vm:
    id: str
    """Random. It is also the marker in the guest's description."""
    name: str
    vmid: int
    kind: Kind
    node: str
    owner: str
    state: State
    created: datetime
    team: str | None = None
    image: str | None = None
    size: str | None = None
    """The catalog's size that it was last given, if any."""
    network: str | None = None
    ip: str | None = None
    held_ip: str | None = None
    """The address that a pending change is moving to."""
    other_ips: tuple[str, ...] = ()
    """Those of further NICs, and any that the guest gives up only at its next boot."""
    unfiltered: bool = False
    """An admin has taken it out of its network's `ipfilter`."""
    cores: int = 0
    memory_mib: int = 0
    disk_mib: int = 0
    volumes: dict[str, int] = field(default_factory=dict)
    """The size in MiB of each disk. Proxmox gives none once a disk is detached."""
    fingerprint: str | None = None
    extra_disks: tuple[str, ...] = ()
    """The slots of the request's `disks`, in its order."""
    placement: dict[str, Any] = field(default_factory=dict)
    """The node, storage and clone type that were asked for. A later move by hand is no change."""
    login: str | None = None
    ssh_port: int = 22
    key_epoch: int = 0
    """Rises whenever the guest has reason to make new SSH host keys."""
    host_keys: str | None = None
    rekeys_at_boot: bool = False
    """Its cloud-init data changed while it ran."""
    batch: str | None = None
    batch_owner: str | None = None
    expires: datetime | None = None
    warned: datetime | None = None
    reaped: datetime | None = None
    """When the reaper stopped it, or found it stopped."""
    delete_after: datetime | None = None
    """The date that its owner was given. The reaper never deletes it earlier."""
    trashed: datetime | None = None
    """When it went into the trash. This stays set while it is lost or being destroyed."""
    had_onboot: bool = False
    """It started with its node before it went into the trash."""
    offered_to: str | None = None
    shared_with: tuple[str, ...] = ()
    given_keys: tuple[str, ...] | None = None
    """The SSH keys that a request named. None where that was never recorded."""
    installed_keys: tuple[str, ...] | None = None
    """The SSH keys that tenure last wrote. None where that was never recorded."""
    former_keys: tuple[str, ...] = ()
    """Keys that tenure wrote before those, and that may still be in the guest."""
    removed_keys: tuple[str, ...] = ()
    """Keys that tenure has taken out. A rollback can bring them back."""
    template: int | None = None
    """The VMID of the template that its boot disk came from."""
    offered_by: str | None = None
    managed_team: str | None = None
    """The team whose managers may use it, since one of them made it for a member."""
    manager: str | None = None
    """Who made it. That gives no right once they stop managing the team."""
    manager_snapshots: tuple[str, ...] = ()
    """The names of snapshots that its owner may not remove."""
    pending: Pending | None = None
    revision: int = 0

    @property
    def resources(self) -> Resources:
        """What counts against quota."""
        if self.state in (*ENDED, State.LOST):
            return Resources()
        if self.trashed:
            return Resources(disk=self.disk_mib)
        return Resources(1, self.cores, self.memory_mib, self.disk_mib)

    @property
    def addresses(self) -> set[str]:
        """All that it holds."""
        return {address for address in (self.ip, self.held_ip, *self.other_ips) if address}

    @property
    def label(self) -> str:
        """How a hint names it. In the trash, its name may mean another VM."""
        return str(self.vmid) if self.trashed else self.name

    @property
    def idle_state(self) -> State:
        """Its state while its guest is there and no change is under way."""
        return State.TRASHED if self.trashed else State.ACTIVE

    @property
    def earliest_deletion(self) -> datetime | None:
        """The promised date, once it is in the trash or the reaper has stopped it."""
        is_waiting = self.state not in ENDED and (self.trashed or self.reaped)
        return self.delete_after if is_waiting else None

    def with_pending(self, **changes: Any) -> "Vm":
        return self.replace(pending=self.pending and replace(self.pending, **changes))

    def out_of_queues(self) -> "Vm":
        return self.with_pending(queues=(), queue_position=0)

    def expired(self, now: datetime) -> bool:
        return self.expires is not None and self.expires <= now

    def shown_state(self, now: datetime) -> str:
        """`expired` follows from the clock, so it is never stored."""
        return "expired" if self.state is State.ACTIVE and self.expired(now) else self.state.value

    def without_offer(self) -> "Vm":
        return self.replace(offered_to=None, offered_by=None)

    def with_new_host_keys(self) -> "Vm":
        return self.replace(key_epoch=self.key_epoch + 1, host_keys=None, rekeys_at_boot=False)

    def replace(self, **changes: Any) -> "Vm":
        return replace(self, **changes)
