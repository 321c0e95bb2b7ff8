"""What Proxmox's failures mean. Its error texts are matched here and nowhere else."""

import re

from tenure.errors import FailedError, InvalidError

_LOCK_TIMEOUT = re.compile(r"can't lock file .* got timeout|got lock request timeout")
_LOCKED = re.compile(r"(?:VM|CT) is locked \(")
_STALE_DIGEST = re.compile(r"checksum miss?match|detected modified configuration")
_ALREADY_THERE = re.compile(r"(?:VM|CT) \d+ (?:already|not) running")
_NOT_ON_NODE = re.compile(r"Configuration file .* does not exist|unable to find configuration file")
_VMID_TAKEN = re.compile(r"config file already exists|(?:VM|CT) \d+ already exists|File exists")
_NOT_DESTROYED = re.compile(r"is running - destroy failed|container is running|protection mode")
_BEYOND_OUR_ROLES = re.compile(r"Sys\.Modify|Sys\.Console|Mapping\.Use")
_NO_QUORUM = re.compile(r"no quorum|\.conf\.tmp\.\d+' - Permission denied")


class ProxmoxError(FailedError):
    """Proxmox said no, in an answer or at the end of a task. `text` is its own wording."""

    def __init__(self, text: str, http_status: int | None = None) -> None:
        text = " ".join(text.split())
        if _NO_QUORUM.search(text):
            code, hint = "no_quorum", "Try again when the cluster has quorum."
        else:
            code, hint = "proxmox", "See the task log in Proxmox, then try again."
        super().__init__(code, f"Proxmox says: {text.rstrip('.')}.", hint)
        self.text = text
        self.http_status = http_status

    @property
    def did_nothing(self) -> bool:
        """Whether this is a clean refusal, and not a task that broke off halfway."""
        undone = self.text.startswith("clone failed:") or bool(_NOT_DESTROYED.search(self.text))
        return bool(self.http_status) or undone or self.vmid_taken or self.worth_another_look

    @property
    def worth_another_look(self) -> bool:
        """Whether the guest was busy, had moved, or had changed since it was read."""
        patterns = (_LOCK_TIMEOUT, _LOCKED, _STALE_DIGEST, _ALREADY_THERE, _NOT_ON_NODE)
        return any(pattern.search(self.text) for pattern in patterns)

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
        hint = "Run `tenure doctor` for the line that grants it."
        if _BEYOND_OUR_ROLES.search(text):
            hint = "A tag, an option or the template needs that: grant it, or do without."
        message = f"Proxmox refuses the token: {text.rstrip('.')}."
        super().__init__("missing_privilege", message, hint)
