"""How large input may be. Each bound is far above real use, and is stated in docs/limits.md."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

_WORD = re.compile(r"[^,;\s]+")


@dataclass(frozen=True, slots=True)
class Size:
    """What some input costs to check. Words count because a list may be written as text."""

    values: int = 0
    words: int = 0
    characters: int = 0

    @classmethod
    def of_text(cls, text: str) -> Self:
        return cls(1, _WORD.subn("", text)[1], len(text))

    def __add__(self, other: "Size") -> "Size":
        return Size(
            self.values + other.values, self.words + other.words, self.characters + other.characters
        )

    def exceeds(self, limit: "Size") -> str | None:
        """The part of `limit` that this exceeds, in words for a message."""
        if self.characters > limit.characters:
            return f"{limit.characters:,} characters"
        if self.words > limit.words:
            return f"{limit.words:,} words"
        return f"{limit.values:,} values" if self.values > limit.values else None


MAX_TEXT = 64 * 1024
MAX_LIST = 100
MAX_NUMBER = 10**18
MAX_ECHO = 300
"""The characters of a sentence that repeats a bad value."""

MAX_FIELD = Size(values=2000, words=MAX_TEXT, characters=MAX_TEXT)
"""One field of a request, with all that is nested in it."""
MAX_DOCUMENT = Size(values=200_000, words=500_000, characters=16 * 1024 * 1024)
"""A file, with its aliases expanded. Also all VMs of a batch, each with its defaults."""


def size_of(data: object, limit: Size) -> Size:
    """Measure nested lists and mappings, but no further than it takes to exceed `limit`."""
    size, waiting = Size(), [data]
    while waiting and not size.exceeds(limit):
        value = waiting.pop()
        if isinstance(value, Mapping):
            waiting += [*value, *value.values()]
        elif isinstance(value, list | tuple):
            waiting += value
        size += Size.of_text(value) if isinstance(value, str) else Size(values=1)
    return size
