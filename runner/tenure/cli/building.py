"""Builds a site's image, when asked to or when a job finds it missing."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tenure.cli import output
from tenure.errors import TenureError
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


def isolation_ahead(session: "Session") -> Callable[[], Isolation]:
    """Ask the engine while the caller plans. Any trouble is met again by `isolation_for`."""
    found: list[Isolation] = []

    def look() -> None:
        with suppress(TenureError):
            found.append(find_isolation(session.context.site.runner))

    # A daemon, so that a refusal does not wait for an engine that hangs.
    looking = threading.Thread(target=look, daemon=True)
    looking.start()

    def result() -> Isolation:
        looking.join()
        return found[0] if found else isolation_for(session)

    return result
