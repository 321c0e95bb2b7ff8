"""Who is asking."""

import os
import pwd
from dataclasses import dataclass
from typing import Literal

from tenure.errors import InvalidError
from tenure.model.names import check_user_name

Source = Literal["shell", "gate", "awx", "scheduler", "portal", "container"]


@dataclass(frozen=True)
class Caller:
    actor: str
    source: Source = "shell"
    acting_as: str | None = None
    awx_job: str | None = None
    admin_sign_in: bool = False
    """In the portal: whether the way of signing in lets an admin use that right."""

    def __post_init__(self) -> None:
        for name in (self.actor, self.acting_as):
            try:
                if name is not None and check_user_name(name) != name:
                    raise ValueError(f"{name!r} has spaces around it")
            except ValueError as error:
                raise InvalidError("bad_user", f"{error}.") from None

    @property
    def holds_token(self) -> bool:
        """Whether they run tenure themselves, and so can read the site's files and secrets."""
        return self.source in ("shell", "container")

    @property
    def user(self) -> str:
        """Whose rights apply."""
        return self.acting_as or self.actor


def process_account() -> str:
    """The account of this process. Unlike $USER, its owner cannot choose it."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        raise InvalidError(
            "no_account",
            f"uid {os.getuid()} has no account name.",
            "Run tenure as a user that has an entry in /etc/passwd.",
        ) from None
