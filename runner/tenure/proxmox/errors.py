"""What Proxmox's failures mean. Its error texts are matched here and nowhere else."""

import re
from collections.abc import Sequence

from tenure.errors import FailedError, InvalidError

_LOCK_TIMEOUT = re.compile(r"can't lock file .* got timeout|got lock request timeout")
_LOCKED = re.compile(r"(?:VM|CT) is locked \(")
_STALE_DIGEST = re.compile(r"checksum miss?match|detected modified configuration")
_ALREADY_THERE = re.compile(r"(?:VM|CT) \d+ (?:already|not) running")
_NOT_ON_NODE = re.compile(r"Configuration file .* does not exist|unable to find configuration file")
_VMID_TAKEN = re.compile(r"config file already exists|(?:VM|CT) \d+ already exists|File exists")
_NOT_DESTROYED = re.compile(r"is running - destroy failed|container is running|protection mode")
_BEYOND_OUR_ROLES = re.compile(r"Sys\.Modify|Sys\.Console|Mapping\.Use")
# Two faults of Proxmox under load. It has then done nothing, or only reserved a new guest's VMID.
_LOST_LOGIN = re.compile(r"user name not set")
_NO_WORKER = re.compile(r"got no worker upid|starting worker failed|unable to fork worker")
_NOT_POOLED = re.compile(r"can't add VM \d+ to pool")
_DENIED = re.compile(r"Permission check failed.*")
_LEFT_VOLUME = re.compile(r"Could not remove disk '([^']+)'|failed to delete \w+ volume (\S+):")
_NEW_VOLUME = re.compile(r"successfully created disk '([^',]+)")
# Lines of a task's log that only tell of its progress.
_PROGRESS = re.compile(
    r"TASK |update VM |generating cloud-init|trying to acquire lock|OK$|creat(?:e|ing) |Formatting "
    r"|transferred |Filesystem UUID|Superblock|[\d, ]*$|\w+: successfully created|Logical volume"
    r"|snapshotting |freeze guest|thaw guest|Use of uninit",
    re.IGNORECASE,
)
# QEMU's arguments fill a screen, and the cause stands behind them.
_LONG_COMMAND = re.compile(r"(command '\S+) .{200,}(' failed)")
_MOST_CAUSE_LINES = 3
_NO_QUORUM = re.compile(r"no quorum|\.conf\.tmp\.\d+' - Permission denied")


class ProxmoxError(FailedError):
    """Proxmox said no, in an answer or at the end of a task. `text` is its own wording."""

    def __init__(self, text: str, http_status: int | None = None, log: Sequence[str] = ()) -> None:
        text = " ".join(text.split())
        if _NO_QUORUM.search(text):
            code = "no_quorum"
            hint = "Try again when the cluster has quorum."
        else:
            code = "proxmox"
            hint = "If it happens again, show this message to an admin."
        # Users cannot open a task's log, and the cause is often only there.
        causes = [line for line in map(str.strip, log) if not _PROGRESS.match(line)]
        causes = [line[:300].rstrip(".") for line in causes if line not in text]
        detail = f" ({'; '.join(causes[-_MOST_CAUSE_LINES:])})" if causes else ""
        said = _LONG_COMMAND.sub(r"\1 ...\2", text).rstrip(".")
        super().__init__(code, f"Proxmox says: {said}{detail}.", hint)
        self.new_volumes = [match[1] for line in log if (match := _NEW_VOLUME.search(line))]
        self.text = text
        self.http_status = http_status

    @property
    def did_nothing(self) -> bool:
        """Whether this is a clean refusal, and not a task that broke off halfway."""
        if self.failed_to_join_pool:
            return False
        undone = self.text.startswith("clone failed:") or bool(_NOT_DESTROYED.search(self.text))
        return bool(self.http_status) or undone or self.vmid_taken or self.worth_another_look

    @property
    def worth_another_look(self) -> bool:
        """Whether the guest was busy, had moved, or had changed since it was read."""
        patterns = (_LOCK_TIMEOUT, _LOCKED, _STALE_DIGEST, _ALREADY_THERE, _NOT_ON_NODE)
        return self.is_passing_fault or any(pattern.search(self.text) for pattern in patterns)

    @property
    def is_passing_fault(self) -> bool:
        """Whether Proxmox had a temporary fault before it began the work."""
        return bool(_LOST_LOGIN.search(self.text)) or self.started_no_worker

    @property
    def started_no_worker(self) -> bool:
        return bool(_NO_WORKER.search(self.text))

    @property
    def failed_to_join_pool(self) -> bool:
        """That is a new guest's last step, and Proxmox does not clean up all that came before."""
        return bool(_NOT_POOLED.search(self.text))

    @property
    def vmid_taken(self) -> bool:
        return bool(_VMID_TAKEN.search(self.text))


class UnreachableError(FailedError):
    """The request was never delivered, so nothing happened."""

    def __init__(self, message: str) -> None:
        super().__init__("unreachable", message, "Check that the node is up, then try again.")


class NoAnswerError(FailedError):
    """The request may have been carried out. Look before sending it again."""

    def __init__(self, message: str) -> None:
        super().__init__("no_answer", message, "Try again, or run `tenure reconcile`.")


class ForbiddenError(InvalidError):
    """A 403. For a guest, it is also what a token limited to a pool sees once the guest is gone."""

    def __init__(self, text: str) -> None:
        hint = "Run `tenure doctor` to see the command that grants it."
        if _BEYOND_OUR_ROLES.search(text):
            hint = (
                "A tag, an option or the template needs that privilege. "
                "Grant it, or remove what needs it."
            )
        message = f"Proxmox refuses the token: {text.rstrip('.')}."
        super().__init__("missing_privilege", message, hint)


def task_error(exit_status: str, log: Sequence[str]) -> ProxmoxError | ForbiddenError:
    """Some privileges are checked only inside the task."""
    if denied := _DENIED.search(exit_status):
        return ForbiddenError(denied[0])
    return ProxmoxError(exit_status, log=log)


def rejects_tokens(log: Sequence[str]) -> bool:
    """Whether a terminal's task failed since its Proxmox takes only users, and no tokens."""
    return any("does not look like a valid user name" in line for line in log)


def task_warnings(log: Sequence[str]) -> list[str]:
    lines = (line for line in log if line.startswith("WARN:") and not _LEFT_VOLUME.search(line))
    return [line.removeprefix("WARN:").strip() for line in lines]


def volumes_left(log: Sequence[str]) -> list[str]:
    """The disks that a destroy could not free. Its task may end with OK all the same."""
    return [match[1] or match[2] for line in log if (match := _LEFT_VOLUME.search(line))]
