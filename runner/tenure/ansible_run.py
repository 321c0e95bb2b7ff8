"""The one place that starts ansible-runner."""

import os
import sys
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any


def run_ansible(
    folder: Path,
    environment: Mapping[str, str],
    *,
    passes_on: Callable[[str], bool],
    kill: Callable[[], bool],
    on_event: Callable[[dict[str, Any]], bool] | None,
    **arguments: Any,
) -> Any:
    """Run to the end, and return ansible-runner's `Runner`, which has `status`, `rc` and `stdout`.

    Runner would hand on, and record, every environment variable: `passes_on` chooses among them.
    `kill` is asked ten times a second, and a yes is a SIGKILL.
    """
    ansible_runner = import_runner()
    config = ansible_runner.RunnerConfig(
        private_data_dir=str(folder), envvars=dict(environment), **arguments
    )
    config.prepare()
    config.pexpect_timeout = 0.1
    config.env = {name: value for name, value in config.env.items() if passes_on(name)}
    runner = ansible_runner.Runner(config, cancel_callback=kill, event_handler=on_event)
    runner.run()
    return runner


@cache
def import_runner() -> ModuleType:
    """Only at first use: it is slow, and most commands start no playbook."""
    pexpect = import_module("pexpect")

    class Spawn(pexpect.spawn):  # type: ignore[misc, name-defined]
        def close(self, force: bool = True) -> None:
            # pexpect would pause for a tenth of a second, so that a process has time to end.
            if not self.isalive():
                self.ptyproc.delayafterclose = 0
            super().close(force)

    # ansible-runner has no setting for that pause, and keeps its child to itself.
    pexpect.spawn = Spawn  # type: ignore[attr-defined]
    return import_module("ansible_runner")


def path_with_own_ansible() -> str:
    """A PATH that finds the Ansible that is installed with tenure first."""
    return os.pathsep.join((str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)))
