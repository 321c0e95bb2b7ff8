"""Builds a site's image, when asked to or when a job finds it missing."""

from typing import TYPE_CHECKING, Any

from tenure.cli import output
from tenure.launcher.engine import Engine, ImageInfo
from tenure.launcher.isolation import ImageError, Isolation, find_isolation
from tenure.model.site import DEFAULT_IMAGE
from tenure.model.sitefile import SiteFile

if TYPE_CHECKING:
    from tenure.cli.session import Session


def build_for(
    file: SiteFile | None, engine: Engine | None, tag: str | None, *, quiet: bool, **options: Any
) -> ImageInfo | None:
    from tenure.launcher.image import build_image

    extras: dict[str, Any] = {}
    if file:
        extras = {f"extra_{k}": file.resolve(path) for k, path in file.site.runner.extra if path}
    return build_image(
        engine,
        tag or (file.site.runner.image if file else DEFAULT_IMAGE),
        progress=(lambda _: None) if quiet else output.note,
        **extras | options,
    )


def isolation_for(session: "Session") -> Isolation:
    file = session.context.file
    try:
        return find_isolation(file.site.runner)
    except ImageError as error:
        may_ask = session.interactive and session.at_shell
        if not may_ask or not session.agrees(f"{error.message} Build it now?"):
            raise
        build_for(file, error.engine, None, quiet=session.common.quiet)
    return find_isolation(file.site.runner)
