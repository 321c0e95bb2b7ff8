"""Commands that only look."""

from typing import Annotated

import typer

from tenure.cli import lazy, output
from tenure.cli.arguments import OneVm
from tenure.cli.declare import command
from tenure.cli.gate.allowed import command_line
from tenure.cli.options import Common, Filters, option

app = typer.Typer()


@command(app, "list", "list", "list --all --state expired")
def list_vms(filters: Filters, common: Common) -> None:
    """List your VMs and your teams' VMs."""
    with lazy.session.open_session(common, "list") as session:
        result = session.client.list_vms(lazy.api.Filter(**filters.as_fields()))
        if common.json:
            output.print_json(**result.as_json())
        elif result.vms:
            client = session.client
            lazy.render.print_vms(result.vms, client.caller.user, with_nodes=client.is_admin)
        elif not common.quiet:
            output.note(
                f"No VMs yet. Create one with `{command_line(['create', 'NAME'])}`."
                if filters == Filters()
                else "No VMs match."
            )
        lazy.results.print_problems(result, common)
        session.remind_of_leases()


@command(app, "show", "show web1", "show 8000 --json")
def show(vm: OneVm, common: Common) -> None:
    """Show the details of one VM."""
    with lazy.session.open_session(common, "show") as session:
        result = session.client.show_vm(vm)
        if common.json:
            output.print_json(**result.as_json())
        else:
            lazy.render.print_vm(result.vms[0])
        lazy.results.print_problems(result, common)


@command(app, "catalog", "catalog")
def catalog(common: Common) -> None:
    """List the images, sizes and networks that you can ask for."""
    with lazy.session.open_session(common, "catalog") as session:
        offer = session.client.catalog()
    if common.json:
        output.print_json(**offer.as_json())
    else:
        lazy.render.print_catalog(offer)


@command(app, "quota", "quota", "quota --all")
def quota(
    common: Common,
    everyone: Annotated[bool, option("--all", help="Admins: show everyone's quotas.")] = False,
) -> None:
    """Show your quotas, and how much of them is in use."""
    with lazy.session.open_session(common, "quota") as session:
        quotas = session.client.quotas(everyone=everyone)
    if common.json:
        output.print_json(quotas=[quota.as_json() for quota in quotas])
    else:
        lazy.render.print_quotas(quotas)
