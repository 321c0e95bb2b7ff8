"""What the actions share: they turn a task into plain data, and hand it to tenure's worker."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from .package import package_problem

_PLAY_VARS: Collection[str] = ()

try:
    from tenure.worker import standby
    from tenure.worker.call import Call

    if standby.is_started():
        # Only a launcher's playbooks have one, and they set no variables of their own.
        from tenure.worker.standby import perform
    else:
        from tenure.model.variables import VARIABLES
        from tenure.worker.actions import perform

        _PLAY_VARS = VARIABLES
except ImportError as error:
    _PROBLEM = package_problem(error)
else:
    _PROBLEM = package_problem(None)

display = Display()


class TenureAction(ActionBase):  # type: ignore[misc]
    """The check and the act are this one call.

    Extra vars outrank anything that a task registers, so a playbook that checked in one task and
    acted in the next could be talked out of its answer.
    """

    _requires_connection = False
    name: str

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        if _PROBLEM:
            return {"failed": True, "msg": _PROBLEM}
        result = perform(self._call(task_vars or {}), display.display)
        for warning in result.pop("warnings"):
            display.warning(warning)
        return result

    def _call(self, task_vars: dict[str, Any]) -> Call:
        task = self._task
        extra_vars = task.get_variable_manager().extra_vars
        # An extra var is somebody's answer and stays as typed. A play's own vars are code.
        play_vars = {
            name: self._templar.template(value)
            for name, value in task_vars.items()
            if name in _PLAY_VARS and name not in extra_vars and "operation" in task.args
        }
        return Call(
            self.name,
            _plain(task.args),
            _plain(play_vars),
            _plain(extra_vars),
            bool(task.check_mode),
            bool(task.diff),
            display.verbosity,
        )


def _plain(value: Any) -> Any:
    """Strip Ansible's own types. Dates and vaulted values become text."""
    return json.loads(json.dumps(value, default=str))
