"""A guest's description: the owner's text, the metadata block, and tenure's marker."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")

MAX_DESCRIPTION = 8192
_MAX_META_DEPTH = 30

_MARKER = re.compile(r"\n*<!-- tenure:[0-9a-f]+:\d+ -->")
_BLOCK = re.compile(
    r"^ {0,3}(?P<fence>`{3,}|~{3,})[ \t]*ansible[ \t]*\r?\n(?P<body>.*?)^ {0,3}(?P=fence)[ \t\r]*$",
    re.MULTILINE | re.DOTALL | re.IGNORECASE,
)
_RESERVED = re.compile(r"<!--\s*tenure|(?:```|~~~)\s*ansible", re.IGNORECASE)


def marker_line(marker: str, vmid: int) -> str:
    """A comment, so Proxmox's page hides it. With the VMID in it, a clone's copy cannot match."""
    return f"<!-- tenure:{marker}:{vmid} -->"


def imitates_tenure(text: str) -> bool:
    """Whether `text` could pass for the marker or the metadata block."""
    return _RESERVED.search(text) is not None


def check_meta(value: T, depth: int = 0) -> T:
    """Refuse what would break the JSON of a whole inventory, or be read back as a type tag."""
    if depth > _MAX_META_DEPTH:
        raise ValueError(f"its ansible block is nested more than {_MAX_META_DEPTH} deep")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("its ansible block has a number that JSON cannot hold")
    if isinstance(value, str) and value.encode(errors="replace").decode() != value:
        raise ValueError("its ansible block has text that is not Unicode")
    items: list[Any] = value if isinstance(value, list) else []
    if isinstance(value, dict):
        if any(key.startswith("__ansible_") for key in value):
            raise ValueError("its ansible block has a key that starts with __ansible_")
        items = [*value, *value.values()]
    for item in items:
        check_meta(item, depth + 1)
    return value


@dataclass(frozen=True)
class Notes:
    description: str

    @property
    def text(self) -> str:
        """What the owner wrote."""
        return _BLOCK.sub("", _MARKER.sub("", self.description)).strip()

    @property
    def marker(self) -> str | None:
        """The ID of the VM that the marker names."""
        found = _MARKER.search(self.description)
        return found[0].split(":")[1] if found else None

    def meta(self) -> dict[str, Any]:
        """The metadata block. Raises ValueError, saying why, if there is an unusable one."""
        blocks = [match["body"] for match in _BLOCK.finditer(self.description)]
        if not blocks:
            return {}
        if len(blocks) > 1:
            raise ValueError("its notes have more than one ansible block")
        try:
            meta = json.loads(blocks[0])
        except (ValueError, RecursionError) as error:
            raise ValueError(f"the ansible block in its notes is not JSON: {error}") from None
        if not isinstance(meta, dict):
            raise ValueError("the ansible block in its notes is not a JSON object")
        return meta

    def usable_meta(self) -> dict[str, Any]:
        try:
            return self.meta()
        except ValueError:
            return {}

    def with_request(self, text: str | None, meta: Mapping[str, Any] | None) -> "Notes":
        return (self if text is None else self._with_text(text))._with_meta(meta or {})

    def _with_text(self, text: str) -> "Notes":
        if text == self.text:
            return self
        blocks = [match[0] for match in _BLOCK.finditer(self.description)]
        return _joined(text, *blocks, *_MARKER.findall(self.description))

    def _with_meta(self, changes: Mapping[str, Any]) -> "Notes":
        """Merge `changes` into the block. An empty value removes its key."""
        before = self.usable_meta()
        meta = {key: value for key, value in {**before, **changes}.items() if value != ""}
        if meta == before:
            return self
        # Escaped, so that no value can close the fence or pass for the marker.
        body = json.dumps(meta, indent=2, sort_keys=True)
        for character in "`~<":
            body = body.replace(character, f"\\u{ord(character):04x}")
        block = f"```ansible\n{body}\n```" if meta else ""
        if len(found := list(_BLOCK.finditer(self.description))) == 1 and block:
            start, end = found[0].span()
            return Notes(self.description[:start] + block + self.description[end:])
        return _joined(self.text, block, *_MARKER.findall(self.description))


def _joined(*parts: str) -> Notes:
    return Notes("\n\n".join(part.strip() for part in parts if part.strip()))
