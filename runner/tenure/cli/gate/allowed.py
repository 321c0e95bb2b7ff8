"""What passes the gate. A command or an option that is not listed here is closed."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from tenure.errors import RefusedError

gate_user: ContextVar[str | None] = ContextVar("gate_user", default=None)
"""Set by `tenure gate` for the one command that it lets through."""

is_manager: ContextVar[Callable[[], bool]] = ContextVar("is_manager", default=lambda: False)
"""Whether that user manages a team. It is asked only if it matters, as it reads the site file."""

_HELP = ("-h", "--help")
_ALWAYS = "--json --quiet"
_CHANGE = "--dry-run --yes"
_FILTERS = "--team --tag --batch --state --expiring --node --image"
_FIELDS = """--size --cores --sockets --vcpus --memory --balloon --disk --disks --network --ip
    --nameserver --searchdomain --firewall --user --ssh-key --agent --boot --vga --onboot --tags
    --notes --meta --team --power --password --password-file --generate-password"""
_NEW_FIELDS = """--image --lease --vmid --node --storage --full --unique
    --no-start --provision --no-provision --wait --timeout"""

OPTIONS = {
    command: frozenset(f"{_ALWAYS} {options}".split())
    for command, options in {
        "create": f"{_CHANGE} {_FIELDS} {_NEW_FIELDS}",
        "configure": f"{_CHANGE} {_FIELDS} --no-restart --timeout --remove-disk",
        "start": f"{_CHANGE} {_FILTERS}",
        "stop": f"{_CHANGE} {_FILTERS} --force --timeout",
        "reboot": f"{_CHANGE} {_FILTERS} --timeout",
        "delete": f"{_CHANGE} {_FILTERS} --now --if-exists",
        "undelete": f"{_CHANGE} --name",
        "rebuild": f"{_CHANGE} {_FILTERS} --image --from-image --discard-snapshots --timeout",
        "clone": f"{_CHANGE} --owner --lease --no-start",
        "rename": _CHANGE,
        "renew": f"{_CHANGE} {_FILTERS} --lease",
        "transfer": f"{_CHANGE} {_FILTERS} --to --accept --decline",
        "share": f"{_CHANGE} --with",
        "unshare": f"{_CHANGE} --with",
        "sync-keys": f"{_CHANGE} {_FILTERS} --timeout",
        "provision": f"{_CHANGE} {_FILTERS} --step --timeout",
        "list": _FILTERS,
        "show": "",
        "console": "--dry-run",
        "ssh-config": "--forget-host-key",
        "catalog": "",
        "quota": "",
        "report": "--only --within --month --csv --html",
        "hosts": "--domain",
        "plan": "--prune",
        "apply": f"{_CHANGE} --prune --max-delete --no-restart",
        "destroy": f"{_CHANGE} --now",
        "snapshot create": f"{_CHANGE} {_FILTERS} --name",
        "snapshot list": "",
        "snapshot rollback": f"{_CHANGE} {_FILTERS} --name",
        "snapshot delete": f"{_CHANGE} {_FILTERS} --name",
        "login-link": _CHANGE,
        "logout": _CHANGE,
        "jobs": "--last",
        "audit list": "--vm --job --since --until --outcome --last",
    }.items()
}
"""For each command, its options by their first spelling.

Those that take a file (--ssh-key, --password-file, --html, a batch) ask `Session.at_shell`, and
here take only `-`.
"""

CLOSED = ("adopt", "release", "reap", "reconcile")
"""The commands of operations that are left out on purpose. A test wants each one decided."""

HELP_HINT = "Run `ssh HOST help` to see what the gate allows."


class ClosedCommandError(RefusedError):
    """`context` is that of the command before `word`, or of the program."""

    def __init__(self, context: Any, word: str, path: str) -> None:
        super().__init__("gate", f"The gate does not allow the command {path[:40]!a}.", HELP_HINT)
        self.context, self.word = context, word


def check(application: Callable[[Sequence[str]], Any], words: Sequence[str]) -> None:
    """Read the words with the parser that will run them, so that the two cannot disagree."""
    command, context, path, rest = application(words), None, "", list(words)
    while True:
        context = command.context_class(
            command, context, path.rpartition(" ")[2] or "tenure", **command.context_settings
        )
        _, rest, given = command.make_parser(context).parse_args(rest)
        for option in (p.opts[0] for p in given if p.param_type_name == "option"):
            if not _passes(path, option):
                raise refusal(f"The gate does not allow {option}.", "Leave it out.")
        if path in OPTIONS or not rest:
            return
        word = rest.pop(0)
        path = f"{path} {word}".strip()
        if not _leads_somewhere(path) or (command := command.get_command(context, word)) is None:
            raise ClosedCommandError(context, word, path)


def offers(path: str) -> bool:
    """Whether the help and suggestions may name this command. At a shell, they may name all."""
    return not gate_user.get() or _leads_somewhere(path)


def offers_option(path: str, option: str) -> bool:
    return not gate_user.get() or _passes(path, option)


def _leads_somewhere(path: str) -> bool:
    return any(f"{allowed} ".startswith(f"{path} ") for allowed in OPTIONS)


def _passes(path: str, option: str) -> bool:
    if option in (*_HELP, *OPTIONS.get(path, ["--version"])):
        return True
    # The client holds a manager to their teams.
    return option == "--owner" and path in OPTIONS and is_manager.get()()


def command_line(words: Sequence[str]) -> str:
    """A command as the caller would type it. Only they know their name for this host."""
    return " ".join(("ssh HOST" if gate_user.get() else "tenure", *words))


def word_remedy(words: Sequence[str]) -> str | None:
    """A command that the gate does not allow is an admin's, and stays as it is."""
    passes = words[0] in OPTIONS or " ".join(words[:2]) in OPTIONS
    return f"`{command_line(words)}`" if passes else None


def refusal(message: str, hint: str) -> RefusedError:
    return RefusedError("gate", message, hint)
