"""Hints for a mistyped command, option or VM. A guess is only shown, and never run."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

import typer

from tenure.cli.gate import allowed
from tenure.cli.help import UnknownCommandError, path_of, shown_options
from tenure.errors import InvalidError

_LONGEST_WORD = 40
_MOST_GUESSES = 3
_LEAST_LIKENESS = 0.72

# For each command, what other tools call it.
_COMMAND_WORDS = {
    "create": "new add make mk launch run up deploy",
    "list": "ls ps status vms get",
    "show": "info status describe inspect get view details ip",
    "ssh": "shell exec connect login",
    "start": "boot poweron power-on up resume on",
    "stop": "shutdown poweroff power-off halt down kill off",
    "reboot": "restart reset reload",
    "configure": "resize set edit modify change update config scale grow tag",
    "renew": "extend prolong lease keep",
    "delete": "rm remove del terminate purge erase",
    "undelete": "restore recover undo trash",
    "catalog": "images templates sizes flavors networks catalogue",
    "quota": "whoami limits usage",
    "clone": "cp copy duplicate",
    "rename": "mv move",
    "rebuild": "reinstall reimage recreate",
    "console": "attach terminal serial vnc",
    "transfer": "chown give mv move",
    "share": "grant",
    "unshare": "revoke",
    "login-link": "login signin portal",
    "plan": "diff preview",
    "play": "playbook ansible-playbook",
    "jobs": "logs log history tasks",
    "doctor": "check diagnose health",
    "init": "setup install",
    "adopt": "import",
    "serve": "server portal web",
    "snapshot create": "backup checkpoint",
    "snapshot list": "snapshots listsnapshot",
    "snapshot rollback": "restore revert",
    "snapshot delete": "delsnapshot",
    "audit list": "logs log history events",
    "help": "man commands ?",
    "--version": "version",
    "--install-completion": "completion",
}
_SUBCOMMAND_WORDS = {
    "create": "new add make take save",
    "list": "ls show log logs",
    "rollback": "restore revert",
    "delete": "rm remove del destroy",
    "verify": "check",
    "prune": "clean purge",
    "backup": "dump save",
    "copy": "move",
    "upgrade": "migrate",
}
_OPTION_WORDS = {
    "--cores": "--cpu --cpus -c",
    "--memory": "--ram --mem -m",
    "--disk": "--disk-size",
    "--image": "--template --os --distro -i",
    "--size": "--flavor --type",
    "--lease": "--ttl --expires --days --until --for --duration",
    "--ssh-key": "--key --pubkey",
    "--notes": "--description --comment",
    "--state": "--status",
    "--owner": "--user",
    "--with": "--user --to",
    "--to": "--user --owner",
    "--all": "-a -A",
    "--force": "-f --hard --kill",
    "--now": "--purge --permanent",
    "--yes": "--force -f --assume-yes --auto-approve --no-confirm",
    "--dry-run": "--check --noop --preview -n",
    "--json": "--output --format -o",
    "--last": "--tail -n",
    "--verbose": "--debug",
    "--quiet": "--silent",
    "--version": "-v -V",
}
# Where a command's unknown option belongs. None stands for any option.
_ELSEWHERE = {
    ("create", "--name"): "Give the name without an option: `tenure create NAME`.",
    ("configure", "--name"): "Use `tenure rename`.",
    ("configure", "--image"): "Use `tenure rebuild`, which erases the boot disk.",
    ("configure", "--lease"): "Use `tenure renew`.",
    ("configure", "--owner"): "Use `tenure transfer`.",
    ("configure", "--provision"): "Use `tenure provision`.",
    ("play", None): "Options for ansible-playbook go after `--`.",
    ("ssh", None): "Options for ssh go after `--`.",
}


def usage_error(error: typer.TyperException, arguments: Sequence[str]) -> InvalidError:
    context = getattr(error, "ctx", None)
    path, hint = path_of(context) if context else "", ""
    message = " ".join(error.format_message().replace("Value error, ", "").split())
    if context and (option := getattr(error, "option_name", None)):
        if hasattr(error, "possibilities"):  # Typer's own guesses know nothing of the gate.
            message, hint = f"No such option: {option}", _for_option(context, option, arguments)
    elif isinstance(error, UnknownCommandError):
        hint = for_command(context, error.word)
    elif message == "Missing command.":
        message, hint = f"{path} needs a command.", _choices(context)
    elif extra := re.fullmatch(r"Got unexpected extra argument\(s\) \((.*)\)", message):
        message = f"Too many arguments: {extra[1]}"
        hint = "To see one VM, use `tenure show`." if path == "list" else ""
    message = message if message.endswith((".", "?")) else f"{message}."
    return InvalidError("usage", message, hint or _see_help(path))


def for_command(context: Any, word: str) -> str:
    """The hint for a word that is not one of the commands of `context`."""
    path = path_of(context)
    if path:
        names = [name for name in context.command.commands if allowed.offers(f"{path} {name}")]
        guesses = [f"{path} {name}" for name in _guesses(word, names, _SUBCOMMAND_WORDS)]
        guesses = [f"help {path}"] if word == "help" else guesses
    else:
        names = [name for name in _paths(context.command) if allowed.offers(name)]
        names += ["help", *(o.opts[0] for o in shown_options(context) if "--help" not in o.opts)]
        words = dict(_COMMAND_WORDS)
        for name in names:
            # `rollback` alone means `snapshot rollback`.
            if " " in name and (last := name.split()[1]) not in names:
                words[name] = f"{words.get(name, '')} {last}"
        guesses = _guesses(word, names, words)
    if not guesses:
        return _choices(context) if path else _see_help(path)
    return _did_you_mean(f"`{allowed.command_line([guess])}`" for guess in guesses)


def for_vm(typed: str, names: Iterable[str]) -> str:
    """web2 is no typo of web1: it is another VM. So any number that was typed must match."""

    def numbers(name: str) -> list[str]:
        return re.findall(r"0*([0-9]+)", name)

    wanted = numbers(typed)
    near = [name for name in names if not wanted or numbers(name) == wanted]
    guesses = [] if typed in near or typed.isdecimal() else _guesses(typed, near, {})
    return _did_you_mean(guesses) if guesses else ""


def _for_option(context: Any, typed: str, arguments: Sequence[str]) -> str:
    path = path_of(context)
    if known := _ELSEWHERE.get((path, typed)):
        return known
    flags = [flag for o in shown_options(context) for flag in (*o.opts, *o.secondary_opts)]
    # The parser reads -json as the letters -j, -s, -o and -n.
    guesses = [f"-{word}" for word in arguments if word[:1] == "-" and f"-{word}" in flags][:1]
    guesses = guesses or _guesses(typed, flags, _OPTION_WORDS)
    guess = _did_you_mean(guesses) if guesses else ""
    if passed_on := _ELSEWHERE.get((path, None)):
        return f"{passed_on} {guess}".strip()
    if not guess and isinstance(context.command, typer.core.TyperGroup):
        return f"Options follow the command. {_see_help(path)}"
    return guess


def _guesses(typed: str, names: Sequence[str], other_words: Mapping[str, str]) -> list[str]:
    """The names that `typed` is another word for, or the start of, or a typo of."""
    meanings = {name: [name] for name in names}
    for name in names:
        for word in other_words.get(name, "").split():
            meanings.setdefault(word, []).append(name)
    if exact := meanings.get(typed) or meanings.get(typed.lower()):
        return list(dict.fromkeys(exact))[:_MOST_GUESSES]
    bare = typed[:_LONGEST_WORD].lower().lstrip("-")
    if len(bare) < 3:
        return []
    starts = [name for name in names if " " not in name and name.lstrip("-").startswith(bare)]
    likeness = {word: _likeness(bare, word.lstrip("-")) for word in meanings}
    best = max([_LEAST_LIKENESS, *likeness.values()])
    closest = [word for word in meanings if likeness[word] == best]
    # A typo of a real name is likelier than one of another tool's word.
    real = [word for word in closest if word in names]
    found = starts or real or [name for word in closest for name in meanings[word]]
    return list(dict.fromkeys(found))[:_MOST_GUESSES]


def _likeness(typed: str, word: str) -> float:
    """difflib alone rates a wrong letter, or two swapped ones, too low in a short word."""
    wrong = sum(map(str.__ne__, typed, word)) if len(typed) == len(word) else None
    if wrong == 2 and sorted(typed) == sorted(word):
        return 0.99
    return max(SequenceMatcher(None, typed, word).ratio(), _LEAST_LIKENESS * (wrong == 1))


def _paths(group: Any) -> Iterator[str]:
    for name, command in group.commands.items():
        yield name
        yield from (f"{name} {inner}" for inner in getattr(command, "commands", ()))


def _choices(context: Any) -> str:
    path = path_of(context)
    names = [name for name in context.command.commands if allowed.offers(f"{path} {name}")]
    return f"Use {_either(names)}. {_see_help(path)}"


def _did_you_mean(guesses: Iterable[str]) -> str:
    return f"Did you mean {_either(list(guesses))}?"


def _either(words: Sequence[str]) -> str:
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _see_help(path: str) -> str:
    return f"See `{allowed.command_line(['help', *path.split()])}`."
