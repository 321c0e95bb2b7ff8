"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer


def option(*names: str, metavar: str | None = None, help: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False, **more)


def argument(metavar: str, help: str, **more: Any) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False, **more)


def _printable(text: str | None) -> str | None:
    """For text that goes to the database unchecked, whose driver takes only UTF-8."""
    if text and not text.isprintable():
        raise typer.BadParameter("it has a character that is not UTF-8 or cannot be printed")
    return text


Text = str | None
Texts = list[str] | None
Timeout = Annotated[
    int | None, option("--timeout", metavar="SECONDS", help="Time for a clean shutdown (60).")
]


@dataclass(frozen=True)
class Common:
    config: Annotated[Path | None, option("--config", metavar="FILE", help="The site file.")] = None
    acting_as: Annotated[
        Text, option("--as", metavar="USER", help="Admins: act with this user's rights only.")
    ] = None
    json: Annotated[bool, option("--json", help="Print one JSON object.")] = False
    quiet: Annotated[bool, option("--quiet", "-q", help="Print no progress or summary.")] = False
    verbose: Annotated[
        int, option("--verbose", "-v", count=True, help="Say more. -vvvv logs API calls.")
    ] = 0


@dataclass(frozen=True)
class Change:
    dry_run: Annotated[bool, option("--dry-run", help="Apply the policy, change nothing.")] = False
    yes: Annotated[bool, option("--yes", "-y", help="Do not ask first.")] = False


@dataclass(frozen=True)
class Filters:
    everyone: Annotated[bool, option("--all", help="Admins: among everyone's VMs.")] = False
    owner: Annotated[Text, option("--owner", metavar="USER", help="Owned by this user.")] = None
    team: Annotated[Text, option("--team", metavar="TEAM", help="Of this team.")] = None
    tag: Annotated[Text, option("--tag", metavar="TAG", help="With this tag.")] = None
    batch: Annotated[
        Text, option("--batch", metavar="NAME", help="Of this batch.", callback=_printable)
    ] = None
    state: Annotated[
        Text, option("--state", metavar="STATE", help="In this state, or running or stopped.")
    ] = None
    expiring: Annotated[bool, option("--expiring", help="Expired, or soon to.")] = False
    node: Annotated[Text, option("--node", metavar="NAME", help="On this node.")] = None
    made_from: Annotated[Text, option("--image", metavar="NAME", help="Of this image.")] = None

    def as_fields(self) -> dict[str, Any]:
        """Those of a `Filter`."""
        return {"image" if key == "made_from" else key: value for key, value in vars(self).items()}

    @property
    def any_given(self) -> bool:
        return any(value not in (None, False) for value in vars(self).values())
