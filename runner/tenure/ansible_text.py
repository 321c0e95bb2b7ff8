"""Text on its way to Ansible, which would evaluate it as a template, and on its way back."""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal

# A message may be folded. What follows it is its source, another message, or a task's result.
_MESSAGE = re.compile(
    r"^\[(ERROR|WARNING)\]: (.*?)(?=^(?:\s*$|\[|Origin: |fatal: |failed: )|\Z)",
    re.MULTILINE | re.DOTALL,
)


def messages(output: str, level: Literal["ERROR", "WARNING"]) -> list[str]:
    """The errors or the warnings in Ansible's output, each as one line."""
    return [" ".join(text.split()) for kind, text in _MESSAGE.findall(output) if kind == level]


def inert_json(data: Mapping[str, Any]) -> str:
    """For a file of variables or an inventory: Ansible reads this mark in any JSON file."""
    return json.dumps(_unsafe(data))


def _unsafe(value: Any) -> Any:
    if isinstance(value, Mapping):
        # Ansible's decoder takes a mapping with such a key for one of its own types.
        return {k: _unsafe(v) for k, v in value.items() if not str(k).startswith("__ansible_")}
    if isinstance(value, list | tuple):
        return [_unsafe(item) for item in value]
    return {"__ansible_unsafe": value} if isinstance(value, str) else value
