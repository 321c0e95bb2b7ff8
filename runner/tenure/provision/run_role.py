"""Runs one of the site's steps on some VMs, as a play in an Ansible process of its own.

The action that starts it stays alive meanwhile, so it keeps the VMs' claims and removes their keys
at the end. No variable of the caller's reaches the play.
"""

import json
import logging
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Literal

from tenure.ansible_run import path_with_own_ansible, run_ansible
from tenure.ansible_text import inert_json, messages
from tenure.lifecycle.context import Context, Progress
from tenure.model.site import ProvisionStep
from tenure.model.vm import Vm
from tenure.provision.login import Login

log = logging.getLogger(__name__)

STEP_SECONDS = 3600

# As a host's name, each would mean something else to Ansible.
_RESERVED_NAMES = ("all", "ungrouped", "localhost")
_WITHHELD = ("PVE_", "TENURE_", "AWX_", "JOB_ID", "SSH_AUTH_SOCK")
_MOST_CHARACTERS = 300
_AWX_ROLES = "/runner/project/roles"


@dataclass(frozen=True)
class StepResult:
    outcome: Literal["ok", "changed", "failed"]
    cause: str = ""


def run_step(
    context: Context,
    name: str,
    step: ProvisionStep,
    logins: Sequence[Login],
    folder: Path,
    give_up: Callable[[], bool],
) -> dict[str, StepResult]:
    """Return a result for each VM, by its ID."""
    private = Path(mkdtemp(dir=folder))
    hosts = {_host_name(login.endpoint.vm): login for login in logins}
    variables = {host: login.host_variables() for host, login in hosts.items()}
    roles = [{"role": step.role, "vars": _typed(step.vars)}]
    (private / "hosts.json").write_text(inert_json({"all": {"hosts": variables}}))
    (private / "step.json").write_text(
        json.dumps([{"name": name, "hosts": "all", "become": True, "roles": roles}])
    )
    watch = _Watch(context, name, {host: login.endpoint.vm for host, login in hosts.items()})
    runner = run_ansible(
        private,
        _settings(context, private),
        passes_on=lambda key: key == "AWX_ISOLATED_DATA_DIR" or not key.startswith(_WITHHELD),
        kill=give_up,
        on_event=watch.see,
        playbook="step.json",
        inventory=str(private / "hosts.json"),
        forks=context.site.proxmox.parallel,
        timeout=STEP_SECONDS,
        quiet=True,
    )
    with runner.stdout as file:
        output = file.read()
    log.debug("%s", output)
    errors = messages(output, "ERROR")
    broke_off = {"canceled": "it was interrupted", "timeout": f"it took over {STEP_SECONDS} s"}
    cause = broke_off.get(runner.status) or next(iter(errors), "Ansible gave no result")
    return watch.results(cause)


class _Watch:
    """Turns the play's events into progress and results."""

    def __init__(self, context: Context, step: str, vms: dict[str, Vm]) -> None:
        self._context = context
        self._step = step
        self._vms = vms
        self._causes: dict[str, str] = {}
        self._totals: dict[str, Any] | None = None

    def see(self, event: dict[str, Any]) -> bool:
        kind, data = event.get("event"), event.get("event_data", {})
        if kind == "playbook_on_stats":
            self._totals = data
        elif vm := self._vms.get(data.get("host")):
            if kind == "runner_on_start":
                self._context.on_progress(Progress(vm.name, f"{self._step}: {data.get('task')}"))
            elif kind in ("runner_on_failed", "runner_on_unreachable"):
                self._causes[vm.id] = f'at "{data.get("task")}": {_why(data.get("res") or {})}'
        return False

    def results(self, otherwise: str) -> dict[str, StepResult]:
        def result(host: str, vm: Vm) -> StepResult:
            totals = self._totals or {}
            if host not in totals.get("processed", ()):
                return StepResult("failed", f"because {_shortened(otherwise)}")
            if host in totals["failures"] or host in totals["dark"]:
                return StepResult("failed", self._causes.get(vm.id, _shortened(otherwise)))
            return StepResult("changed" if host in totals["changed"] else "ok")

        return {vm.id: result(host, vm) for host, vm in self._vms.items()}


def _why(result: dict[str, Any]) -> str:
    failed = (item for item in result.get("results", ()) if isinstance(item, dict))
    result = next((item for item in failed if item.get("failed")), result)
    return _shortened(result.get("stderr") or result.get("msg") or "its output is hidden")


def _shortened(text: object) -> str:
    return " ".join(str(text).split())[:_MOST_CHARACTERS].rstrip(".")


def _host_name(vm: Vm) -> str:
    return f"{vm.name}_{vm.vmid}" if vm.name in _RESERVED_NAMES else vm.name


def _settings(context: Context, private: Path) -> dict[str, str]:
    settings = {
        "PATH": path_with_own_ansible(),
        # An outer ansible-runner has set these, and this one would wrap its own callback in itself.
        "ANSIBLE_STDOUT_CALLBACK": "default",
        "ANSIBLE_CALLBACK_PLUGINS": "",
        "ANSIBLE_NOCOLOR": "1",
        "ANSIBLE_VERBOSITY": "0",
        "ANSIBLE_PIPELINING": "1",
        "ANSIBLE_HOST_KEY_CHECKING": "1",
        "ANSIBLE_PYTHON_INTERPRETER": "auto_silent",
        "ANSIBLE_INVENTORY_ENABLED": "yaml",
        "ANSIBLE_INVENTORY_UNPARSED_FAILED": "1",
        # A shared connection is found by its address, which may have been another VM's.
        "ANSIBLE_SSH_CONTROL_PATH_DIR": str(private),
        "ANSIBLE_SSH_ARGS": "-o ControlMaster=auto -o ControlPersist=15s",
    }
    if context.caller.source == "awx":
        others = os.environ.get("ANSIBLE_ROLES_PATH", "/usr/share/ansible/roles")
        settings["ANSIBLE_ROLES_PATH"] = f"{_AWX_ROLES}{os.pathsep}{others}"
    return settings


def _typed(value: Any) -> Any:
    """The site file's values are all text, and a role expects booleans and numbers."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if isinstance(value, str) and re.fullmatch(r"true|false|0|-?[1-9][0-9]*", value):
        return json.loads(value)
    return value
