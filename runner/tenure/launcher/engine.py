"""Finds a working container engine, and says how to run a job in it."""

import json
import os
import shutil
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from tenure.errors import FailedError, InvalidError

CODE_HASH_LABEL = "tenure.code-hash"
BASE_LABEL = "tenure.base"

_CALL_SECONDS = 60
_HARDENING = (
    "--cap-drop=all",
    "--security-opt=no-new-privileges",
    "--read-only",
    "--tmpfs=/tmp:rw,nosuid,nodev,mode=1777",
    # A job runs the image that was inspected, never one that a registry offers under its name.
    "--pull=never",
    # ansible-runner keeps the output; the engine's log would be a second, unsealed copy.
    "--log-driver=none",
)


@dataclass(frozen=True)
class ImageInfo:
    """`id` is the digest of the image's configuration, which is the same under every engine."""

    id: str
    code_hash: str | None
    base: str | None
    architecture: str | None = None


@dataclass(frozen=True)
class Engine(ABC):
    """podman or Docker. A call that the engine does not answer raises InvalidError.

    Give ansible-runner `name`, not `executable`: it takes any other value for bubblewrap.
    """

    name: ClassVar[Literal["podman", "docker"]]
    _check_hint: ClassVar[str]

    executable: str
    _images: dict[str, ImageInfo] = field(default_factory=dict, repr=False, compare=False)

    @property
    @abstractmethod
    def rootless(self) -> bool:
        """Whether root in a container is the caller outside it."""

    @abstractmethod
    def storage_driver(self) -> str: ...

    @abstractmethod
    def end_container(self, name: str) -> None:
        """Kill and remove a container, if there is one, and return once it is gone."""

    @abstractmethod
    def _describe(self, image: str) -> dict[str, Any] | None:
        """Return the engine's own record of an image."""

    def inspect(self, image: str, *, refresh: bool = False) -> ImageInfo | None:
        """Describe a local image. One that was found is remembered, to spare a job the call."""
        if refresh:
            self._images.pop(image, None)
        if image not in self._images and (record := self._describe(image)):
            labels = (record.get("Config") or {}).get("Labels") or {}
            self._images[image] = ImageInfo(
                id="sha256:" + record["Id"].removeprefix("sha256:"),
                code_hash=labels.get(CODE_HASH_LABEL) or None,
                base=labels.get(BASE_LABEL),
                architecture=record.get("Architecture"),
            )
        return self._images.get(image)

    def run_options(self) -> list[str]:
        """Return ansible-runner's `container_options`, all but the network.

        They follow runner's own `--user` on the command line, and so replace it.
        """
        user = "0:0" if self.rootless else f"{os.geteuid()}:{os.getegid()}"
        return [*_HARDENING, f"--user={user}"]

    def options_to_share(self, file: Path) -> list[str]:
        """Return what lets a job write a file that its caller may write only through a group."""
        owner = file.stat()
        if owner.st_uid == os.geteuid():
            return []
        if self.name == "podman" and self.rootless:
            return ["--group-add=keep-groups"]
        return [f"--group-add={owner.st_gid}"]

    def _unusable(self, reason: object) -> InvalidError:
        message = f"{self.name} does not work: {str(reason).strip().rstrip('.')}."
        return InvalidError("engine_unusable", message, self._check_hint)

    def _await_removal(self, name: str) -> Iterator[None]:
        """Yield once for each attempt: `--rm` may be removing the container at the same time."""
        deadline = time.monotonic() + _CALL_SECONDS
        while time.monotonic() < deadline:
            yield
            time.sleep(0.1)
        raise FailedError(
            "container_stuck",
            f"The container {name} could not be ended.",
            f"Run `{self.name} rm --force {name}` to see why.",
        )


class Podman(Engine):
    name = "podman"
    _check_hint = "Make `podman info` work for this account."

    @property
    def rootless(self) -> bool:
        return os.geteuid() != 0

    def storage_driver(self) -> str:
        return self._output(self._call("info", "--format={{.Store.GraphDriverName}}"))

    def end_container(self, name: str) -> None:
        for _ in self._await_removal(name):
            self._call("rm", "--force", "--time=0", "--", name)
            exists = self._call("container", "exists", "--", name)
            if exists.returncode == 1:
                return
            self._output(exists)

    def _describe(self, image: str) -> dict[str, Any] | None:
        result = self._call("image", "inspect", "--", image)
        if result.returncode and "image not known" in result.stderr:
            return None
        try:
            return dict(json.loads(self._output(result))[0])
        except (ValueError, LookupError, TypeError) as error:
            raise self._unusable("its answer does not describe an image") from error

    def _call(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                [self.executable, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_CALL_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise self._unusable(error) from error

    def _output(self, result: subprocess.CompletedProcess[str]) -> str:
        if result.returncode:
            lines = result.stderr.strip().splitlines() or [f"exit status {result.returncode}"]
            raise self._unusable(lines[-1].removeprefix("Error: "))
        return result.stdout.strip()


class Docker(Engine):
    name = "docker"
    _check_hint = "Start the Docker daemon, and let this account use it (the group `docker`)."

    @property
    def rootless(self) -> bool:
        if os.geteuid() == 0:
            return False
        with self._client() as client:
            return "name=rootless" in (client.info().get("SecurityOptions") or ())

    def storage_driver(self) -> str:
        with self._client() as client:
            return str(client.info()["Driver"])

    def end_container(self, name: str) -> None:
        from docker.errors import APIError, NotFound

        with self._client() as client:
            for _ in self._await_removal(name):
                with suppress(APIError):
                    client.api.remove_container(name, force=True)
                try:
                    client.api.inspect_container(name)
                except NotFound:
                    return

    def _describe(self, image: str) -> dict[str, Any] | None:
        from docker.errors import NotFound

        with self._client() as client:
            try:
                return dict(client.api.inspect_image(image))
            except NotFound:
                return None

    @contextmanager
    def _client(self) -> Iterator[Any]:
        import docker

        try:
            with closing(docker.from_env(timeout=_CALL_SECONDS)) as client:
                yield client
        except docker.errors.APIError as error:
            raise self._unusable(error.explanation) from error
        except (docker.errors.DockerException, OSError) as error:
            raise self._unusable(f"its daemon cannot be reached ({_root_cause(error)})") from error


def find_engine(choice: Literal["auto", "podman", "docker"], image: str | None = None) -> Engine:
    """Return an engine that answers, preferring one that has `image`, and then podman."""
    kinds = [kind for kind in (Podman, Docker) if choice in ("auto", kind.name)]
    working: list[Engine] = []
    failures: list[InvalidError] = []
    for kind in kinds:
        if (executable := shutil.which(kind.name)) is None:
            continue
        engine = kind(executable)
        try:
            if image is None:
                engine.storage_driver()
            if image is None or engine.inspect(image):
                return engine
            working.append(engine)
        except InvalidError as error:
            failures.append(error)
    if working:
        return working[0]
    if failures:
        message = " ".join(failure.message for failure in failures)
        raise InvalidError("engine_unusable", message, failures[0].hint)
    names = " or ".join(kind.name for kind in kinds)
    raise InvalidError(
        "engine_missing",
        f"Jobs run in a container, but there is no {names} on the PATH.",
        f"Install {names}, or set `runner.engine: none` in the site file to run without isolation.",
    )


def _root_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error
