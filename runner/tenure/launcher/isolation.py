"""What a site's playbooks run in."""

from dataclasses import dataclass

from tenure import sources
from tenure.errors import InvalidError
from tenure.launcher.engine import Engine, find_engine
from tenure.model.site import Runner


class ImageError(InvalidError):
    """`tenure ee build` would fix it."""

    def __init__(self, code: str, message: str, engine: Engine) -> None:
        super().__init__(code, message, "Run `tenure ee build`.")
        self.engine = engine


@dataclass(frozen=True)
class Isolation:
    engine: Engine | None
    image_id: str | None = None

    @property
    def name(self) -> str:
        if self.engine:
            return self.engine.name
        return "container" if sources.in_image() else "none"


def find_isolation(runner: Runner) -> Isolation:
    """Raises if no engine or image is usable. Only the site file can switch isolation off."""
    # Inside the image a job runs in place: the container is its isolation.
    if runner.engine == "none" or sources.in_image():
        return Isolation(None)
    engine = find_engine(runner.engine, runner.image)
    if (image := engine.inspect(runner.image)) is None:
        raise ImageError("no_image", f"{engine.name} has no image {runner.image}.", engine)
    # An image from plain ansible-builder has no label. Its worker compares the hash itself.
    if image.code_hash not in (None, sources.code_hash()):
        message = f"The image {runner.image} has a different version of tenure."
        raise ImageError("stale_image", message, engine)
    return Isolation(engine, image.id)
