"""Runs one playbook through ansible-runner."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tenure.ansible_run import path_with_own_ansible, run_ansible
from tenure.ansible_text import inert_json
from tenure.errors import InvalidError
from tenure.launcher.isolation import Isolation
from tenure.launcher.runfolder import RunFolder
from tenure.sources import IMAGE_COLLECTIONS, collections_path, in_image

_SETTINGS = {
    "ANSIBLE_NOCOLOR": "1",
    "ANSIBLE_LOCALHOST_WARNING": "0",
    "ANSIBLE_INVENTORY_UNPARSED_WARNING": "0",
}
# Without a container, runner hands on, and records, every variable that it finds.
_INHERITED = ("HOME", "TMPDIR", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR", "PYTHONPATH")
# Runner would build its own settings on the caller's values of these.
_READ_BY_RUNNER = {
    "ANSIBLE_STDOUT_CALLBACK": "",
    "ANSIBLE_CALLBACK_PLUGINS": "",
    "ANSIBLE_HOST_KEY_CHECKING": "False",
    "AWX_LIB_DIRECTORY": "",
}
# Runner overwrites these, so they are its own even if the caller has them too.
_SET_BY_RUNNER = (
    "ANSIBLE_CACHE_PLUGIN",
    "ANSIBLE_CACHE_PLUGIN_CONNECTION",
    "ANSIBLE_RETRY_FILES_ENABLED",
    "AWX_ISOLATED_DATA_DIR",
    "RUNNER_OMIT_EVENTS",
    "RUNNER_ONLY_FAILED_EVENTS",
)


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False
    label: str | None = None
    """For SELinux: `Z` for this container alone, `z` for what containers share."""

    def option(self) -> str:
        if ":" in str(self.source):
            raise InvalidError(
                "bad_path",
                f"{self.source} cannot be mounted, because its path contains a colon.",
                "Move it.",
            )
        flags = ",".join(filter(None, ("rw" if self.writable else "ro", self.label)))
        return f"--volume={self.source}:{self.target}:{flags}"


@dataclass(frozen=True)
class Invocation:
    playbook: str
    variables: Mapping[str, Any]
    environment: Mapping[str, str]
    """Recorded in clear, so it holds no secret."""
    mounts: tuple[Mount, ...] = ()
    container_options: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments for ansible-runner."""
    on_event: Callable[[dict[str, Any]], bool] | None = None
    """Returns whether the event is to be kept."""


def run_playbook(
    folder: RunFolder, isolation: Isolation, invocation: Invocation, kill: Callable[[], bool]
) -> int:
    """Return the exit status. `kill` is asked ten times a second, and a yes is a SIGKILL."""
    folder.write(folder.runner, {})
    folder.write(folder.runner / "project", {})
    folder.write(folder.runner / "env", {"extravars": inert_json(invocation.variables)})
    environment = _SETTINGS | dict(invocation.environment)
    arguments: dict[str, Any] = {"quiet": True, **invocation.settings}
    if engine := isolation.engine:
        mounts = (mount.option() for mount in invocation.mounts)
        arguments |= {
            "process_isolation": True,
            "process_isolation_executable": engine.name,
            "container_image": isolation.image_id,
            "container_options": [*engine.run_options(), *invocation.container_options, *mounts],
        }
    else:
        environment = _READ_BY_RUNNER | environment | own_ansible(folder.runner / "home")
        # Ansible finds this before ~/.ansible.cfg. A user's own playbook runs in its own folder.
        folder.write(folder.runner / "project", {"ansible.cfg": ""})
    kept = (*_INHERITED, *environment, *_SET_BY_RUNNER)
    runner = run_ansible(
        folder.runner,
        environment,
        passes_on=lambda name: engine is not None or name in kept or name not in os.environ,
        kill=kill,
        on_event=invocation.on_event,
        ident=folder.job_id,
        playbook=invocation.playbook,
        **arguments,
    )
    return 1 if runner.rc is None else int(runner.rc)


def own_ansible(home: Path) -> dict[str, str]:
    """Use the Ansible that is installed with tenure, whatever the PATH and the home hold."""
    collections = [collections_path(), *([IMAGE_COLLECTIONS] if in_image() else [])]
    return {
        "PATH": path_with_own_ansible(),
        "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        "ANSIBLE_COLLECTIONS_PATH": os.pathsep.join(map(str, collections)),
        "ANSIBLE_HOME": str(home),
        "PYTHONWARNINGS": "ignore:DSA is deprecated",
    }
