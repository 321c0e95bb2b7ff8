"""The people whom a site lists in a file of their own.

Every command reads that file, so a row is checked only when somebody asks for its person.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tenure.model.names import check_email, check_key, check_user_name
from tenure.model.request import NO_TEAM
from tenure.model.sshkeys import parse_keys


class Entry(NamedTuple):
    """One row as it was written. Several keys or teams are separated by `;`."""

    line: int
    name: str = ""
    email: str = ""
    ssh_keys: str = ""
    teams: str = ""
    problem: str | None = None


@dataclass(frozen=True)
class Person:
    name: str
    email: str | None
    ssh_keys: tuple[str, ...]
    teams: tuple[str, ...]


class People:
    """A person whose row is bad counts as absent, but not as someone who has left."""

    def __init__(self, source: str = "", entries: Iterable[Entry] = ()) -> None:
        self.source = source
        self._entries: dict[str, Entry] = {}
        self._unusable: list[Entry] = []
        self._checked: dict[str, Person | str] = {}
        lines: dict[str, int] = {}
        for entry in entries:
            if not entry.name:
                self._unusable.append(entry._replace(problem=entry.problem or "name is empty"))
            elif earlier := lines.get(entry.name.lower()):
                problem = f"{entry.name[:80]!r} is already on line {earlier}"
                self._unusable.append(entry._replace(problem=problem))
            else:
                self._entries[entry.name], lines[entry.name.lower()] = entry, entry.line

    @property
    def names(self) -> Iterable[str]:
        """Those of bad rows too."""
        return self._entries.keys()

    def has_row(self, name: str) -> bool:
        return name in self._entries

    def get(self, name: str) -> Person | None:
        found = self._check(name)
        return found if isinstance(found, Person) else None

    def problem_of(self, name: str) -> str | None:
        found = self._check(name)
        return self.about(name, found) if isinstance(found, str) else None

    def about(self, name: str, problem: str) -> str:
        """A sentence that names the line of this person's row."""
        return self._at(self._entries[name].line, problem)

    def problems(self) -> list[str]:
        """A sentence for each bad row. This checks the whole file."""
        found = [(entry.line, str(entry.problem)) for entry in self._unusable]
        for name, entry in self._entries.items():
            if isinstance(problem := self._check(name), str):
                found.append((entry.line, problem))
        return [self._at(line, problem) for line, problem in sorted(found)]

    @property
    def teams(self) -> Iterable[str]:
        return self._names_by_team.keys()

    def members(self, team: str) -> list[str]:
        return [name for name in self._names_by_team.get(team, ()) if self.get(name)]

    def with_email(self, email: str) -> list[str]:
        rows = (entry for entry in self._entries.values() if entry.email.lower() == email.lower())
        return [entry.name for entry in rows if self.get(entry.name)]

    @cached_property
    def _names_by_team(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for entry in self._entries.values():
            for team in _teams(entry):
                names[team].append(entry.name)
        return {team: members for team, members in names.items() if _is_team_name(team)}

    def _check(self, name: str) -> Person | str | None:
        """The person, or what is wrong with their row."""
        if name not in self._checked and (entry := self._entries.get(name)):
            try:
                self._checked[name] = entry.problem or _person(entry)
            except ValueError as error:
                self._checked[name] = str(error)
        return self._checked.get(name)

    def _at(self, line: int, problem: str) -> str:
        return f"{self.source}, line {line}: {problem}."


NOBODY = People()


def _person(entry: Entry) -> Person:
    if check_user_name(entry.name).startswith("_"):
        # The audit keeps such names for callers who are not people.
        raise ValueError("a name cannot start with _")
    teams = tuple(map(check_key, _teams(entry)))
    if NO_TEAM in teams:
        raise ValueError(f"{NO_TEAM!r} cannot be a team's name; leave teams empty")
    try:
        keys = parse_keys(_split(entry.ssh_keys, r"[;\n]"))
    except ValueError as error:
        raise ValueError(f"in ssh_keys, {error}") from None
    return Person(entry.name, check_email(entry.email) if entry.email else None, keys, teams)


def _teams(entry: Entry) -> Sequence[str]:
    return _split(entry.teams, r"[;,\n]")


def _is_team_name(team: str) -> bool:
    try:
        return check_key(team) != NO_TEAM
    except ValueError:
        return False


def _split(cell: str, separators: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, re.split(separators, cell)))))
