"""The result of one check of `doctor`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from tenure.errors import TenureError


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed"]
    message: str
    hint: str = ""
    commands: tuple[str, ...] = ()


def ok(check: str, message: str) -> Finding:
    return Finding(check, "ok", message)


def warning(check: str, message: str, hint: str, *commands: str) -> Finding:
    return Finding(check, "warning", message, hint, commands)


def failure(check: str, message: str, hint: str, *commands: str) -> Finding:
    return Finding(check, "failed", message, hint, commands)


def from_error(check: str, error: TenureError) -> Finding:
    return failure(check, error.message, error.hint)


def guarded(check: str, findings: Iterable[Finding], if_fine: str = "") -> Iterator[Finding]:
    """An error ends this check only. `if_fine` is said when the check has nothing to say."""
    try:
        for finding in findings:
            if_fine = ""
            yield finding
    except TenureError as error:
        yield from_error(check, error)
    else:
        if if_fine:
            yield ok(check, if_fine)
