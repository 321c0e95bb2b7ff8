"""Lets work that must not stop halfway notice Ctrl-C at a time of its own choice."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def counting_signals() -> Iterator[Callable[[], int]]:
    """Hold back Ctrl-C, SIGTERM and SIGHUP, and yield a function that says how many came."""
    received: list[int] = []
    earlier = {}
    if threading.current_thread() is threading.main_thread():
        for number in _STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
                earlier[number] = signal.signal(number, lambda got, _: received.append(got))
    try:
        yield lambda: len(received)
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
