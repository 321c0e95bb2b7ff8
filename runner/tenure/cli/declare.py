"""Declares commands. A parameter whose type is a dataclass of options stands for all of them."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeVar

import typer

from tenure.cli.help import Command, Group
from tenure.errors import FailedError, InvalidError

F = TypeVar("F", bound=Callable[..., Any])


class _Command(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        asks_for_password = any("--password" in parameter.opts for parameter in self.params)
        for word, following in pairwise(args if asks_for_password else ()):
            # It would become a VM's name, in a record that is never pruned.
            if word == "--password" and not following.startswith("-"):
                raise InvalidError(
                    "usage",
                    "--password takes no value: it asks for the password.",
                    "Put --password last, or use --password-file.",
                )
        return super().parse_args(ctx, args)


def group(help_text: str, **options: Any) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        **{"add_completion": False, "cls": Group, **options},
    )


def command(app: typer.Typer, name: str, *examples: str) -> Callable[[F], F]:
    """Register a function that returns its exit code, or None for 0."""

    def register(function: F) -> F:
        summary, epilog = (function.__doc__ or "").partition("\n")[0], "\n".join(examples)
        app.command(name, cls=_Command, epilog=epilog, short_help=summary)(_flattened(function))
        return function

    return register


def summaries(app: typer.Typer) -> dict[str, str]:
    """The names of its commands, each with its line for the help. This builds none of them."""
    found = {str(info.name): info.short_help or "" for info in app.registered_commands}
    for info in app.registered_groups:
        assert info.typer_instance
        found[str(info.name)] = str(info.typer_instance.info.help)
    return found


def _flattened(function: Callable[..., Any]) -> Callable[..., Any]:
    parameters: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for parameter in inspect.signature(function).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(function)
    def call(**values: Any) -> Any:
        for name, kind in groups.items():
            values[name] = kind(**{f.name: values.pop(f.name) for f in dataclasses.fields(kind)})
        try:
            return function(**values)
        except KeyboardInterrupt:
            # Typer would exit 130 without a word, and without the object that --json promises.
            raise FailedError("cancelled", "Interrupted.") from None

    flat = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return call
