"""The web portal's commands."""

import sys
from typing import Annotated

import typer

from tenure.cli import lazy, output
from tenure.cli.declare import command
from tenure.cli.options import Change, Common, Text, option, rare_option
from tenure.clock import timestamp
from tenure.errors import InvalidError
from tenure.text import counted

app = typer.Typer()


@command(app, "serve", "serve", "serve --listen 127.0.0.1:9000")
def serve(
    *,
    listen: Annotated[
        str, option(metavar="HOST:PORT", help="Where to listen. Default: 127.0.0.1:8080.")
    ] = "127.0.0.1:8080",
    common: Common,
) -> None:
    """Run the web portal.

    Stop it with Ctrl-C or SIGTERM.
    """
    if common.acting_as:
        raise InvalidError("usage", "The portal acts as whoever signs in.", "Leave --as out.")

    def ready(url: str) -> None:
        if common.json:
            output.print_json(url=url)
        elif not common.quiet:
            output.say(f"The portal is at {url}. Sign in with a link from `tenure login-link`.")
        sys.stdout.flush()

    lazy.serving.serve(lazy.sitefile.load_site(common.config), listen, ready)


@command(app, "login-link", "login-link")
def login_link(change: Change, common: Common) -> None:
    """Print a link that signs you in to the web portal.

    The link works once, within 10 minutes.
    """
    with lazy.session.open_session(common, "login-link", change) as session:
        link = session.client.make_login_link(dry_run=change.dry_run)
    if common.json:
        output.print_json(changed=True, url=link.url, expires=timestamp(link.expires))
    else:
        output.say(link.url or "A link would be made.")


@command(app, "logout", "logout", "logout --user bob")
def logout(
    *,
    user: Annotated[
        Text, option("--user", metavar="USER", help="Admins: sign out this user instead.")
    ] = None,
    unbind: Annotated[
        bool, rare_option("--unbind", help="Admins: let another OpenID identity use this name.")
    ] = False,
    change: Change,
    common: Common,
) -> None:
    """Sign out of the web portal everywhere.

    Your unused login links stop working too.
    """
    with lazy.session.open_session(common, "logout", change) as session:
        done = session.client.log_out(user, unbind=unbind, dry_run=change.dry_run)
    if common.json:
        output.print_json(changed=done.ended > 0 or done.unbound, ended=done.ended)
    elif not common.quiet:
        verb = "Would end" if change.dry_run else "Ended"
        output.say(f"{verb} {counted(done.ended, 'sign-in')} (sessions and unused links).")
