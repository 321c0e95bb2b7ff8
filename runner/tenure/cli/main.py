"""The `tenure` command."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from tenure.cli import commands
from tenure.cli.dispatch import dispatch
from tenure.startup import tune_collector


def main() -> NoReturn:
    tune_collector()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    return dispatch(commands.application, arguments)
