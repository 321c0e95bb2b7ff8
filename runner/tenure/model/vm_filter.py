"""Chooses VMs in place of names. It travels with a request, and is tested again at admission."""

from collections.abc import Collection
from dataclasses import dataclass

from tenure.errors import InvalidError
from tenure.model.validation import suggest

_POWERS = ("running", "paused", "stopped")
_STATES = ("creating", "active", "expired", "deleting", "trashed", "lost", "stuck", *_POWERS)


@dataclass(frozen=True)
class Filter:
    everyone: bool = False
    owner: str | None = None
    team: str | None = None
    tag: str | None = None
    batch: str | None = None
    state: str | None = None
    expiring: bool = False
    node: str | None = None
    image: str | None = None

    def __post_init__(self) -> None:
        for key, value in vars(self).items():
            # An unset shell variable must not turn a filter into none.
            if isinstance(value, str) and not value.strip():
                raise InvalidError("bad_value", f"--{key} is empty.", "Give it a value.")
        if self.state not in (None, *_STATES):
            hint = suggest(str(self.state), _STATES)
            raise InvalidError("bad_value", f"{self.state} is not a state.", hint)

    def __str__(self) -> str:
        """As it is typed."""
        flags = {"all" if key == "everyone" else key: value for key, value in vars(self).items()}
        return " ".join(f"--{k}" if v is True else f"--{k} {v}" for k, v in flags.items() if v)

    @property
    def by_power(self) -> bool:
        return self.state in _POWERS

    @property
    def asks_the_guest(self) -> bool:
        return bool(self.tag or self.node or self.by_power)

    def takes_power(self, power: str) -> bool:
        """A paused VM is still in memory, so `running` takes it too."""
        return not self.by_power or self.state == power or (self.state, power) == _POWERS[:2]

    def takes_tags(self, tags: Collection[str]) -> bool:
        return self.tag is None or self.tag.lower() in map(str.lower, tags)
