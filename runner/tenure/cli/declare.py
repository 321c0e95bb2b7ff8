"""Declares commands. A parameter whose type is a dataclass of options stands for all of them."""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeVar

import typer
from typer.core import TyperArgument, TyperCommand

from tenure.errors import FailedError, InvalidError

F = TypeVar("F", bound=Callable[..., Any])


class _Command(TyperCommand):
    """Shows arguments by their metavars alone. Typer would add Python's types and braces."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        asks_for_password = any("--password" in parameter.opts for parameter in self.params)
        for word, following in pairwise(args if asks_for_password else ()):
            # It would become a VM's name, in a record that is never pruned.
            if word == "--password" and not following.startswith("-"):
                raise InvalidError(
                    "usage",
                    "--password takes no value: it asks for the password.",
                    "Put it last, or use --password-file.",
                )
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(metavar for metavar, _ in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = (p for p in self.get_params(ctx) if not isinstance(p, TyperArgument))
        described = [record for option in options if (record := option.get_help_record(ctx))]
        for title, rows in (("Arguments", self._arguments()), ("Options", described)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[tuple[str, str]]:
        return [(str(p.metavar), p.help or "") for p in self.params if isinstance(p, TyperArgument)]


def group(help_text: str, **options: Any) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        **{"add_completion": False, **options},
    )


def command(app: typer.Typer, name: str, *examples: str, **options: Any) -> Callable[[F], F]:
    """Register a function that returns its exit code, or None for 0."""

    def register(function: F) -> F:
        lines = "".join(f"\n  tenure {example}" for example in examples)
        epilog = f"\b\nExamples:{lines}" if examples else None
        summary = (function.__doc__ or "").partition("\n")[0]
        app.command(name, cls=_Command, epilog=epilog, short_help=summary, **options)(
            _flattened(function)
        )
        return function

    return register


def without_options(app: typer.Typer) -> typer.Typer:
    """The same commands, for a list of their names. Options are most of the cost to build them."""
    bare = copy.copy(app)
    bare.registered_commands = [copy.copy(info) for info in app.registered_commands]
    for info in bare.registered_commands:
        info.callback = lambda: None
    bare.registered_groups = [copy.copy(info) for info in app.registered_groups]
    for subgroup in bare.registered_groups:
        subgroup.typer_instance = without_options(subgroup.typer_instance or typer.Typer())
    return bare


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
