"""Commands that make, change and delete VMs."""

import os
from typing import Annotated

import typer

from tenure.cli import lazy
from tenure.cli.arguments import NoRestart, Now, TrashedVms, Vms, VmsOrFilter
from tenure.cli.declare import command
from tenure.cli.fields import Fields, NewFields, SshTimeout
from tenure.cli.options import Change, Common, Filters, Text, Timeout, argument, option, rare_option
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
    names: Annotated[list[str], argument("NAME...", "Host names, such as web1.")],
    new: NewFields,
    fields: Fields,
    unique: Annotated[
        bool, rare_option("--unique", help="Add a random suffix to each name.")
    ] = False,
    wait: Annotated[bool, option("--wait", help="Wait until SSH answers.")] = False,
    timeout: SshTimeout = None,
    change: Change,
    common: Common,
) -> int:
    """Create VMs and start them.

    If creating a VM fails, it is removed again. Repeating the command changes nothing.
    """
    with lazy.session.open_session(common, "create", change) as session:
        names = [_with_random_suffix(name) for name in names] if unique else names
        request = fields.as_request(session) | new.as_request()
        job_request = lazy.changes.request_of(
            "create", [request | {"name": n} for n in names], ssh_timeout=timeout
        )
        if job_request.vms[0].power == "stopped" and (wait or new.provision):
            message = f"--{'wait' if wait else 'provision'} needs a running VM."
            raise InvalidError("usage", message, "Leave it out, or let the VM start.")
        status = lazy.changes.run(session, change, job_request, wait=wait)
        session.remind_of_leases()
        return status


def _with_random_suffix(name: str) -> str:
    host, dot, domain = name.strip().partition(".")
    return f"{host}-{os.urandom(4).hex()}{dot}{domain}"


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
    *,
    remove_disk: Annotated[
        Text,
        rare_option("--remove-disk", metavar="SLOT", help="Delete an extra disk, such as scsi1."),
    ] = None,
    no_restart: NoRestart = False,
    timeout: Timeout = None,
) -> int:
    """Change the size or other settings of VMs.

    Only the settings that you give are changed. If that needs a restart, tenure asks first.
    """
    with lazy.session.open_session(common, "configure", change) as session:
        request = fields.as_request(session)
        requests = [request | lazy.request.naming(vm) for vm in vms]
        return lazy.changes.change_vms(
            session,
            change,
            "configure",
            requests,
            restart=not no_restart,
            timeout=timeout,
            remove_disk=remove_disk,
        )


@command(app, "start", "start web1 8002", "start --batch ldap-dev")
def start(*, vms: VmsOrFilter = None, filters: Filters, change: Change, common: Common) -> int:
    """Start VMs."""
    return lazy.changes.on_vms("start", vms, filters, change, common)


@command(app, "stop", "stop web1", "stop --tag lab --force")
def stop(
    *,
    vms: VmsOrFilter = None,
    force: Annotated[bool, option("--force", help="Force stop, without a clean shutdown.")] = False,
    timeout: Timeout = None,
    filters: Filters,
    change: Change,
    common: Common,
) -> int:
    """Shut VMs down.

    A VM that does not shut down in time is force stopped.
    """
    return lazy.changes.on_vms("stop", vms, filters, change, common, force=force, timeout=timeout)


@command(app, "reboot", "reboot web1", "reboot --node pve2")
def reboot(
    *,
    vms: VmsOrFilter = None,
    timeout: Timeout = None,
    filters: Filters,
    change: Change,
    common: Common,
) -> int:
    """Reboot VMs, and apply pending changes."""
    return lazy.changes.on_vms("reboot", vms, filters, change, common, timeout=timeout)


@command(
    app, "delete", "delete web1", "delete --state expired --yes", "delete --state trashed --now"
)
def delete(
    *,
    vms: VmsOrFilter = None,
    now: Now = False,
    if_exists: Annotated[
        bool, rare_option("--if-exists", help="Skip a VM that does not exist.")
    ] = False,
    filters: Filters,
    change: Change,
    common: Common,
) -> int:
    """Delete VMs and their disks.

    If the site has a trash, they go there first, and `tenure undelete` brings them back.
    """
    return lazy.changes.on_vms("delete", vms, filters, change, common, now=now, if_exists=if_exists)


@command(app, "undelete", "undelete web1", "undelete 8003 --name web1-old")
def undelete(
    *,
    vms: TrashedVms,
    name: Annotated[
        Text, option("--name", metavar="NEW", help="A new name, if the old one is now in use.")
    ] = None,
    change: Change,
    common: Common,
) -> int:
    """Bring VMs back from the trash.

    They come back stopped.
    """
    return lazy.changes.on_vms("undelete", vms, Filters(), change, common, new_name=name)


@command(app, "renew", "renew web1", "renew --expiring --lease 30d")
def renew(
    *,
    vms: VmsOrFilter = None,
    lease: Annotated[
        Text, option(metavar="TIME", help="Counted from now, such as 30d. Default: the site's.")
    ] = None,
    filters: Filters,
    change: Change,
    common: Common,
) -> int:
    """Give VMs a new lease, so that they expire later."""
    return lazy.changes.on_vms("renew", vms, filters, change, common, {"lease": lease})
