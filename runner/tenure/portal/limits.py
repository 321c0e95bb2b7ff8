"""Bounds on what one visitor, and all of them together, can cost this process."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_network

from tenure.clock import Clock
from tenure.errors import FailedError

MOST_FAILED_SIGN_INS = 20
_WINDOW_SECONDS = 60


class TooManyError(FailedError):
    def __init__(self, message: str, hint: str) -> None:
        super().__init__("too_many", message, hint)


def check_room(what: str, theirs: int, for_each_user: int, everyones: int, in_all: int) -> None:
    hint = "Try again when one has ended."
    if theirs >= for_each_user:
        raise TooManyError(f"You have {theirs} {what}, which is the limit.", hint)
    if everyones >= in_all:
        raise TooManyError(f"The portal has {everyones} {what}, which is its limit.", hint)


class Slots:
    """For the event loop's thread only."""

    def __init__(self, what: str, *, for_each_user: int) -> None:
        self._what = what
        self._for_each_user = for_each_user
        self._taken: Counter[str] = Counter()

    @contextmanager
    def take(self, user: str, *, in_all: int) -> Iterator[None]:
        check_room(self._what, self._taken[user], self._for_each_user, self._taken.total(), in_all)
        self._taken[user] += 1
        try:
            yield
        finally:
            self._taken -= Counter([user])


class FailureLimit:
    """Only failures count, so that a whole class behind one address can sign in together."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._window_began = clock.monotonic()
        self._failures: Counter[str] = Counter()

    def check(self, address: str) -> None:
        with self._lock:
            if (now := self._clock.monotonic()) - self._window_began > _WINDOW_SECONDS:
                self._window_began, self._failures = now, Counter()
            if self._failures[_source_of(address)] >= MOST_FAILED_SIGN_INS:
                raise TooManyError(
                    "Too many sign-ins from your address have failed.", "Try again in a minute."
                )

    def count(self, address: str) -> None:
        with self._lock:
            self._failures[_source_of(address)] += 1


def _source_of(address: str) -> str:
    """One IPv6 host has a whole /64 to choose from."""
    try:
        return str(ip_network((address, 64 if ":" in address else 32), strict=False))
    except ValueError:
        return "unknown"
