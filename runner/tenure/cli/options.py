"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

# The sections of a command's help, after the usual options.
FILTERS = "Filters, to choose VMs"
RARE = "Less common options"


def option(*names: str, metavar: str | None = None, help: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False, **more)


def rare_option(*names: str, **more: Any) -> Any:
    return option(*names, rich_help_panel=RARE, **more)


def filter_option(*names: str, **more: Any) -> Any:
    return option(*names, rich_help_panel=FILTERS, **more)


def argument(metavar: str, help: str, **more: Any) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False, **more)


Text = str | None
Texts = list[str] | None
Timeout = Annotated[
    int | None,
    rare_option(
        "--timeout", metavar="SECONDS", help="How long to wait for a clean shutdown. Default: 60."
    ),
]


@dataclass(frozen=True)
class Common:
    config: Annotated[
        Path | None, rare_option("--config", metavar="FILE", help="Use this site file.")
    ] = None
    acting_as: Annotated[
        Text,
        rare_option("--as", metavar="USER", help="Admins: act as this user, with their rights."),
    ] = None
    json: Annotated[bool, option("--json", help="Print the result as JSON.")] = False
    quiet: Annotated[bool, rare_option("--quiet", "-q", help="Print no progress or summary.")] = (
        False
    )
    verbose: Annotated[
        int,
        rare_option(
            "--verbose", "-v", count=True, help="Show every detail. -vvvv also logs API calls."
        ),
    ] = 0

    @property
    def folds(self) -> bool:
        """Whether many similar VMs and warnings are printed as a few lines."""
        return not self.verbose


@dataclass(frozen=True)
class Change:
    dry_run: Annotated[
        bool, option("--dry-run", help="Show what would happen, but change nothing.")
    ] = False
    yes: Annotated[bool, option("--yes", "-y", help="Do not ask for confirmation.")] = False


@dataclass(frozen=True)
class Filters:
    everyone: Annotated[bool, filter_option("--all", help="Admins: include everyone's VMs.")] = (
        False
    )
    owner: Annotated[Text, filter_option("--owner", metavar="USER", help="VMs of this user.")] = (
        None
    )
    team: Annotated[Text, filter_option("--team", metavar="TEAM", help="VMs of this team.")] = None
    tag: Annotated[Text, filter_option("--tag", metavar="TAG", help="VMs with this tag.")] = None
    batch: Annotated[
        Text,
        filter_option("--batch", metavar="NAME", help="VMs of this batch."),
    ] = None
    state: Annotated[
        Text,
        filter_option(
            "--state", metavar="STATE", help="Such as running, stopped, expired or trashed."
        ),
    ] = None
    expiring: Annotated[
        bool, filter_option("--expiring", help="VMs that have expired, or expire soon.")
    ] = False
    node: Annotated[Text, filter_option("--node", metavar="NAME", help="VMs on this node.")] = None
    made_from: Annotated[
        Text, filter_option("--image", metavar="NAME", help="VMs made from this image.")
    ] = None

    def as_fields(self) -> dict[str, Any]:
        """Those of a `Filter`."""
        return {"image" if key == "made_from" else key: value for key, value in vars(self).items()}

    @property
    def any_given(self) -> bool:
        return any(value not in (None, False) for value in vars(self).values())
