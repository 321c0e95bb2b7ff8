"""A strict YAML reader: every scalar stays text, and every key remembers its line.

YAML's own typing would read `no` as false and `007` as 7. Here the models decide what a value is.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from tenure.errors import InvalidError
from tenure.model.bounds import MAX_DOCUMENT, MAX_ECHO, Size
from tenure.text import shortened

MAX_DEPTH = 30

Location = tuple[str | int, ...]

# libyaml is faster, and takes the tabs that YAML allows at the end of a line.
_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_STRAY_SPACE = re.compile("(?:^ *|:)\u00a0")
_KEY_WITH_STRAY_SPACE = re.compile("[\\w.-]+:\u00a0")
_NULLS = ("", "~", "null", "Null", "NULL")
_TAGS = (None, "!", "!unsafe", *(f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "bool")))


@dataclass(slots=True)
class _Node:
    line: int
    value: "str | list[_Node] | dict[str, _Node] | None"
    # What the node would cost with its aliases expanded.
    size: Size
    depth: int = 0

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value


@dataclass(frozen=True)
class Document:
    source: str
    data: dict[str, Any]
    _root: _Node = field(repr=False)

    @property
    def content(self) -> dict[str, Any]:
        """`data` without the keys that only hold anchors, which start with x- or a dot."""
        return {key: value for key, value in self.data.items() if not key.startswith(("x-", "."))}

    def where(self, location: Location) -> str:
        """Name the line of the deepest part of `location` that the file has."""
        node = self._root
        for part in location:
            if isinstance(node.value, dict):
                node = node.value.get(str(part), node)
            elif isinstance(node.value, list) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
        return f"{self.source}, line {node.line}"


def parse_yaml(text: str, source: str, if_empty: str = "Check that it was saved.") -> Document:
    root = _Reader(text, source, if_empty).read()
    return Document(source, root.plain(), root)


def yaml_events(text: str) -> Iterator[Any]:
    yield from iter(_PARSER(text).get_event, None)


class _Reader:
    def __init__(self, text: str, source: str, if_empty: str) -> None:
        self._if_empty = if_empty
        self._text = text
        self._source = source
        self._size = Size()
        self._anchors: dict[str, _Node] = {}
        self._events = yaml_events(text)

    def read(self) -> _Node:
        if control := yaml.reader.Reader.NON_PRINTABLE.search(self._text):
            line = self._text.count("\n", 0, control.start()) + 1
            raise self._error(line, "there is a control character", "Remove it.")
        try:
            roots = [
                self._node(next(self._events), 0)
                for event in self._events
                if isinstance(event, yaml.DocumentStartEvent)
            ]
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        if not (roots := [root for root in roots if root.value is not None]):
            raise self._error(1, "the file is empty", self._if_empty)
        root, *others = roots
        if others:
            raise self._error(
                others[0].line,
                "a second YAML document starts here",
                "Put each document in its own file.",
            )
        if not isinstance(root.value, dict):
            raise self._error(root.line, "the file is not a mapping", "Write `key: value` lines.")
        return root

    def _node(self, event: Any, depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if (anchored := self._anchors.get(str(event.anchor))) is None:
                raise self._error(
                    line,
                    f"*{event.anchor} has no anchor above it",
                    "Define the anchor before you use it.",
                )
            self._count(anchored.size, depth + anchored.depth, line)
            return replace(anchored, line=line)
        if event.tag not in _TAGS:
            raise self._error(line, "YAML tags are not supported", "Quote text that starts with !.")
        if isinstance(event, yaml.ScalarEvent):
            is_null = event.implicit[0] and event.value in _NULLS
            node = _Node(line, None if is_null else event.value, Size.of_text(event.value))
            self._count(node.size, depth, line)
        else:
            self._count(Size(values=1), depth + 1, line)
            node = self._collection(event, line, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, start: Any, line: int, depth: int) -> _Node:
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(self._node(event, depth + 1))
        return _Node(
            line,
            children if isinstance(start, yaml.SequenceStartEvent) else self._mapping(children),
            size=sum((child.size for child in children), Size(values=1)),
            depth=1 + max((child.depth for child in children), default=0),
        )

    def _mapping(self, children: list[_Node]) -> dict[str, _Node]:
        own: dict[str, _Node] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                raise self._error(key.line, "a key is not text", "Quote a value that has { in it.")
            if _STRAY_SPACE.search(key.value):
                raise self._stray_space(key.line)
            # The only key below another one, which YAML then reads as that one's text.
            if (
                value.line > key.line
                and isinstance(value.value, str)
                and _KEY_WITH_STRAY_SPACE.match(value.value)
            ):
                raise self._stray_space(value.line)
            if key.value in own:
                problem = f"{key.value!r} is already on line {own[key.value].line}"
                raise self._error(key.line, problem, "Keep one of the two.")
            own[key.value] = replace(value, line=key.line)
        if (merge := own.pop("<<", None)) is None:
            return own
        inherited: dict[str, _Node] = {}
        for base in reversed(merge.value) if isinstance(merge.value, list) else [merge]:
            if not isinstance(base.value, dict):
                raise self._error(
                    merge.line, "<< can only merge mappings", "Give it the alias of a mapping."
                )
            inherited |= base.value
        return inherited | own

    def _count(self, size: Size, depth: int, line: int) -> None:
        """Keep a running total, so that reading stops at the first value too many."""
        if depth > MAX_DEPTH:
            raise self._error(
                line, f"nesting exceeds the limit of {MAX_DEPTH}", "Use fewer levels."
            )
        self._size += size
        if limit := self._size.exceeds(MAX_DOCUMENT):
            problem = f"with its aliases expanded, the file exceeds the limit of {limit}"
            raise self._error(line, problem, "Split it up, or use fewer aliases.")

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> InvalidError:
        # PyYAML's own message quotes the line, which may hold a password.
        mark, problem = error.problem_mark, str(error.problem)
        line, column = (mark.line + 1, mark.column) if mark else (1, 0)
        lines = self._text.split("\n")[:line]
        if lines[-1][column:].startswith("\t"):
            return self._error(
                line, "there is a tab, and YAML needs spaces", "Replace it with spaces."
            )
        if lines[-1][column:].startswith("@"):
            return self._error(line, "a value starts with @", 'Quote it, as in "@web".')
        for number, text in enumerate(lines, start=1):
            if text.startswith("```"):
                return self._error(number, "there is a Markdown code fence (```)", "Remove it.")
            if _STRAY_SPACE.search(text):
                return self._stray_space(number)
        if error.context_mark and error.context_mark.line + 1 != line:
            problem += f" ({error.context} from line {error.context_mark.line + 1})"
        return self._error(line, problem, "Check the indentation, quotes and brackets.")

    def _stray_space(self, line: int) -> InvalidError:
        return self._error(
            line,
            "there is a no-break space instead of a normal space",
            "Delete it, and type a space.",
        )

    def _error(self, line: int, problem: str, hint: str) -> InvalidError:
        message = f"{self._source}, line {line}: {shortened(problem, MAX_ECHO)}."
        return InvalidError("bad_yaml", message, hint)
