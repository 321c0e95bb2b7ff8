"""Takes one SSH connection's command through the gate."""

import os
import pwd
import re
import shlex
import sys
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import typer

from tenure.cli import output
from tenure.cli.dispatch import Application, dispatch
from tenure.cli.gate import allowed
from tenure.cli.options import Common
from tenure.cli.session import open_session
from tenure.errors import EXIT_CODES, InvalidError, RefusedError, TenureError
from tenure.model.caller import Caller
from tenure.model.owners import not_listed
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
    if words in (["--help"], ["-h"], ["help"]):
        output.say(_help(user))
        return 0
    token = allowed.gate_user.set(caller.actor)
    try:
        _admit(application, words, caller, listed=listed)
        return dispatch(application, words)
    except TenureError as error:
        output.print_error(error, as_json="--json" in words)
        return EXIT_CODES[error.status]
    finally:
        allowed.gate_user.reset(token)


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


def _admit(application: Application, words: list[str], caller: Caller, *, listed: bool) -> None:
    site = cache(lambda: load_site().site)
    try:
        if listed and not site().lists(caller.user):
            raise not_listed(site(), caller.user)
        if not words:
            raise allowed.refusal("The gate opens no shell.", allowed.HELP_HINT)
        allowed.check(application, words, lambda: bool(site().teams_managed_by(caller.user)))
    except typer.TyperException as error:
        raise InvalidError("usage", error.format_message().strip(), allowed.HELP_HINT) from None
    except RefusedError as refusal:
        # The session records a refusal that passes through it. If it cannot, the refusal stands.
        with suppress(TenureError), open_session(Common(quiet=True), "gate"):
            raise refusal
        raise


def _help(user: str) -> str:
    listed = textwrap.fill(
        ", ".join(allowed.OPTIONS), 80, initial_indent="  ", subsequent_indent="  "
    )
    return (
        f"This is tenure's gate, and you are {user}. Send one of these commands:\n\n{listed}\n\n"
        "COMMAND --help lists a command's options. Those for admins are closed here.\n"
        "In place of a file, give - and send it as input. With ssh -t, tenure can ask first."
    )
