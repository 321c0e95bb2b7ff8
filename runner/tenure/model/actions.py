"""What a job does to one VM, and how each action recovers when it breaks off."""

from enum import Enum, StrEnum, auto
from typing import Self


class Recovery(Enum):
    """What settles a change that did not finish. `execution/recovery.py` has the code of each."""

    NOT_NEEDED = auto()
    """The action changes only the ledger, in one transaction."""
    RESTORE_POWER = auto()
    """Record the guest as it is, and start it if it was running."""
    NEW_GUEST = auto()
    DELETE = auto()
    REAP = auto()
    TRASH = auto()
    UNDELETE = auto()
    REBUILD = auto()
    REMOVE_DISK = auto()
    RENAME = auto()


class Action(StrEnum):
    """The values are stored in ledgers and printed in JSON, so they never change."""

    done: str
    """How a result words it."""
    recovery: Recovery

    def __new__(cls, value: str, done: str = "", recovery: Recovery = Recovery.NOT_NEEDED) -> Self:
        action = str.__new__(cls, value)
        action._value_, action.done, action.recovery = value, done, recovery
        return action

    NONE = "none", "nothing to do"
    CREATE = "create", "created", Recovery.NEW_GUEST
    CONFIGURE = "configure", "changed", Recovery.RESTORE_POWER
    START = "start", "started", Recovery.RESTORE_POWER
    STOP = "stop", "stopped", Recovery.RESTORE_POWER
    REBOOT = "reboot", "rebooted", Recovery.RESTORE_POWER
    DELETE = "delete", "deleted", Recovery.DELETE
    TRASH = "trash", "moved to the trash", Recovery.TRASH
    """A delete into the trash while it is under way. Results and the audit call it `delete`."""
    UNDELETE = "undelete", "brought back", Recovery.UNDELETE
    SNAPSHOT = "snapshot", "snapshot taken", Recovery.RESTORE_POWER
    SNAPSHOT_DELETE = "snapshot_delete", "snapshot deleted", Recovery.RESTORE_POWER
    ROLLBACK = "rollback", "rolled back", Recovery.RESTORE_POWER
    REBUILD = "rebuild", "rebuilt", Recovery.REBUILD
    REMOVE_DISK = "remove_disk", "changed", Recovery.REMOVE_DISK
    """A disk's removal while it is under way. Results and the audit call it `configure`."""
    RENAME = "rename", "renamed", Recovery.RENAME
    PROVISION = "provision", "provisioned"
    SHARE = "share", "shared"
    UNSHARE = "unshare", "no longer shared"
    SYNC_KEYS = "sync_keys", "keys updated", Recovery.RESTORE_POWER
    RENEW = "renew", "renewed"
    TRANSFER = "transfer", "transferred"
    OFFER = "offer", "offered"
    DECLINE = "decline", "offer ended"
    ADOPT = "adopt", "adopted"
    RELEASE = "release", "released"

    # The reaper's.
    WARN = "warn", "expires soon"
    EXPIRE = "expire", "expired and stopped", Recovery.RESTORE_POWER
    SPARE = "spare", "kept, not deleted"
    SCHEDULE = "schedule", "deletion date set"
    """Only the audit has it: the owner was given that date before."""
    REAP = "reap", "deleted", Recovery.REAP
    """The reaper's delete while it is under way. Results and the audit call it `delete`."""

    # Recovery's and reconcile's.
    SETTLE = "settle", "unfinished job recovered"
    RESTORE = "restore", "change undone", Recovery.RESTORE_POWER
    """A change that was given up, while the guest gets its earlier power back."""
    LOSE = "lose", "marked as lost"
    REVIVE = "revive", "found again"
    FOLLOW = "follow", "record updated"
