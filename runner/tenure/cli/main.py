"""The `tenure` command."""

import errno
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from tenure.cli import commands, output
from tenure.cli.dispatch import dispatch
from tenure.startup import run_and_exit, tune_collector


def main() -> NoReturn:
    tune_collector()
    run_and_exit(_run_own_command_line)


def _run_own_command_line() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _open_closed_streams()
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        with suppress(OSError):
            output.complain(f"{error.strerror}. The output is incomplete.")
        status = 1
    return status


def _open_closed_streams() -> None:
    """Python sets a stream to None if the caller has closed it, as `2>&-` does."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))


def run(arguments: Sequence[str]) -> int:
    return dispatch(commands.application, arguments)
