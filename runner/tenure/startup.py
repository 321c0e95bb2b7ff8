"""What makes a short-lived process start sooner."""

import atexit
import gc
import os

STANDBY_VARIABLE = "TENURE_STANDBY"


def tune_collector() -> None:
    # Imports make objects that live to the end, and the default would scan them many times over.
    gc.set_threshold(200_000)
    # Nor is it worth a last scan of them all before the process ends.
    atexit.register(gc.freeze)


def in_image() -> None:
    """Every Python in the image calls this first, from a .pth file."""
    tune_collector()
    # The variable is removed, so that only the container's first Python starts a standby.
    if os.environ.pop(STANDBY_VARIABLE, None):
        from tenure.worker import standby

        standby.start()
