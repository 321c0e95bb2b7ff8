"""Runs one command line. Whatever goes wrong ends here, as a sentence and an exit code."""

from collections.abc import Callable, Sequence
from typing import Any

import typer

from tenure.cli import output
from tenure.errors import EXIT_CODES, FailedError, InvalidError, TenureError

Application = Callable[[Sequence[str]], Any]
"""Builds the parser for a command line."""

# Where a command's unknown option belongs. None stands for any option.
_ELSEWHERE = {
    ("configure", "--lease"): "Use `tenure renew`.",
    ("configure", "--owner"): "Use `tenure transfer`.",
    ("configure", "--provision"): "Use `tenure provision`.",
    ("play", None): "Options for ansible-playbook go after `--`.",
    ("ssh", None): "Options for ssh go after `--`.",
}


def dispatch(application: Application, arguments: Sequence[str]) -> int:
    """The gate finds `application` in its context, and runs a second command line with it."""
    try:
        status = application(arguments).main(
            list(arguments), prog_name="tenure", standalone_mode=False, obj=application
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
