"""The `tenure` command."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from tenure.cli import commands
from tenure.cli.dispatch import dispatch
from tenure.startup import run_and_exit, tune_collector


def main() -> NoReturn:
    tune_collector()
    run_and_exit(_run_own_command_line)


def _run_own_command_line() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    return status


def run(arguments: Sequence[str]) -> int:
    return dispatch(commands.application, arguments)
