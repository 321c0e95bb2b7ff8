"""Commands whose output is for other programs: Prometheus, and a DNS server."""

from typing import Annotated

import typer

from tenure.cli import lazy, output
from tenure.cli.declare import command
from tenure.cli.options import Common, option

app = typer.Typer()


@command(app, "metrics", "metrics > tenure.prom")
def metrics(common: Common) -> None:
    """Print metrics for Prometheus.

    For admins. They cover usage, quotas and the health of jobs.
    """
    with lazy.session.open_session(common, "metrics") as session:
        text = lazy.report_metrics.render_metrics(session.client.site_status())
    if common.json:
        output.print_json(metrics=text)
    else:
        output.say(text.rstrip())


@command(app, "hosts", "hosts --domain vms.example.org")
def hosts(
    *,
    domain: Annotated[str, option(metavar="DOMAIN", help="Name each VM as NAME.DOMAIN.")],
    common: Common,
) -> None:
    """Print a hosts file of your VMs, for dnsmasq or CoreDNS.

    An admin gets all VMs.
    """
    with lazy.session.open_session(common, "hosts") as session:
        found = session.client.hosts(domain)
    output.warn_of_all(found.warnings, fold=common.folds)
    if common.json:
        output.print_json(hosts=found.addresses, warnings=found.warnings)
        return
    for name, address in found.addresses.items():
        output.say(f"{address} {name}")
