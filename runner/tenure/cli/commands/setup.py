"""The commands of the first day."""

import os
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tenure.cli import lazy, output
from tenure.cli.declare import command
from tenure.cli.options import Change, Common, Text, option
from tenure.clock import Clock
from tenure.errors import EXIT_CODES, FailedError, InvalidError, TenureError

if TYPE_CHECKING:
    from tenure.setup.findings import Finding

app = typer.Typer()

_USUAL_PLACE = "~/.config/tenure/tenure.yml"


@dataclass(frozen=True)
class NetworkOptions:
    bridge: Annotated[Text, option(metavar="NAME", help="Default: the template's.")] = None
    vlan: Annotated[Text, option(metavar="TAG", help="The VLAN on that bridge.")] = None
    subnet: Annotated[Text, option(metavar="CIDR", help="Default: use DHCP.")] = None
    gateway: Annotated[Text, option(metavar="ADDRESS", help="The subnet's gateway.")] = None
    range: Annotated[Text, option(metavar="FIRST-LAST", help="Addresses to hand out.")] = None


@command(
    app,
    "init",
    "init",
    "init --url pve1.example.org --ca-file ca.pem --token-secret-file -",
)
def init(
    *,
    url: Annotated[Text, option("--url", metavar="URL", help="A node of the cluster.")] = None,
    fingerprint: Annotated[Text, option(metavar="SHA256", help="Of its certificate.")] = None,
    ca_file: Annotated[Path | None, option(metavar="FILE", help="Or the cluster's CA.")] = None,
    proxy: Annotated[Text, option(metavar="URL", help="An HTTP proxy that leads to it.")] = None,
    token_id: Annotated[
        str, option(metavar="ID", help="Default: tenure@pve!runner.")
    ] = "tenure@pve!runner",
    token_secret_file: Annotated[
        Text, option(metavar="FILE", help="The token's secret; - reads standard input.")
    ] = None,
    pool: Annotated[str, option(metavar="NAME", help="For new VMs. Default: tenure.")] = "tenure",
    template: Annotated[
        list[int] | None, option(metavar="VMID", help="Default: all that have cloud-init.")
    ] = None,
    storage: Annotated[Text, option(metavar="NAME", help="Default: the template's.")] = None,
    network: NetworkOptions,
    exclusive: Annotated[
        bool | None,
        option("--exclusive/--no-exclusive", help="Nothing else gets addresses in the range."),
    ] = None,
    trash: Annotated[
        Text, option(metavar="TIME", help="Keep deleted VMs that long, such as 24h; or none.")
    ] = None,
    transfers: Annotated[
        Literal["accept", "none"] | None, option(help="With accept, a VM's receiver must agree.")
    ] = None,
    engine: Annotated[
        Literal["podman", "docker", "none"] | None, option(help="Default: whichever works.")
    ] = None,
    common: Common,
) -> int:
    """Write a site file, and print the lines that give its token the least it needs.

    On a terminal it asks for what the options leave open. It changes nothing on the cluster and
    overwrites nothing here. The file is ~/.config/tenure/tenure.yml, unless --config names another.
    """
    admin, path = lazy.session.first_admin(common).user, _new_site_file(common)
    given = lazy.init.Given(
        token_id=token_id,
        pool=pool,
        url=url,
        fingerprint=fingerprint,
        ca_file=ca_file,
        proxy=proxy,
        secret=token_secret_file and _read_secret(token_secret_file),
        templates=template or (),
        storage=storage,
        network=asdict(network),
        engine=engine,
        exclusive=exclusive,
        trash=trash,
        transfers=transfers,
    )
    terminal = lazy.terminal.Terminal(common)
    try:
        lazy.init.set_up(path, admin, given, terminal)
    except TenureError as error:
        if not common.json:
            raise
        output.print_json(status=error.status, error=error.as_json(), commands=terminal.commands)
        output.print_error(error, as_json=False)
        return EXIT_CODES[error.status]
    if common.json:
        output.print_json(changed=True, config=str(path), commands=terminal.commands)
    return 0


@command(app, "doctor", "doctor", "doctor --exercise > report.txt")
def doctor(
    common: Common,
    exercise: Annotated[
        bool, option("--exercise", help="Also take a throwaway VM through its whole life.")
    ] = False,
    image: Annotated[Text, option(metavar="NAME", help="That VM's image.")] = None,
) -> int:
    """Check the site, the cluster and this machine, and say how to fix what is wrong.

    The output holds no secret, so it can go into a bug report.
    """
    if image and not exercise:
        raise InvalidError("usage", "--image is for the exercise.", "Add --exercise.")
    findings: list[Finding] = []

    def take(more: Iterator["Finding"]) -> list["Finding"]:
        for finding in more:
            findings.append(finding)
            if not common.json and not (common.quiet and finding.status == "ok"):
                lazy.terminal.print_finding(finding)
        return [finding for finding in findings if finding.status == "failed"]

    with lazy.session.progress_display(common):
        failed = take(
            lazy.doctor.examine(common.config, lazy.session.current_caller(common), Clock())
        )
    skipped = ", so no VM was made" if exercise and failed else ""
    if exercise and not failed:
        failed = take(_exercise(common, image))
    warned = sum(finding.status == "warning" for finding in findings)
    summary = f"{len(failed) or 'No'} check{'s' * (len(failed) > 1)} failed{skipped}."
    error = FailedError("checks_failed", summary, "Fix the first, then run `tenure doctor` again.")
    if common.json:
        verdict = {"status": error.status, "error": error.as_json()} if failed else {}
        made = any((finding.check, finding.status) == ("create", "ok") for finding in findings)
        output.print_json(**verdict, changed=made, checks=[asdict(finding) for finding in findings])
    elif failed:
        output.say(f"\n{error}")
    elif not common.quiet:
        output.say(f"\n{summary}" + f" {warned} warning{'s' * (warned > 1)}." * bool(warned))
    return EXIT_CODES["failed" if failed else "ok"]


def _exercise(common: Common, image: str | None) -> Iterator["Finding"]:
    with lazy.session.open_session(common, "create", Change()) as session:
        for finding in lazy.exercise.Exercise(session.client).findings(image):
            session.display.clear()
            yield finding


def _new_site_file(common: Common) -> Path:
    """The file that the other commands would read, so that a new one never hides an old one."""
    try:
        return lazy.sitefile.find_site_file(common.config, os.environ).absolute()
    except InvalidError:
        return lazy.textfile.expand_home(_USUAL_PLACE)


def _read_secret(name: str) -> str:
    if name != "-":
        return lazy.textfile.read_secret(lazy.textfile.expand_home(name))
    return lazy.textfile.decode(
        sys.stdin.buffer.read(lazy.textfile.MAX_BYTES + 1), "standard input"
    ).strip()
