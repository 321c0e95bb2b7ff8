"""The lines of `authorized_keys` that lead each of the site's users to the gate."""

import shlex
import sys

from tenure.errors import InvalidError
from tenure.model.gate_keys import gate_keys
from tenure.model.sitefile import SiteFile


def authorized_keys(file: SiteFile) -> tuple[list[str], list[str]]:
    """The lines, and what is wrong with the rows of `people` that get none."""
    holders: dict[str, str] = {}
    for name, user in file.site.users.items():
        for key in user.ssh_keys:
            if holders.setdefault(key, name) != name:
                # sshd takes the first line that matches, so one would pass as the other.
                raise InvalidError(
                    "shared_key",
                    f"{holders[key]} and {name} have the same key in {file.path}.",
                    "Give each user a key of their own.",
                )
    found = gate_keys(file.site)
    problems = [*file.site.listed.problems(), *found.problems]
    if not found.holders and not file.site.people:
        raise InvalidError(
            "no_keys", f"No user in {file.path} has a key.", "Add ssh_keys under users."
        )
    return [_line(file, name, key) for key, name in found.holders.items()], problems


def _line(file: SiteFile, user: str, key: str) -> str:
    # -E and -P keep Python from loading code that the environment or the working folder names.
    words = [sys.executable, "-E", "-P", "-m", "tenure", "gate", user, "--config", str(file.path)]
    command = shlex.join([*words, "--listed"])
    if not command.isprintable() or "\\" in command:
        raise InvalidError(
            "bad_path",
            f"{command!r} cannot be written to authorized_keys.",
            "Use paths without backslashes or control characters.",
        )
    quoted = command.replace('"', '\\"')
    return f'restrict,pty,command="{quoted}" {key} {user}'
