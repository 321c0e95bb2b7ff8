"""Hands text to Ansible as text, which it would otherwise evaluate as a template."""

import json
from collections.abc import Mapping
from typing import Any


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
