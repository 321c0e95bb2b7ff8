"""Commands that make, change and delete VMs."""

from typing import Annotated, Any

import typer

from tenure.cli.declare import command
from tenure.cli.fields import Fields, NewFields, SshTimeout
from tenure.cli.options import (
    Change,
    Common,
    Filters,
    Text,
    Timeout,
    Vms,
    VmsOrFilter,
    argument,
    option,
)
from tenure.errors import InvalidError

app = typer.Typer()


@command(
    app,
    "create",
    "create web1 --image debian-13 --size small",
    "create db1 db2 --cores 4 --memory 8G --disk 40G --lease 30d",
    "create mon1 --provision zabbix",
)
def create(
    *,
    names: Annotated[list[str], argument("NAME...", "DNS labels or names.")],
    new: NewFields,
    fields: Fields,
    wait: Annotated[bool, option("--wait", help="Return when SSH answers.")] = False,
    timeout: SshTimeout = None,
    change: Change,
    common: Common,
) -> int:
    """Make VMs, configure them and start them.

    A VM that cannot be finished is removed again. Repeating the command changes nothing.
    """
    from tenure.cli.changing import order_of, remind_of_leases
    from tenure.cli.provisioning import make_vms
    from tenure.cli.session import open_session

    with open_session(common, "create", change) as session:
        request = fields.as_request(session) | new.as_request(session)
        job_request = order_of(
            "create", [request | {"name": n} for n in names], ssh_timeout=timeout
        )
        if job_request.vms[0].power == "stopped" and (wait or new.provision):
            message = f"--{'wait' if wait else 'provision'} needs a VM that runs."
            raise InvalidError("usage", message, "Leave it out, or let the VM start.")
        status = make_vms(session, change, job_request, wait=wait)
        remind_of_leases(session)
        return status


@command(
    app,
    "configure",
    "configure web1 --memory 4G --disk 30G",
    "configure web1 web2 --tags web,prod --meta service=shop",
)
def configure(
    vms: Vms,
    fields: Fields,
    change: Change,
    common: Common,
    no_restart: Annotated[
        bool, option("--no-restart", help="Leave changes to the next restart.")
    ] = False,
    timeout: Timeout = None,
) -> int:
    """Change the named fields of VMs.

    A running VM is restarted, after asking, if a change needs it.
    """
    from tenure.cli.changing import change_vms
    from tenure.cli.session import open_session
    from tenure.model.request import naming

    with open_session(common, "configure", change) as session:
        request = fields.as_request(session)
        requests = [request | naming(vm) for vm in vms]
        return change_vms(
            session, change, "configure", requests, restart=not no_restart, timeout=timeout
        )


@command(app, "start", "start web1 8002", "start --batch ldap-dev")
def start(*, vms: VmsOrFilter = None, filters: Filters, change: Change, common: Common) -> int:
    """Start VMs."""
    return on_vms("start", vms, filters, change, common)


@command(app, "stop", "stop web1", "stop --tag lab --force")
def stop(
    *,
    vms: VmsOrFilter = None,
    force: Annotated[bool, option("--force", help="Pull the plug at once.")] = False,
    timeout: Timeout = None,
    filters: Filters,
    change: Change,
    common: Common,
) -> int:
    """Shut VMs down, and pull the plug on any that take too long."""
    return on_vms("stop", vms, filters, change, common, force=force, timeout=timeout)


@command(app, "reboot", "reboot web1")
def reboot(vms: Vms, change: Change, common: Common, timeout: Timeout = None) -> int:
    """Reboot VMs, which puts waiting changes into force."""
    return on_vms("reboot", vms, Filters(), change, common, timeout=timeout)


@command(app, "delete", "delete web1", "delete --state expired --yes")
def delete(*, vms: VmsOrFilter = None, filters: Filters, change: Change, common: Common) -> int:
    """Stop VMs and destroy them with their disks."""
    return on_vms("delete", vms, filters, change, common)


@command(app, "renew", "renew web1", "renew --expiring --lease 30d")
def renew(
    *,
    vms: VmsOrFilter = None,
    lease: Annotated[Text, option(metavar="TIME", help="From now. Default: the site's.")] = None,
    filters: Filters,
    change: Change,
    common: Common,
) -> int:
    """Give VMs a new lease."""
    return on_vms("renew", vms, filters, change, common, {"lease": lease})


def on_vms(
    operation: str,
    vms: list[str] | None,
    filters: Filters,
    change: Change,
    common: Common,
    fields: dict[str, Any] | None = None,
    **options: Any,
) -> int:
    from tenure.cli.changing import change_vms, chosen
    from tenure.cli.session import open_session

    with open_session(common, operation, change) as session:
        requests = [vm | (fields or {}) for vm in chosen(session, vms, filters)]
        return change_vms(session, change, operation, requests, **options)
