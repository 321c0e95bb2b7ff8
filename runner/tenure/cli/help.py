"""Lays out the help. Through the gate, it shows only what the gate allows."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from tenure.cli.contents import GROUPS, UNUSED_BY
from tenure.cli.gate import allowed, wording
from tenure.cli.options import FILTERS, RARE
from tenure.remedies import reword

Rows = Sequence[tuple[str, str]]

_USUAL = "Options"
_LISTED_LAST = ("--dry-run", "--yes", "--json", "--config", "--as", "--quiet", "--verbose")
_WIDEST_TERM = 24


def as_help_option(words: Sequence[str]) -> list[str]:
    """`help COMMAND` is `COMMAND --help`. Options are dropped, so that nothing can run."""
    if not words or words[0] != "help":
        return list(words)
    named = takewhile(lambda word: not word.startswith("-"), words)
    return [*(word for word in named if word != "help"), "--help"]


def path_of(context: Any) -> str:
    """The words of a command, such as `snapshot create`. The program itself has none."""
    return f"{path_of(context.parent)} {context.info_name}".strip() if context.parent else ""


def shown_options(context: Any) -> list[Any]:
    """The options that the help lists, and that a suggestion may name."""
    path = path_of(context)
    return [
        option
        for option in context.command.get_params(context)
        if not isinstance(option, TyperArgument)
        and allowed.offers_option(path, option.opts[0])
        and path not in UNUSED_BY.get(option.opts[0], ())
    ]


class Command(TyperCommand):
    """Shows arguments by their metavars alone. Typer would add Python's types and braces."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        path, at_gate = path_of(ctx), allowed.gate_user.get()
        arguments = [p for p in self.params if isinstance(p, TyperArgument)]
        usage = " ".join(("[OPTIONS]", *(str(argument.metavar) for argument in arguments)))
        formatter.write_usage(allowed.command_line([path]), usage)
        _write_text(formatter, (at_gate and wording.COMMANDS.get(path)) or self.help or "")
        if examples := _examples(path, (self.epilog or "").splitlines()):
            with formatter.section("Examples"):
                formatter.write("".join(f"  {example}\n" for example in examples))

        sections: dict[str, list[tuple[str, str]]] = {
            "Arguments": [_row(str(a.metavar), str(a.metavar), a.help) for a in arguments],
            **{title: [] for title in (_USUAL, FILTERS, RARE)},
        }
        for option in sorted(shown_options(ctx), key=lambda o: o.opts[0] in _LISTED_LAST):
            if option is not self.get_help_option(ctx):
                sections[option.rich_help_panel or _USUAL].append(_option_row(option, ctx))
        _write_sections(formatter, sections)


class UnknownCommandError(typer.TyperException):
    def __init__(self, context: Any, word: str) -> None:
        super().__init__(f"No such command: {f'{path_of(context)} {word}'.strip()}")
        self.ctx, self.word = context, word


class _Commands(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands and not ctx.resilient_parsing:
            raise UnknownCommandError(ctx, args[0])
        return super().resolve_command(ctx, args)


class Group(_Commands):
    """A command that has commands of its own, such as `snapshot`."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        path = path_of(ctx)
        formatter.write_usage(allowed.command_line([path]), "COMMAND [OPTIONS]")
        _write_text(formatter, _summary(path, self.help or ""))
        rows = [
            (name, _summary(f"{path} {name}", command.short_help or ""))
            for name, command in self.commands.items()
            if allowed.offers(f"{path} {name}")
        ]
        _write_sections(formatter, {"Commands": rows})
        formatter.write(f"\n{_how_to_get_help(path)}\n")


class Program(_Commands):
    summaries: Mapping[str, str]
    """Of every command, also those that were not built for this command line."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        user = allowed.gate_user.get()
        grouped = {name for names in GROUPS.values() for name in names}
        others = [name for name in self.summaries if name not in grouped]
        self._write_commands(formatter, {**GROUPS, "Other commands": others})
        rows = [_option_row(option, ctx) for option in shown_options(ctx)]
        _write_sections(formatter, {_USUAL: rows})
        formatter.write(f"\n{_how_to_get_help('')}\n{wording.NOTES if user else ''}")

    def introduction(self, ctx: Any) -> str:
        """For `tenure` alone. It fits on one screen."""
        formatter = ctx.make_formatter()
        self._write_commands(formatter, dict([next(iter(GROUPS.items()))]))
        return f"{formatter.getvalue()}\nRun `tenure help` to see all commands."

    def _write_commands(self, formatter: Any, groups: Mapping[str, Sequence[str]]) -> None:
        user = allowed.gate_user.get()
        formatter.write_usage(allowed.command_line([]), "COMMAND [OPTIONS]")
        _write_text(formatter, wording.GREETING.format(user=user) if user else self.help or "")
        sections = {
            title: [(n, _summary(n, self.summaries[n])) for n in names if allowed.offers(n)]
            for title, names in groups.items()
        }
        _write_sections(formatter, sections)


def _summary(path: str, usual: str) -> str:
    at_gate = allowed.gate_user.get() and wording.COMMANDS.get(path)
    return (at_gate or usual).partition("\n")[0]


def _examples(path: str, usual: Iterable[str]) -> Sequence[str]:
    if allowed.gate_user.get() and path in wording.EXAMPLES:
        return wording.EXAMPLES[path]
    return [allowed.command_line([example]) for example in usual]


def _option_row(option: Any, context: Any) -> tuple[str, str]:
    term, _ = option.get_help_record(context)
    text = "Show this help." if "--help" in option.opts else option.help
    return _row(term, option.opts[0], f"{text} Required." if option.required else text)


def _row(term: str, name: str, text: str | None) -> tuple[str, str]:
    at_gate = allowed.gate_user.get() and wording.PARAMETERS.get(name)
    return term, reword(at_gate or text or "", allowed.word_remedy)


def _how_to_get_help(path: str) -> str:
    line = allowed.command_line(["help", *path.split(), "COMMAND"])
    return f"Run `{line}` for a command's options and examples."


def _write_text(formatter: Any, text: str) -> None:
    formatter.write_paragraph()
    formatter.write_text(reword(text, allowed.word_remedy))


def _write_sections(formatter: Any, sections: Mapping[str, Rows]) -> None:
    """The second column starts at the same place in all of them."""
    lengths = (len(term) for rows in sections.values() for term, _ in rows)
    width = max((length for length in lengths if length <= _WIDEST_TERM), default=0)
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl([(term.ljust(width), text) for term, text in rows], width)
