"""One replay of the audit for each month, shared by all the readers of a long-running process."""

import threading
from dataclasses import dataclass
from datetime import datetime, timedelta

from tenure.errors import FailedError
from tenure.ledger.allocations import Allocation, Span, spans
from tenure.lifecycle.context import Context

_FRESH = timedelta(minutes=10)
_FRESH_ONCE_ENDED = timedelta(days=1)
_MOST_MONTHS = 14
_WAIT_SECONDS = 0.5


@dataclass(frozen=True)
class Replay:
    spans: list[Span]
    """Everyone's. What a caller may see is chosen from them anew each time."""
    until: datetime
    made: datetime

    def is_fresh(self, now: datetime) -> bool:
        has_ended = self.until < self.made
        return abs(now - self.made) < (_FRESH_ONCE_ENDED if has_ended else _FRESH)


class KeptMonths:
    def __init__(self) -> None:
        self._replaying = threading.Lock()
        self._kept: dict[datetime, Replay] = {}

    def replay(self, context: Context, start: datetime, month_end: datetime) -> Replay:
        """One runs at a time. Meanwhile other readers get an older one, or an error."""
        now, kept = context.clock.now(), self._kept.get(start)
        if kept and kept.is_fresh(now):
            return kept
        if not self._replaying.acquire(timeout=0 if kept else _WAIT_SECONDS):
            if kept:
                return kept
            raise FailedError(
                "busy", "A monthly report is still being calculated.", "Reload in a moment."
            )
        try:
            if (kept := self._kept.get(start)) is None or not kept.is_fresh(now):
                end = min(month_end, now)
                kept = self._kept[start] = Replay(_compact_spans(context, start, end), end, now)
                if len(self._kept) > _MOST_MONTHS:
                    del self._kept[min(self._kept)]
            return kept
        finally:
            self._replaying.release()


def _compact_spans(context: Context, start: datetime, end: datetime) -> list[Span]:
    """Equal allocations are stored once."""
    known: dict[Allocation, Allocation] = {}
    with context.ledger.read() as db:
        return [
            span._replace(allocation=known.setdefault(span.allocation, span.allocation))
            for span in spans(db.audit, start, end)
        ]
