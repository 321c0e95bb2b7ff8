"""Reads the `people` file, as CSV or YAML. Only a file that cannot be read at all is an error."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from tenure.errors import InvalidError
from tenure.model.csvfile import Table, column_name, find_table
from tenure.model.people import Entry, People
from tenure.model.yamlfile import MAX_DEPTH, parse_yaml, yaml_events

MAX_BYTES = 16 * 1024 * 1024

# What directories call each column. Beside a login, `name` is the person's full name.
_SPELLINGS = {
    "name": ("username", "samaccountname", "login", "name", "user", "uid"),
    "email": ("email", "mail", "emailaddress"),
    "ssh_keys": ("sshkeys", "sshkey", "sshpublickey", "sshpublickeys"),
    "teams": ("teams", "team"),
}
_YAML_SUFFIXES = (".yml", ".yaml", ".json")
_NULLS = ("~", "null", "Null", "NULL")


@lru_cache(maxsize=1)  # The portal reads the same text for each request.
def read_people(text: str, source: str) -> People:
    suffix = Path(source).suffix.lower()
    if suffix not in _YAML_SUFFIXES and (table := find_table(text, source, _SPELLINGS["name"])):
        return People(source, _csv_entries(table, source))
    # The file that AWX writes has no suffix.
    if suffix in (*_YAML_SUFFIXES, ""):
        return People(source, _yaml_entries(text, source))
    raise InvalidError(
        "bad_value",
        f"{source} has no header row with a column called name.",
        f"Start it with: {','.join(_SPELLINGS)}",
    )


def _csv_entries(table: Table, source: str) -> Iterator[Entry]:
    places = _places(table.columns, f"{source}, line {table.header_line}")
    for line, cells, problem in table.rows:
        values = {field: cells[place] for field, place in places.items() if place < len(cells)}
        yield Entry(line, problem=problem, **values)


def _places(columns: list[str], where: str) -> dict[str, int]:
    """The position of each field's column. Other columns are ignored."""
    places = {}
    for field, spellings in _SPELLINGS.items():
        if column := next((spelling for spelling in spellings if spelling in columns), None):
            if columns.count(column) > 1:
                raise InvalidError(
                    "bad_value",
                    f"{where}: the column {field} appears twice.",
                    "Remove one of them.",
                )
            places[field] = columns.index(column)
    # A misspelt `teams` must not quietly take everyone out of their teams.
    absent = [field for field in _SPELLINGS if field not in places]
    for field in absent:
        for column in difflib.get_close_matches(column_name(field), columns, n=1, cutoff=0.8):
            message = f"{where}: {column} is not a known column."
            raise InvalidError("bad_value", message, f"Did you mean {field}?")
    return places


@dataclass(slots=True)
class _Node:
    line: int
    text: str = ""
    items: "list[_Node] | None" = None
    pairs: "list[tuple[_Node, _Node]] | None" = None


def _yaml_entries(text: str, source: str) -> Iterator[Entry]:
    """A mapping from names, as under `users`, or a list of mappings that each have a `name`."""
    root = _yaml_root(text, source)
    if root.pairs and len(root.pairs) == 1 and root.pairs[0][0].text in ("people", "users"):
        root = root.pairs[0][1]
    if root.items is None and root.pairs is None:
        message = f"{source} is neither a list of people nor a table with a column called name."
        raise InvalidError("bad_value", message, "Write an entry like `- {name: alice}`.")
    for key, node in root.pairs or ():
        if not key.text.startswith(("x-", ".")):
            yield _yaml_entry(key.line, node, key.text)
    for node in root.items or ():
        yield Entry(node.line, node.text) if node.text else _yaml_entry(node.line, node)


def _yaml_entry(line: int, node: _Node, name: str = "") -> Entry:
    if node.text or node.items:
        return Entry(line, name, problem="the entry is not a mapping of keys to values")
    values: dict[str, str] = {}
    problem = None
    for key, value in node.pairs or ():
        if key.text == "<<":
            problem = "<< is not supported here"
        elif (field := _field_of(key.text)) is None:
            continue
        elif field in values:
            problem = f"{field} appears twice"
        elif not value.items and not value.pairs:
            values[field] = value.text
        elif not value.items or any(part.items or part.pairs for part in value.items):
            problem = (
                f"{field} must be text or a list of text values; "
                "quote any value that contains a colon"
            )
        else:
            values[field] = ";".join(part.text for part in value.items)
    return Entry(line, problem=problem, **values | ({"name": name} if name else {}))


@lru_cache(maxsize=64)
def _field_of(key: str) -> str | None:
    return next((field for field, names in _SPELLINGS.items() if column_name(key) in names), None)


def _yaml_root(text: str, source: str) -> _Node:
    """`parse_yaml` would refuse the whole file for one repeated key, and takes too long."""
    events, anchors = yaml_events(text), dict[str, _Node]()

    def node(event: Any, depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.ScalarEvent):
            is_null = event.value in _NULLS and event.implicit[0]
            found = _Node(line, "" if is_null else event.value.strip())
        elif isinstance(event, yaml.AliasEvent) and event.anchor in anchors:
            return anchors[event.anchor]
        elif isinstance(event, yaml.AliasEvent) or depth > MAX_DEPTH:
            raise yaml.YAMLError
        else:
            children = []
            while not isinstance(child := next(events), yaml.CollectionEndEvent):
                children.append(node(child, depth + 1))
            if isinstance(event, yaml.SequenceStartEvent):
                found = _Node(line, items=children)
            else:
                found = _Node(line, pairs=list(zip(children[::2], children[1::2], strict=True)))
        if event.anchor:
            anchors[event.anchor] = found
        return found

    try:
        starts = (event for event in events if isinstance(event, yaml.DocumentStartEvent))
        roots = [node(next(events), 0) for _ in starts]
    except yaml.YAMLError:
        roots = []
    roots = [root for root in roots if root != _Node(root.line)]  # Without empty documents.
    if len(roots) == 1:
        return roots[0]
    parse_yaml(text, source)  # It names the line and the cause.
    raise InvalidError("bad_yaml", f"{source} lists nobody.", "Check that it was saved.")
