"""What Ansible hands to an action. It is apart from the actions, which are slow to import."""

from typing import Any, NamedTuple


class Call(NamedTuple):
    action: str
    arguments: dict[str, Any]
    play_vars: dict[str, Any]
    extra_vars: dict[str, Any]
    check_mode: bool
    diff_mode: bool
    verbosity: int
