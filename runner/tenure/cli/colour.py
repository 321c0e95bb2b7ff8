"""Colour, on a terminal only. It adds to a word or a sign, and never replaces one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self, TextIO

# Of the terminal's own palette, so that they suit a light and a dark background.
RED, GREEN, YELLOW, DIM = "31", "32", "33", "2"

_OF_STATES = {
    state: colour
    for colour, states in {
        GREEN: "running ok",
        DIM: "stopped",
        YELLOW: "expired paused creating deleting unknown refused invalid warning interrupted",
        RED: "failed trashed lost stuck",
    }.items()
    for state in states.split()
}
_is_off = ContextVar("colour_is_off", default=False)


class Coloured(str):
    """Plain text that holds no escape code. Only `output` adds one, after making the text safe."""

    colour: str | None

    def __new__(cls, text: str, colour: str | None) -> Self:
        coloured = super().__new__(cls, text)
        coloured.colour = colour
        return coloured


def of_state(state: str) -> str | None:
    return _OF_STATES.get(state)


def state(word: str) -> Coloured:
    return Coloured(word, of_state(word))


def is_capable(stream: TextIO) -> bool:
    """Whether it is a terminal that obeys escape codes."""
    return stream.isatty() and os.environ.get("TERM", "") not in ("", "dumb")


def is_wanted(stream: TextIO) -> bool:
    return is_capable(stream) and not os.environ.get("NO_COLOR") and not _is_off.get()


@contextmanager
def switched_off(off: bool) -> Iterator[None]:
    token = _is_off.set(off or _is_off.get())
    try:
        yield
    finally:
        _is_off.reset(token)
