"""Builds the execution environment."""

import os
import re
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable
from pathlib import Path

from tenure.errors import FailedError, InvalidError
from tenure.launcher.buildcontext import CONTAINERFILE, Additions, default_base, write_context
from tenure.launcher.engine import Engine, ImageInfo
from tenure.model.site import DEFAULT_IMAGE

# What `make engine` makes from Debian's packages where no registry can be reached.
LOCAL_BASE = "localhost/debian:trixie"

Progress = Callable[[str], None]

_IMAGE_NAME = re.compile(r"[A-Za-z0-9][\w.:/@-]*", re.ASCII)
_PLATFORM = re.compile(r"linux/[a-z0-9]+(/v[0-9]+)?")
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
# podman, Docker's classic builder and BuildKit each announce a step in their own way.
_STEP = re.compile(r"(\[\d+/\d+\] STEP \d+/\d+:|Step \d+/\d+ :|#\d+ \[.*?\]) (RUN|COPY) ")
_CAUSE = re.compile(r"(ERROR|E|fatal)[:!] |\[ERROR\]: ")
_KEPT_LINES = 200


def build_image(
    engine: Engine | None,
    tag: str = DEFAULT_IMAGE,
    *,
    base: str | None = None,
    push: bool = False,
    context_only: Path | None = None,
    pip_cert: Path | None = None,
    extra_galaxy: Path | None = None,
    extra_python: Path | None = None,
    extra_system: Path | None = None,
    extra_ca: Path | None = None,
    platform: str | None = None,
    network: str | None = None,
    progress: Progress,
) -> ImageInfo | None:
    """Build and describe the image, or with `context_only` just write its context there.

    Only the first needs an engine. `progress` gets one line for each step.
    """
    for name in filter(None, (tag, base)):
        if not _IMAGE_NAME.fullmatch(name):
            message = f"{name!r} is not the name of an image."
            raise InvalidError("bad_image_name", message, f"Use a name like {DEFAULT_IMAGE}.")
    if platform is not None and not _PLATFORM.fullmatch(platform):
        message = f"{platform!r} is not a platform."
        raise InvalidError("bad_value", message, "Name one, such as linux/amd64 or linux/arm64.")
    if pip_cert is None and os.environ.get("PIP_CERT"):
        pip_cert = Path(os.environ["PIP_CERT"])
    additions = Additions(extra_galaxy, extra_python, extra_system, pip_cert, extra_ca)
    if context_only is not None:
        write_context(context_only, base or default_base(), additions)
        return None
    if engine is None:
        raise ValueError("only context_only works without an engine")

    base = _provide_base(engine, tag, base, platform, progress)
    with tempfile.TemporaryDirectory(prefix="tenure-context-") as folder:
        write_context(Path(folder), base, additions)
        progress(f"Building {tag} from {base} with {engine.name}")
        # The host's network needs no bridge or firewall rule, and reaches what the host's pip does.
        options = [f"--network={network or 'host'}", f"--file={folder}/{CONTAINERFILE}"]
        options += [f"--platform={platform}"] if platform else []
        if output := _run(
            engine, ["build", "--force-rm", f"--tag={tag}", *options, folder], progress
        ):
            raise _build_error(output)
    if push:
        progress(f"Pushing {tag}")
        if output := _run(engine, ["push", tag], progress):
            raise FailedError(
                "push_failed",
                f"{tag} was built but could not be pushed: {_last(output)}.",
                f"Put the registry's name in --tag, and log in with `{engine.name} login`.",
            )
    return engine.inspect(tag, refresh=True)


def _provide_base(
    engine: Engine, tag: str, chosen: str | None, platform: str | None, progress: Progress
) -> str:
    """Return the name of a base image that the engine now has, for the platform."""
    base, machine = chosen or default_base(), os.uname().machine
    architecture = platform.split("/")[1] if platform else _ARCHITECTURES.get(machine, machine)

    def is_here(name: str) -> bool:
        # A pull for another platform leaves its image under the same name.
        image = engine.inspect(name)
        return image is not None and image.architecture in (None, architecture)

    if is_here(base):
        return base
    has_fallback = chosen is None and is_here(LOCAL_BASE)
    # The last build had to fall back: another attempt to pull would only slow each rebuild.
    if has_fallback and (last := engine.inspect(tag)) and last.base == LOCAL_BASE:
        return LOCAL_BASE
    progress(f"Pulling {base}")
    options = [f"--platform={platform}"] if platform else []
    if not (output := _run(engine, ["pull", *options, base], progress)):
        return base
    if has_fallback:
        progress(f"Cannot pull {base}; using {LOCAL_BASE}")
        return LOCAL_BASE
    wanted = f"{base} for {platform}" if platform else base
    raise InvalidError(
        "no_base_image",
        f"The base image {wanted} is not here and cannot be pulled: {_last(output)}.",
        "Name a Debian 13 image with --base, or make one with `make engine` in a checkout.",
    )


def _run(engine: Engine, arguments: list[str], progress: Progress) -> list[str]:
    """Run the engine. Return nothing if it succeeds, else the end of its output."""
    tail: deque[str] = deque(maxlen=_KEPT_LINES)
    with subprocess.Popen(
        [engine.executable, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        try:
            for line in filter(None, map(str.strip, process.stdout or ())):
                if _STEP.match(line):
                    tail.clear()
                    progress(line)
                tail.append(line)
        except BaseException:
            process.terminate()
            raise
    if process.returncode == 0:
        return []
    return list(tail) or [f"exit status {process.returncode}"]


def _last(output: list[str]) -> str:
    return output[-1].removeprefix("Error: ").rstrip(".")


def _build_error(output: list[str]) -> InvalidError | FailedError:
    if any("exec format error" in line.lower() for line in output):
        return InvalidError(
            "no_emulator",
            "This machine cannot run programs of the image's platform.",
            "Install qemu-user-static, or build on a machine of that platform.",
        )
    if any("CERTIFICATE_VERIFY_FAILED" in line for line in output):
        return InvalidError(
            "build_tls",
            "The build does not trust the certificate of the package index or of your proxy.",
            "Name your CA bundle with --pip-cert or PIP_CERT.",
        )
    # The engine's last line only names the step; the tool that failed says why.
    causes = [line[match.end() :] for line in output if (match := _CAUSE.search(line))]
    return FailedError(
        "build_failed",
        f"The image could not be built: {_last(causes[:1] or output)}.",
        "For the whole log, write the context with --context-only and build it with the engine.",
    )
