"""What the actions share: they turn a task into plain data, and a result into Ansible's."""

from __future__ import annotations

import json
import logging
import os
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from .package import package_problem

try:
    from tenure.api import Progress
    from tenure.model.variables import VARIABLES
    from tenure.worker.results import stats, task_result
    from tenure.worker.task import Task, read_vms, run_task
except ImportError as error:
    _PROBLEM = package_problem(error)
else:
    _PROBLEM = package_problem(None)

display = Display()


class _ApiLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        display.display(record.getMessage())


class TenureAction(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        if _PROBLEM:
            return {"failed": True, "msg": _PROBLEM}
        if display.verbosity >= 4:
            log = logging.getLogger("tenure")
            log.setLevel(logging.DEBUG)
            log.handlers, log.propagate = [_ApiLog()], False
        result = self.act(self._plain_task(task_vars or {}))
        for warning in result.pop("warnings"):
            display.warning(warning)
        return result

    def act(self, task: Task) -> dict[str, Any]:
        raise NotImplementedError

    def _plain_task(self, task_vars: dict[str, Any]) -> Task:
        extra_vars = self._task.get_variable_manager().extra_vars
        # An extra var is somebody's answer and stays as typed. A play's own vars are code.
        variables = {
            name: extra_vars[name] if name in extra_vars else self._templar.template(value)
            for name, value in task_vars.items()
            if name in VARIABLES and "operation" in self._task.args
        }
        return Task(
            _plain(self._task.args),
            _plain(variables),
            _plain(extra_vars),
            os.environ,
            bool(self._task.check_mode),
            _say,
        )


class ChangeVms(TenureAction):
    """The check and the act are this one call.

    Extra vars outrank anything that a task registers, so a playbook that checked in one task and
    acted in the next could be talked out of its answer.
    """

    def act(self, task: Task) -> dict[str, Any]:
        report = run_task(task)
        result = task_result(report, with_diff=bool(self._task.diff))
        if "operation" in task.arguments:
            data = stats(report, rehearsed=task.check_mode)
            result["ansible_stats"] = {"data": data, "per_host": False, "aggregate": False}
            # Ansible takes no stats from a failed task, so the playbook's rescue publishes these.
            result["stats"] = data if report.error else {}
            display.display(data["tenure_summary"])
        return result


class ReadVms(TenureAction):
    def act(self, task: Task) -> dict[str, Any]:
        return task_result(read_vms(task), with_diff=False)


def _say(progress: Progress) -> None:
    display.display(f"{progress.vm}: {progress.text}")


def _plain(value: Any) -> Any:
    """Strip Ansible's own types. Dates and vaulted values become text."""
    return json.loads(json.dumps(value, default=str))
