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
from tenure.cli.options import Change, Common, Text, option, rare_option
from tenure.clock import Clock
from tenure.errors import EXIT_CODES, FailedError, InvalidError, TenureError
from tenure.text import counted

if TYPE_CHECKING:
    from tenure.setup.findings import Finding

app = typer.Typer()

_USUAL_PLACE = "~/.config/tenure/tenure.yml"


@dataclass(frozen=True)
class NetworkOptions:
    bridge: Annotated[
        Text, option(metavar="NAME", help="The VMs' bridge. Default: the template's.")
    ] = None
    vlan: Annotated[Text, option(metavar="TAG", help="The VLAN on that bridge.")] = None
    subnet: Annotated[Text, option(metavar="CIDR", help="The VMs' subnet. Default: use DHCP.")] = (
        None
    )
    gateway: Annotated[Text, option(metavar="ADDRESS", help="The subnet's gateway.")] = None
    range: Annotated[Text, option(metavar="FIRST-LAST", help="The addresses that VMs may get.")] = (
        None
    )


@command(
    app,
    "init",
    "init",
    "init --url pve1.example.org --ca-file ca.pem --token-secret-file -",
)
def init(
    *,
    url: Annotated[Text, option("--url", metavar="URL", help="A node of the cluster.")] = None,
    fingerprint: Annotated[
        Text, option(metavar="SHA256", help="The fingerprint of the node's certificate.")
    ] = None,
    ca_file: Annotated[
        Path | None, option(metavar="FILE", help="The cluster's CA, instead of a fingerprint.")
    ] = None,
    proxy: Annotated[
        Text, rare_option(metavar="URL", help="An HTTP proxy to reach the cluster through.")
    ] = None,
    token_id: Annotated[
        str, rare_option(metavar="ID", help="The API token. Default: tenure@pve!runner.")
    ] = "tenure@pve!runner",
    token_secret_file: Annotated[
        Text, option(metavar="FILE", help="A file with the token's secret. - reads standard input.")
    ] = None,
    pool: Annotated[
        str, rare_option(metavar="NAME", help="The pool for new VMs. Default: tenure.")
    ] = "tenure",
    template: Annotated[
        list[int] | None,
        option(metavar="VMID", help="A template to offer. Default: all that have cloud-init."),
    ] = None,
    storage: Annotated[
        Text, rare_option(metavar="NAME", help="The storage for disks. Default: the template's.")
    ] = None,
    network: NetworkOptions,
    exclusive: Annotated[
        bool | None,
        rare_option(
            "--exclusive/--no-exclusive", help="Whether only tenure uses addresses in the range."
        ),
    ] = None,
    trash: Annotated[
        Text,
        rare_option(metavar="TIME", help="How long to keep deleted VMs: such as 24h, or none."),
    ] = None,
    transfers: Annotated[
        Literal["accept", "none"] | None,
        rare_option(metavar="MODE", help="accept or none. With accept, a new owner must agree."),
    ] = None,
    engine: Annotated[
        Literal["podman", "docker", "none"] | None,
        rare_option(metavar="NAME", help="podman, docker or none. Default: whichever works."),
    ] = None,
    common: Common,
) -> int:
    """Write a site file for your cluster.

    It also prints the commands that give its API token the permissions it needs, and no more. On a
    terminal it asks for anything that you leave out. It changes nothing on the cluster, and
    overwrites no file. The file is ~/.config/tenure/tenure.yml, unless --config names another.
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
        bool, option("--exercise", help="Also create, use and delete a test VM.")
    ] = False,
    image: Annotated[Text, option(metavar="NAME", help="The image for the test VM.")] = None,
) -> int:
    """Check the site file, the cluster and this machine.

    It says how to fix each problem. The output has no secrets, so you can put it in a bug report.
    """
    if image and not exercise:
        raise InvalidError("usage", "--image needs --exercise.")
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
    error = FailedError(
        "checks_failed", summary, "Fix the first problem, then run `tenure doctor` again."
    )
    if common.json:
        verdict = {"status": error.status, "error": error.as_json()} if failed else {}
        made = any((finding.check, finding.status) == ("create", "ok") for finding in findings)
        output.print_json(**verdict, changed=made, checks=[asdict(finding) for finding in findings])
    elif failed:
        output.say(f"\n{error}")
    elif not common.quiet:
        output.say(f"\n{summary}" + f" {counted(warned, 'warning')}." * bool(warned))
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
