"""Runs one command line. Whatever goes wrong ends here, as a sentence and an exit code."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import typer

from tenure.cli import colour, output, suggestions
from tenure.cli.help import as_help_option
from tenure.errors import EXIT_CODES, FailedError, TenureError

Application = Callable[[Sequence[str]], Any]
"""Builds the parser for a command line."""


def dispatch(application: Application, arguments: Sequence[str]) -> int:
    """The gate finds `application` in its context, and runs a second command line with it."""
    words = as_help_option(arguments)
    # What follows `--` is for ssh or ansible-playbook.
    as_json = "--json" in takewhile(lambda word: word != "--", arguments)
    with colour.switched_off(as_json):
        try:
            status = application(words).main(
                list(words), prog_name="tenure", standalone_mode=False, obj=application
            )
        except TenureError as error:
            failure = error
        except typer.TyperException as error:
            failure = suggestions.usage_error(error, words)
        except (KeyboardInterrupt, typer.Abort):
            failure = FailedError("cancelled", "Interrupted.", "")
        else:
            return status if isinstance(status, int) else 0
        output.print_error(failure, as_json=as_json)
    return EXIT_CODES[failure.status]
