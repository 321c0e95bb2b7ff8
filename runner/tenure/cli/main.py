"""The `tenure` command. Whatever goes wrong ends here, as a sentence and an exit code."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import typer

from tenure.cli import commands, output
from tenure.errors import EXIT_CODES, FailedError, InvalidError, TenureError
from tenure.startup import tune_collector

# Where a command's unknown option belongs. None stands for any option.
_ELSEWHERE = {
    ("configure", "--lease"): "Use `tenure renew`.",
    ("configure", "--owner"): "Use `tenure transfer`.",
    ("configure", "--provision"): "Use `tenure provision`.",
    ("play", None): "Options for ansible-playbook go after `--`.",
    ("ssh", None): "Options for ssh go after `--`.",
}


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
    try:
        status = commands.application(arguments).main(
            list(arguments), prog_name="tenure", standalone_mode=False
        )
    except TenureError as error:
        failure = error
    except typer.TyperException as error:
        failure = _usage_error(error, arguments)
    except (KeyboardInterrupt, typer.Abort):
        failure = FailedError("cancelled", "Interrupted.", "")
    else:
        return status if isinstance(status, int) else 0
    output.print_error(failure, as_json="--json" in arguments)
    return EXIT_CODES[failure.status]


def _usage_error(error: typer.TyperException, arguments: Sequence[str]) -> InvalidError:
    context = getattr(error, "ctx", None)
    hint = f"See `{context.command_path if context else 'tenure'} --help`."
    if arguments and arguments[0].startswith("-"):
        hint = f"Options follow the command. {hint}"
    elif option := getattr(error, "option_name", None):
        known = _ELSEWHERE.get((arguments[0], option)) or _ELSEWHERE.get((arguments[0], None))
        hint = known or hint
    message = " ".join(error.format_message().replace("Value error, ", "").split())
    return InvalidError("usage", message if message.endswith((".", "?")) else f"{message}.", hint)
