"""The one place that starts ansible-runner."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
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
    from ansible_runner import Runner, RunnerConfig  # Slow, and most commands start no playbook.

    config = RunnerConfig(private_data_dir=str(folder), envvars=dict(environment), **arguments)
    config.prepare()
    config.pexpect_timeout = 0.1
    config.env = {name: value for name, value in config.env.items() if passes_on(name)}
    runner = Runner(config, cancel_callback=kill, event_handler=on_event)
    runner.run()
    return runner


def path_with_own_ansible() -> str:
    """A PATH that finds the Ansible that is installed with tenure first."""
    return os.pathsep.join((str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)))
