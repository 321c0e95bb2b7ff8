"""Commands whose output is for other programs: Prometheus, and a DNS server."""

from typing import Annotated

import typer

from tenure.cli import lazy, output
from tenure.cli.declare import command
from tenure.cli.options import Common, option

app = typer.Typer()


@command(app, "metrics", "metrics > tenure.prom")
def metrics(common: Common) -> None:
    """Admins: print use, quotas and the health of jobs for Prometheus."""
    with lazy.session.open_session(common, "metrics") as session:
        text = lazy.report_metrics.render_metrics(session.client.site_status())
    if common.json:
        output.print_json(metrics=text)
    else:
        output.say(text.rstrip())


@command(app, "hosts", "hosts --domain vms.example.org")
def hosts(
    *,
    domain: Annotated[str, option(metavar="DOMAIN", help="Each VM is called NAME.DOMAIN.")],
    common: Common,
) -> None:
    """Print a hosts file of your VMs, or as an admin of all, for dnsmasq or CoreDNS."""
    with lazy.session.open_session(common, "hosts") as session:
        found = session.client.hosts(domain)
    for warning in found.warnings:
        output.note(f"warning: {warning}")
    if common.json:
        output.print_json(hosts=found.addresses, warnings=found.warnings)
        return
    for name, address in found.addresses.items():
        output.say(f"{address} {name}")
