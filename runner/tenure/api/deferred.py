"""Modules of this package that many commands do without. Each is imported at its first call."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = [
    "admin",
    "audit",
    "catalog",
    "changes",
    "console",
    "figures",
    "hosts",
    "idle",
    "job_progress",
    "monitoring",
    "overview",
    "playbooks",
    "showback",
    "sign_in",
    "ssh",
    "usage",
    "work",
]


class _Module:
    """Stands for a module of which only functions are used."""

    def __init__(self, name: str) -> None:
        self._name = f"tenure.api.{name}"

    def __getattr__(self, function: str) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            return getattr(import_module(self._name), function)(*args, **kwargs)

        return call


if TYPE_CHECKING:
    # The same list, for mypy and import-linter.
    from tenure.api import (
        admin,
        audit,
        catalog,
        changes,
        console,
        figures,
        hosts,
        idle,
        job_progress,
        monitoring,
        overview,
        playbooks,
        showback,
        sign_in,
        ssh,
        usage,
        work,
    )
else:
    globals().update({name: _Module(name) for name in __all__})
