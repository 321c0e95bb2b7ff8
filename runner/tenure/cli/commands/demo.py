"""The command that needs no cluster."""

import shlex
import sys
from typing import Annotated

import typer

from tenure.cli import lazy, output
from tenure.cli.declare import command
from tenure.cli.options import Common, option
from tenure.errors import TenureError

app = typer.Typer()


@command(app, "demo", "demo", "demo --keep")
def demo(
    common: Common,
    keep: Annotated[bool, option("--keep", help="Leave the cluster up, to try things.")] = False,
) -> None:
    """Take a short tour of the real commands, on a stand-in cluster on loopback."""
    from tenure_demo.tour import take_tour  # Only this command knows of the stand-in.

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
    kept = take_tour(engine, keep=keep, silent=common.json or common.quiet)
    if common.json:
        output.print_json(engine=engine, config=kept and str(kept.config), pid=kept and kept.pid)
    elif kept:
        output.say("\nThe cluster is still up. Point a shell at it with:\n")
        output.say(f"  export TENURE_CONFIG={shlex.quote(str(kept.config))}")
        output.say(f"\nEnd it with: kill {kept.pid}; rm -r {shlex.quote(str(kept.config.parent))}")
