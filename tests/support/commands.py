"""The command line's own list of its commands."""

import typer

from tenure.cli import commands


def every_command():
    """By their words, such as ("audit", "list")."""
    return dict(_leaves(commands.application([]), ()))


def _leaves(command, words):
    if isinstance(command, typer.core.TyperGroup):
        for name, subcommand in command.commands.items():
            yield from _leaves(subcommand, (*words, name))
    else:
        yield words, command
