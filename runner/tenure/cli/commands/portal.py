"""The web portal's commands."""

from typing import Annotated

import typer

from tenure.cli import lazy, output
from tenure.cli.declare import command
from tenure.cli.options import Change, Common, Text, option
from tenure.clock import timestamp
from tenure.text import counted

app = typer.Typer()


@command(app, "login-link", "login-link")
def login_link(change: Change, common: Common) -> None:
    """Print a link that signs you in to the portal, once, within 10 minutes."""
    with lazy.session.open_session(common, "login-link", change) as session:
        link = session.client.make_login_link(dry_run=change.dry_run)
    if common.json:
        output.print_json(changed=True, url=link.url, expires=timestamp(link.expires))
    else:
        output.say(link.url or "A link would be made.")


@command(app, "logout", "logout", "logout --user bob")
def logout(
    *,
    user: Annotated[Text, option("--user", metavar="USER", help="Admins: end theirs.")] = None,
    unbind: Annotated[
        bool, option("--unbind", help="Admins: let another OpenID identity take the name.")
    ] = False,
    change: Change,
    common: Common,
) -> None:
    """End your portal sessions and links."""
    with lazy.session.open_session(common, "logout", change) as session:
        ended = session.client.log_out(user, unbind=unbind, dry_run=change.dry_run)
    if common.json:
        output.print_json(changed=ended > 0, ended=ended)
    elif not common.quiet:
        verb = "Would end" if change.dry_run else "Ended"
        output.say(f"{verb} {counted(ended, 'sign-in')}, counting sessions and unused links.")
