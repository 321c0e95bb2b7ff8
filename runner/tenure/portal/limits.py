"""Bounds on what one visitor, and all of them together, can cost this process."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_network

from tenure.clock import Clock
from tenure.errors import FailedError

MOST_FAILED_SIGN_INS = 20
MOST_REQUESTS_OF_A_USER = 8
MOST_SEARCHES_OF_A_USER = 2
MOST_OPENID_REQUESTS = 20
_WINDOW_SECONDS = 60


class TooManyError(FailedError):
    def __init__(self, message: str, hint: str) -> None:
        super().__init__("too_many", message, hint)


class AtOnce:
    """All pages share 40 threads, so requests that can wait long must not take them all."""

    def __init__(self, most: int, message: str) -> None:
        self._most = most
        self._message = message
        self._lock = threading.Lock()
        self._under_way: Counter[str] = Counter()

    @contextmanager
    def held_by(self, who: str) -> Iterator[None]:
        with self._lock:
            if self._under_way[who] >= self._most:
                raise TooManyError(self._message, "Try again in a moment.")
            self._under_way[who] += 1
        try:
            yield
        finally:
            with self._lock:
                self._under_way[who] -= 1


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
