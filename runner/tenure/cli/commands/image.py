"""Commands for the execution environment and its collection."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tenure.cli import lazy, output
from tenure.cli.declare import command, group
from tenure.cli.options import Common, Text, option, rare_option
from tenure.errors import InvalidError

app = typer.Typer()
ee = group("Build the execution environment: the image that jobs run in.")
collection = group("Find the Ansible collection tenure.pve.")
app.add_typer(ee, name="ee")
app.add_typer(collection, name="collection")


@command(ee, "build", "ee build", "ee build --tag registry.example.org/tenure-ee --push")
def build(
    *,
    base: Annotated[
        Text, rare_option(metavar="IMAGE", help="A Debian 13 image to start from.")
    ] = None,
    tag: Annotated[
        Text, option(metavar="NAME", help="The image's name. Default: the site's runner.image.")
    ] = None,
    push: Annotated[
        bool, option("--push", help="Push it to the registry that its name includes.")
    ] = False,
    context_only: Annotated[
        bool, rare_option("--context-only", help="Only write the build context, to ./context.")
    ] = False,
    engine: Annotated[
        Literal["podman", "docker"] | None,
        option(metavar="NAME", help="podman or docker. Default: the site's."),
    ] = None,
    pip_cert: Annotated[
        Path | None, rare_option(metavar="FILE", help="A CA bundle for pip. Default: $PIP_CERT.")
    ] = None,
    ca: Annotated[
        Path | None,
        rare_option("--ca", metavar="FILE", help="CAs that jobs trust. Default: runner.extra.ca."),
    ] = None,
    platform: Annotated[
        Text, rare_option(metavar="OS/ARCH", help="Such as linux/amd64. Default: this machine's.")
    ] = None,
    network: Annotated[
        Text, rare_option(metavar="MODE", help="The network mode for the build.")
    ] = None,
    common: Common,
) -> None:
    """Build the image that jobs run in.

    If there is a site file, the image includes what it lists under runner.extra.
    """
    try:
        file = lazy.sitefile.load_site(common.config)
    except InvalidError as error:
        if error.code != "no_site_file":
            raise
        file = None
    of_site = file.site.runner.engine if file else "auto"
    choice = engine or ("auto" if of_site == "none" else of_site)
    folder = Path("context").absolute() if context_only else None
    image = lazy.image_build.build_for(
        file,
        None if context_only else lazy.engine.find_engine(choice),
        tag,
        quiet=common.quiet,
        base=base,
        push=push,
        context_only=folder,
        pip_cert=pip_cert,
        platform=platform,
        network=network,
        **({"extra_ca": ca} if ca else {}),
    )
    if common.json:
        output.print_json(changed=True, image=image and image.id, context=folder and str(folder))
    elif not common.quiet:
        output.say(f"Built {image.id}" if image else f"The build context is in {folder}")


@command(collection, "path", "collection path")
def path(common: Common) -> None:
    """Print the path to add to ANSIBLE_COLLECTIONS_PATH."""
    if common.json:
        output.print_json(path=str(lazy.sources.collections_path()))
    else:
        output.say(str(lazy.sources.collections_path()))
