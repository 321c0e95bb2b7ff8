"""Commands that only look."""

from typing import Annotated, Any

import typer

from tenure.cli import output
from tenure.cli.declare import command
from tenure.cli.options import Common, Filters, OneVm, option

app = typer.Typer()


@command(app, "list", "list", "list --all --state expired")
def list_vms(filters: Filters, common: Common) -> None:
    """List your VMs and your teams'."""
    from tenure.api import queries
    from tenure.cli import changing, render
    from tenure.cli.session import open_session

    with open_session(common, "list") as session:
        report = queries.list_vms(session.context, queries.Filter(**vars(filters)))
        if common.json:
            output.print_json(**report.as_json())
        elif report.vms:
            render.print_vms(report.vms, session.context.permissions.user)
        elif not common.quiet:
            output.note(
                "No VMs. `tenure create NAME` makes one."
                if filters == Filters()
                else "No VMs match."
            )
        changing.print_problems(report)
        changing.remind_of_leases(session)


@command(app, "show", "show web1", "show 8000 --json")
def show(vm: OneVm, common: Common) -> None:
    """Show one VM."""
    from tenure.api import queries
    from tenure.cli import changing, render
    from tenure.cli.session import open_session
    from tenure.model.request import request_for

    with open_session(common, "show") as session:
        report = queries.show_vm(session.context, request_for(vm))
        if common.json:
            output.print_json(**report.as_json())
        else:
            render.print_vm(report.vms[0])
        changing.print_problems(report)


@command(app, "catalog", "catalog")
def catalog(common: Common) -> None:
    """List the images, sizes and networks that you can ask for."""
    from tenure.api.catalog import catalog_for
    from tenure.cli.render import gib
    from tenure.cli.session import open_session
    from tenure.model.units import format_size

    with open_session(common, "catalog") as session:
        offer = catalog_for(session.context.permissions)
    if common.json:
        return output.print_json(**offer)
    tables: dict[tuple[str, ...], list[tuple[Any, ...]]] = {
        ("IMAGE", "KIND", "LOGIN", "DESCRIPTION"): [
            (image, image["kind"], image["user"], image["description"]) for image in offer["images"]
        ],
        ("SIZE", "CORES", "MEMORY", "DISK"): [
            (
                s,
                s["cores"],
                s["memory_mib"] and format_size(s["memory_mib"]),
                s["disk_gib"] and gib(s["disk_gib"]),
            )
            for s in offer["sizes"]
        ],
        ("NETWORK", "BRIDGE", "VLAN", "ADDRESSES"): [
            (n, n["bridge"], n["vlan"], n["range"] or n["subnet"] or "dhcp")
            for n in offer["networks"]
        ],
        ("PROVISIONING STEP", "ROLE"): [(step, step["role"]) for step in offer["steps"]],
    }
    for headers, rows in tables.items():
        if rows:
            named = ((item["name"] + " (default)" * item["default"], *rest) for item, *rest in rows)
            output.print_table(headers, named)
            output.say()
    return output.print_pairs(offer["limits"])


@command(app, "quota", "quota", "quota --all")
def quota(
    common: Common,
    everyone: Annotated[bool, option("--all", help="Admins: everyone's.")] = False,
) -> None:
    """Show what you and your teams use, against your quotas."""
    from tenure.api import queries
    from tenure.cli import render
    from tenure.cli.session import open_session

    with open_session(common, "quota") as session:
        quotas = queries.quotas(session.context, everyone=everyone)
    if common.json:
        output.print_json(quotas=quotas)
    else:
        render.print_quotas(quotas)
