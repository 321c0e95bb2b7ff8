"""The command that needs no cluster."""

import shlex
import sys
from typing import Annotated

import typer

from tenure.cli import lazy, output
from tenure.cli.declare import command
from tenure.cli.options import Common, option, rare_option
from tenure.errors import InvalidError, TenureError

app = typer.Typer()


@command(app, "demo", "demo", "demo --keep", "demo --portal")
def demo(
    common: Common,
    keep: Annotated[
        bool, option("--keep", help="Keep the cluster running, so that you can try commands.")
    ] = False,
    portal: Annotated[
        bool, option("--portal", help="Run the web portal instead of the tour.")
    ] = False,
    listen: Annotated[
        str,
        rare_option(metavar="HOST:PORT", help="The portal's address. Default: a free local port."),
    ] = "127.0.0.1:0",
) -> None:
    """Take a short tour on a simulated cluster.

    It runs the real commands against a stand-in for Proxmox on this machine.
    """
    from tenure_demo.tour import take_tour  # Only this command knows of the stand-in.

    if portal:
        if keep:
            raise InvalidError("usage", "--portal runs until Ctrl-C.", "Leave --keep out.")
        lazy.serving.require_portal()
    try:
        try:
            engine = lazy.isolation.find_isolation(lazy.site.Runner()).name
        except lazy.isolation.ImageError as missing:
            output.note(
                "Building the image that jobs run in. The first build takes a minute or two."
            )
            lazy.image_build.build_for(None, missing.engine, None, quiet=common.quiet)
            engine = missing.engine.name
    except TenureError as error:
        output.say(f"The demo runs without isolation: {error.message}", sys.stderr)
        engine = "none"
    if portal:
        _serve_portal(engine, listen, common)
        return
    kept = take_tour(engine, keep=keep, silent=common.json or common.quiet)
    if common.json:
        output.print_json(engine=engine, config=kept and str(kept.config), pid=kept and kept.pid)
    elif kept:
        output.say("\nThe cluster is still running. To use it from a shell:\n")
        output.say(f"  export TENURE_CONFIG={shlex.quote(str(kept.config))}")
        output.say(f"\nTo stop it: kill {kept.pid}; rm -r {shlex.quote(str(kept.config.parent))}")


def _serve_portal(engine: str, address: str, common: Common) -> None:
    from tenure_demo.portal import demo_site, link_for

    with demo_site(engine) as file:

        def ready(url: str) -> None:
            links = {"user": link_for(file, "alice"), "admin": link_for(file, file.site.admins[0])}
            if common.json:
                output.print_json(engine=engine, config=str(file.path), url=url, links=links)
            else:
                output.say("The portal is up, on a stand-in cluster. Each link works once.\n")
                output.say(f"  As the user alice: {links['user']}")
                output.say(f"  As an admin:       {links['admin']}\n")
                output.say(
                    f"For another link: tenure login-link --config {shlex.quote(str(file.path))}"
                )
                output.say("Ctrl-C stops the demo and removes its files.")
            sys.stdout.flush()

        lazy.serving.serve(file, address, ready)
