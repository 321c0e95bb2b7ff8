"""The three ways in which a request ends badly."""

from collections.abc import Sequence
from typing import Literal

from tenure.text import shortened

Status = Literal["ok", "failed", "invalid", "refused"]

EXIT_CODES: dict[Status, int] = {"ok": 0, "failed": 1, "invalid": 2, "refused": 3}
EXIT_FOUND_SOMETHING = 4

# An error may repeat what was typed, and is then printed, stored and audited.
_MOST_CHARACTERS = 4000


class TenureError(Exception):
    """`message` names the cause, `hint` says what to do, and `code` is for programs."""

    status: Status

    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__()
        self.code = code
        self.message = shortened(message, _MOST_CHARACTERS)
        self.hint = shortened(hint, _MOST_CHARACTERS)

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()

    def name_subject(self, name: str) -> None:
        """Say which of several VMs it is about, unless it does."""
        if name not in self.message.replace(",", " ").replace(":", " ").rstrip(".").split():
            self.message = f"{name}: {self.message}"

    def as_json(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message, "hint": self.hint}


class FailedError(TenureError):
    """Something was tried and did not work."""

    status: Status = "failed"


class InvalidError(TenureError):
    """The input or the set-up is wrong."""

    status = "invalid"


class RefusedError(TenureError):
    """The site's policy does not allow it."""

    status = "refused"
    vms: Sequence[str] = ()
    """How the request named its VMs, for the audit."""
