"""Commands that reach into VMs over SSH."""

from typing import Annotated

import typer

from tenure.cli.declare import command
from tenure.cli.fields import SshTimeout
from tenure.cli.options import Change, Common, Texts, Vms, option

app = typer.Typer()


@command(app, "provision", "provision web1 web2 --step zabbix")
def provision(
    *,
    vms: Vms,
    steps: Annotated[
        Texts, option("--step", metavar="STEP", help="A step from `tenure catalog`. Repeat.")
    ] = None,
    timeout: SshTimeout = None,
    change: Change,
    common: Common,
) -> int:
    """Run the site's provisioning steps on VMs, in the order given.

    A step that fails leaves the VM up, and can be run again.
    """
    from tenure.cli.changing import order_of
    from tenure.cli.provisioning import provision_vms
    from tenure.cli.session import open_session
    from tenure.model.request import naming

    with open_session(common, "provision", change) as session:
        requests = [naming(vm) | {"provision": steps and ",".join(steps)} for vm in vms]
        return provision_vms(session, change, order_of("provision", requests, ssh_timeout=timeout))
