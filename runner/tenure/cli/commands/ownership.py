"""Commands that change whose a VM is, and who else may use it."""

from typing import Annotated, Any

import typer

from tenure.cli import lazy
from tenure.cli.arguments import Vms, VmsOrFilter
from tenure.cli.declare import command
from tenure.cli.options import Change, Common, Filters, Text, Texts, argument, option
from tenure.errors import InvalidError

app = typer.Typer()

User = Annotated[str, option("--with", metavar="USER", help="The other user.")]


@command(app, "transfer", "transfer web1 --to bob", "transfer web1 --accept")
def transfer(
    *,
    vms: VmsOrFilter = None,
    to: Annotated[Text, option(metavar="USER", help="The new owner.")] = None,
    accept: Annotated[bool, option("--accept", help="Accept a VM that is offered to you.")] = False,
    decline: Annotated[
        bool, option("--decline", help="Refuse an offer, or withdraw your own.")
    ] = False,
    filters: Filters,
    change: Change,
    common: Common,
) -> int:
    """Give VMs to someone else.

    They must fit the new owner's quota. On some sites the new owner must accept first: then --to
    makes an offer, which `tenure list` shows to both of you.
    """
    if (to is not None) + accept + decline != 1:
        raise InvalidError("usage", "Give one of --to, --accept and --decline.")
    if accept and filters.any_given:
        raise InvalidError(
            "usage", "--accept does not work with filters.", "Name the VMs to accept."
        )
    options: dict[str, Any] = {"to": to, "accept": accept, "decline": decline}
    return lazy.changes.on_vms("transfer", vms, filters, change, common, **options)


@command(app, "share", "share web1 --with bob")
def share(vms: Vms, user: User, change: Change, common: Common) -> int:
    """Let another user use your VMs.

    They can list, show, start, stop and reboot them, and use SSH and the console. Run
    `tenure sync-keys` afterwards to add their SSH keys to the VM.
    """
    return lazy.changes.on_vms("share", vms, Filters(), change, common, with_user=user)


@command(app, "unshare", "unshare web1 --with bob")
def unshare(vms: Vms, user: User, change: Change, common: Common) -> int:
    """Stop sharing VMs with a user.

    Run `tenure sync-keys` afterwards to remove their SSH keys from the VM.
    """
    return lazy.changes.on_vms("unshare", vms, Filters(), change, common, with_user=user)


@command(
    app,
    "adopt",
    "adopt 104 105 --owner alice",
    "adopt --pool staging --owner bob --lease 30d",
    "adopt --csv owners.csv",
)
def adopt(
    *,
    vmids: Annotated[Texts, argument("[VMID]...", "Guests that exist in Proxmox.")] = None,
    pool: Annotated[Text, option(metavar="NAME", help="Every unowned guest of a pool.")] = None,
    tag: Annotated[
        Text, option("--tag", metavar="TAG", help="Every unowned guest with this tag.")
    ] = None,
    csv: Annotated[
        Text,
        option(
            "--csv", "--file", metavar="FILE", help="A CSV file with vmid, owner, team and lease."
        ),
    ] = None,
    owner: Annotated[Text, option(metavar="USER", help="Their owner.")] = None,
    team: Annotated[
        Text, option("--team", metavar="TEAM", help="One of the owner's teams.")
    ] = None,
    lease: Annotated[Text, option(metavar="TIME", help="When they expire. Default: never.")] = None,
    name: Annotated[
        Text, option("--name", metavar="NAME", help="For one guest: its name in tenure.")
    ] = None,
    change: Change,
    common: Common,
) -> int:
    """Start managing guests that already exist.

    For admins. The guests are not changed.
    """
    if sum(map(bool, (vmids, pool or tag, csv))) != 1:
        raise InvalidError(
            "usage", "Choose the guests in one way: VMIDs, --pool or --tag, or --csv."
        )
    with lazy.session.open_session(common, "adopt", change) as session:
        session.client.check_operation("adopt")
        rows: list[dict[str, Any]]
        if csv:
            site = session.client.site.file.site
            requests = lazy.adoptions.read_adoptions(session.read(csv), csv, site)
            rows = [request.given() for request in requests]
        else:
            rows = [{"vmid": vmid} for vmid in vmids or session.client.unowned_vmids(pool, tag)]
        shared = {"owner": owner, "team": team, "lease": lease, "name": name}
        return lazy.changes.change_vms(session, change, "adopt", [shared | row for row in rows])


@command(app, "release", "release web1")
def release(vms: Vms, change: Change, common: Common) -> int:
    """Stop managing VMs, without deleting them.

    For admins. They leave the ledger, and the guests stay as they are.
    """
    return lazy.changes.on_vms("release", vms, Filters(), change, common)
