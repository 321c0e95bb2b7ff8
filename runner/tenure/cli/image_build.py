"""Builds a site's image, when asked to or when a job finds it missing."""

from typing import Any

from tenure.cli import output
from tenure.launcher.engine import Engine, ImageInfo
from tenure.model.site import DEFAULT_IMAGE
from tenure.model.sitefile import SiteFile


def build_for(
    file: SiteFile | None, engine: Engine | None, tag: str | None, *, quiet: bool, **options: Any
) -> ImageInfo | None:
    from tenure.launcher.image import build_image  # Most commands build nothing.

    extras: dict[str, Any] = {}
    if file:
        extras = {f"extra_{k}": file.resolve(path) for k, path in file.site.runner.extra if path}
    return build_image(
        engine,
        tag or (file.site.runner.image if file else DEFAULT_IMAGE),
        progress=(lambda _: None) if quiet else output.note,
        **extras | options,
    )
