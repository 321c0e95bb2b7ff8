"""The names under which a ledger stores things.

Every released ledger holds these spellings, and the audit chain hashes them, so they never change.
Python's own names, and the words that users see, may.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from tenure.model.actions import Action
from tenure.model.vm import Pending, State, Vm


class StepName(StrEnum):
    """Names each write to the cluster, so that recovery can tell what was sent."""

    CLONE = "cloning"
    CREATE = "creating"
    CONFIGURE = "configuring"
    PUT_BACK = "put_back"
    SET_PASSWORD = "setting the password"
    GROW = "growing a disk"
    IP_FILTER = "ip_filter"
    START = "starting"
    SHUT_DOWN = "shutting down"
    FORCE_STOP = "stopping"
    ABORT_TASK = "abort_task"
    REBOOT = "rebooting"
    UNPROTECT = "lifting the template's protection"
    DESTROY = "destroying"
    SNAPSHOT = "taking a snapshot"
    DELETE_SNAPSHOT = "deleting a snapshot"
    ROLL_BACK = "rolling back"
    REPLACE_DISK = "replace_disk"
    ATTACH_DISK = "attach_disk"
    DETACH_DISK = "detach_disk"
    FREE_VOLUME = "free_volume"
    RECORD_KEEPING = "record_keeping"
    MAKE_SPARE = "make_spare"
    REMOVE_SPARE = "remove_spare"


def _stored_as(*same: str, **renamed: str) -> dict[str, str]:
    """Map each Python field to its stored name."""
    return {name: name for name in same} | renamed


VM_FIELDS = _stored_as(
    *("id", "name", "vmid", "kind", "node", "owner", "state", "created", "team", "image"),
    *("network", "ip", "held_ip", "other_ips", "cores", "memory_mib", "disk_mib", "volumes"),
    *("fingerprint", "extra_disks", "placement", "login", "ssh_port", "key_epoch", "host_keys"),
    *("rekeys_at_boot", "batch", "batch_owner", "expires", "warned", "reaped", "pending"),
    *("revision", "delete_after", "trashed", "had_onboot", "offered_to", "offered_by"),
    *("managed_team", "manager", "manager_snapshots", "size"),
    *("shared_with", "given_keys", "installed_keys", "former_keys", "removed_keys", "template"),
    "unfiltered",
)
"""The columns of the table `vms`, and the keys of an audit entry's `before` and `after`."""

PENDING_FIELDS = _stored_as(
    *("action", "power", "name", "began", "from_backup", "stage", "source_node", "template"),
    *("queues", "old_config", "asked_by", "chosen_by", "permit"),
    *("slot", "volume", "volume_mib", "after_swap", "spare_vmid", "source_addresses", "own_config"),
    queue_position="place",
)
"""The keys of the JSON in the column `pending`."""


def vm_row(vm: Vm) -> dict[str, Any]:
    row = {stored: getattr(vm, name) for name, stored in VM_FIELDS.items()}
    return row | {"state": vm.state.value, "pending": vm.pending and _pending_json(vm.pending)}


def vm_of(row: Mapping[Any, Any]) -> Vm:
    fields = {name: _frozen(row[stored]) for name, stored in VM_FIELDS.items()}
    fields["state"] = State(row["state"])
    fields["pending"] = row["pending"] and pending_of(row["pending"])
    return Vm(**fields)


def pending_of(stored: Mapping[str, Any]) -> Pending:
    """A key that an earlier release did not store takes its default."""
    fields = {name: _frozen(stored[key]) for name, key in PENDING_FIELDS.items() if key in stored}
    fields["action"] = Action(stored["action"])
    return Pending(**fields)


def _pending_json(pending: Pending) -> dict[str, Any]:
    return {key: getattr(pending, name) for name, key in PENDING_FIELDS.items()}


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
