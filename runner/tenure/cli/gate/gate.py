"""Takes one SSH connection's command through the gate."""

import os
import pwd
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import typer

from tenure.cli import output, suggestions
from tenure.cli.dispatch import Application, dispatch
from tenure.cli.gate import allowed
from tenure.cli.help import as_help_option
from tenure.cli.options import Common
from tenure.cli.session import open_session
from tenure.errors import EXIT_CODES, InvalidError, RefusedError, TenureError
from tenure.model.caller import Caller
from tenure.model.owners import not_listed
from tenure.model.site import Site
from tenure.model.sitefile import find_site_file, load_site

_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_MOST_CHARACTERS = 65_536
_MOST_WORDS = 2000


def pass_through(application: Application, user: str, config: Path | None, *, listed: bool) -> int:
    """Run SSH_ORIGINAL_COMMAND for `user`, if the gate allows it, and return its exit code.

    Without `listed`, as in the lines of earlier releases, only `people` can shut the user out.
    """
    caller, sent = Caller(user, "gate"), os.environ.get("SSH_ORIGINAL_COMMAND", "")
    # sshd sets this one after all that the client sent.
    if "SSH_CONNECTION" in os.environ:
        environment = _own_environment(os.environ)
        os.environ.clear()
        os.environ.update(environment)
    os.environ["TENURE_CONFIG"] = str(find_site_file(config, os.environ).absolute())
    try:
        words = _words(sent)
    except InvalidError as error:
        output.print_error(error, as_json="--json" in sent.split())
        return EXIT_CODES[error.status]
    as_json, words = "--json" in words, as_help_option(words)
    site = cache(lambda: load_site().site)
    user_token = allowed.gate_user.set(caller.actor)
    manager_token = allowed.is_manager.set(lambda: bool(site().teams_managed_by(caller.user)))
    try:
        if words not in (["--help"], ["-h"]):
            _admit(application, words, caller, site, listed=listed)
        return dispatch(application, words)
    except TenureError as error:
        output.print_error(error, as_json=as_json)
        return EXIT_CODES[error.status]
    finally:
        allowed.is_manager.reset(manager_token)
        allowed.gate_user.reset(user_token)


def _own_environment(sent: Mapping[str, str]) -> dict[str, str]:
    """Made anew, since sshd's AcceptEnv may have let the client set any part of the old one."""
    account = pwd.getpwuid(os.getuid())
    environment = {
        "HOME": account.pw_dir,
        "USER": account.pw_name,
        "PATH": f"{Path(sys.executable).parent}:{_SYSTEM_PATH}",
        "LANG": "C.UTF-8",
    }
    if (runtime := Path(f"/run/user/{account.pw_uid}")).is_dir():
        environment["XDG_RUNTIME_DIR"] = str(runtime)
    if re.fullmatch(r"[\w.+-]{1,40}", sent.get("TERM", "")):
        environment["TERM"] = sent["TERM"]
    if sent.get("NO_COLOR"):
        environment["NO_COLOR"] = "1"
    return environment


def _words(sent: str) -> list[str]:
    if len(sent) > _MOST_CHARACTERS:
        raise _too_long(f"{_MOST_CHARACTERS:,} characters")
    try:
        words = shlex.split(sent)
    except ValueError as error:
        raise InvalidError(
            "usage",
            f"The command cannot be split into words: {str(error).lower()}.",
            "Quote it twice, once for your shell and once for the gate.",
        ) from None
    if len(words) > _MOST_WORDS:
        raise _too_long(f"{_MOST_WORDS:,} words")
    return words[1:] if words[:1] == ["tenure"] else words


def _too_long(limit: str) -> InvalidError:
    return InvalidError(
        "too_large",
        f"The command exceeds the gate's limit of {limit}.",
        "Choose VMs with a filter such as --tag, or send a batch file as input.",
    )


def _admit(
    application: Application,
    words: list[str],
    caller: Caller,
    site: Callable[[], Site],
    *,
    listed: bool,
) -> None:
    try:
        if listed and not site().lists(caller.user):
            raise not_listed(site(), caller.user)
        if not words:
            raise allowed.refusal(
                "The gate does not open a shell: send a command.", allowed.HELP_HINT
            )
        allowed.check(application, words)
    except typer.TyperException as error:
        raise suggestions.usage_error(error, words) from None
    except RefusedError as refusal:
        if isinstance(refusal, allowed.ClosedCommandError):
            refusal.hint = _hint_for(refusal)
        # The session records a refusal that passes through it. If it cannot, the refusal stands.
        with suppress(TenureError), open_session(Common(quiet=True), "gate"):
            raise refusal
        raise


def _hint_for(closed: allowed.ClosedCommandError) -> str:
    if closed.word not in closed.context.command.commands:
        return suggestions.for_command(closed.context, closed.word)
    # It is no typo, so a command that only looks like it would be no help.
    if closed.word == "ssh":
        return "Log in to the VM from your own machine. `tenure ssh-config` prints the settings."
    return allowed.HELP_HINT
