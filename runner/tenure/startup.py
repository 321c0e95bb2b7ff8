"""Tunes the garbage collector for a process that imports a lot and lives briefly."""

import atexit
import gc


def tune_collector() -> None:
    # Imports make objects that live to the end, and the default would scan them many times over.
    gc.set_threshold(100_000)
    # Nor is it worth a last scan of them all before the process ends.
    atexit.register(gc.freeze)
