"""Time, behind one object, so that tests can move it."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC).replace(microsecond=0)

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def polls(self, timeout: float, *, longest_pause: float = 1.0) -> Iterator[None]:
        """Yield at once, then ever more slowly until `timeout` seconds have passed."""
        started = self.monotonic()
        yield
        while (waited := self.monotonic() - started) < timeout:
            # A tenth of the time so far: the end of a wait is noticed at most 10% late.
            self.sleep(min(max(waited / 10, 0.05), longest_pause))
            yield


def timestamp(moment: datetime) -> str:
    """The one form in which times are stored and printed. It sorts as text."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
