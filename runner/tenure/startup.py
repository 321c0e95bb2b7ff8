"""What makes a short-lived process start and end sooner."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

STANDBY_VARIABLE = "TENURE_STANDBY"
"""Asks the first Python in a container for a standby. See `worker/standby.py`."""


def tune_collector() -> None:
    # Imports make objects that live to the end, and the default would scan them many times over.
    gc.set_threshold(200_000)
    # Nor is it worth a last scan of them all before the process ends.
    atexit.register(gc.freeze)


def run_and_exit(program: Callable[[], int]) -> NoReturn:
    """End as usual, but skip the last step, in which Python slowly frees all of its modules."""
    status = None

    def leave() -> None:
        if status is not None:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                with suppress(OSError):
                    stream.flush()
            os._exit(status)

    # The first to be registered runs last: after all threads, and after all other clean-ups.
    atexit.register(leave)
    status = program()
    sys.exit(status)
