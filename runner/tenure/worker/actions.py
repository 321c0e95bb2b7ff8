"""The collection's actions, from plain data to plain data."""

import logging
import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

from tenure.model.variables import VARIABLES
from tenure.worker.call import Call
from tenure.worker.results import stats, task_result
from tenure.worker.task import Task, read_vms, run_task

_API_LOG_VERBOSITY = 4

# A job would import these at first use. Here that happens once, before Ansible forks for each
# task, or in the standby while Ansible starts.
for _module in ("tenure.api.work", "tenure.proxmox.connection"):
    import_module(_module)


class _ApiLog(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        self._show(record.getMessage())


def perform(call: Call, show: Callable[[str], None]) -> dict[str, Any]:
    """Return the task's result. `show` prints a line in the playbook's output."""
    if call.verbosity >= _API_LOG_VERBOSITY:
        log = logging.getLogger("tenure")
        log.setLevel(logging.DEBUG)
        log.handlers, log.propagate = [_ApiLog(show)], False
    is_operation = "operation" in call.arguments
    given = call.play_vars | call.extra_vars if is_operation else {}
    task = Task(
        call.arguments,
        {name: value for name, value in given.items() if name in VARIABLES},
        call.extra_vars,
        os.environ,
        call.check_mode,
        lambda progress: show(f"{progress.vm}: {progress.text}"),
    )
    if call.action == "vm_info":
        return task_result(read_vms(task), with_diff=False)
    job_result = run_task(task)
    result = task_result(job_result, with_diff=call.diff_mode)
    if is_operation:
        data = stats(job_result, check_mode=task.check_mode)
        result["ansible_stats"] = {"data": data, "per_host": False, "aggregate": False}
        # Ansible takes no stats from a failed task, so the playbook's rescue publishes these.
        result["stats"] = data if job_result.error else {}
        show(data["tenure_summary"])
    return result
