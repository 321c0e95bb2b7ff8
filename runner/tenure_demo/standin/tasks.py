"""Tasks: how they run, how they are read, and what can be made to happen to them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from fakepve import PveError, TaskError
from fakepve.routing import param_error

from tenure_demo.standin.base import NODE, Base, Page, Values, route

Body = Callable[[], Awaitable[str | None]]


@dataclass
class TaskFault:
    """The next `times` tasks of a type end with `text` as their error, or log it as a warning."""

    type: str
    text: str
    fatal: bool
    times: int | None


class Tasks(Base):
    def __init__(self) -> None:
        super().__init__()
        self.task_faults: list[TaskFault] = []
        self.gates: dict[tuple[str, str], asyncio.Event] = {}
        self.workers: dict[str, asyncio.Task[None]] = {}

    async def task(
        self,
        node: str,
        task_type: str,
        vmid: int | str,
        user: str,
        body: Body,
        vm: Any = None,
        lock: bool = True,
        log: Iterable[str] = (),
    ) -> str:
        record = self._file_task(node, task_type, vmid, user, log)
        upid = record["upid"]
        self.workers[upid] = asyncio.create_task(self._work(record, body, vm if lock else None))
        # A task that waits for nothing has ended by the time its client first asks.
        await asyncio.sleep(0)
        return str(upid)

    def file_ended_task(self, node: str, task_type: str, vmid: int, user: str) -> None:
        record = self._file_task(node, task_type, vmid, user, ())
        record.update(status="stopped", exitstatus="OK", endtime=record["starttime"])

    def _file_task(
        self, node: str, task_type: str, vmid: int | str, user: str, log: Iterable[str]
    ) -> Values:
        upid, pid, started = self._upid(node, task_type, vmid, user)
        record = {"upid": upid, "node": node, "pid": pid, "pstart": pid * 7, "starttime": started}
        record |= {"type": task_type, "id": str(vmid), "user": user}
        record |= {"status": "running", "log": list(log)}
        self.tasks[upid] = record
        return record

    async def pass_gate(self, task_type: str, stage: str) -> None:
        if gate := self.gates.get((task_type, stage)):
            await gate.wait()

    async def kill_task(self, upid: str) -> None:
        """End a worker as SIGKILL would: it cleans nothing up."""
        worker = self.workers[upid]
        worker.cancel()
        await asyncio.wait([worker])

    async def _work(self, record: Values, body: Body, guest: Any) -> None:
        status = "unexpected status"
        try:
            status = await self._outcome(record, body, guest)
        except Exception as error:
            self.crashes.append(error)
        finally:
            if guest:
                self.release(guest, record["upid"])
            record.update(status="stopped", exitstatus=status, endtime=int(time.time()))
            del self.workers[record["upid"]]

    async def _outcome(self, record: Values, body: Body, guest: Any) -> str:
        task_type, log = record["type"], record["log"]
        fault = self._take_fault(task_type)
        try:
            await self.pass_gate(task_type, "queued")
            if guest:
                await self.acquire(guest, record["upid"])
            if task_type != "qmclone":  # a clone passes this gate itself, once its stub exists
                await self.pass_gate(task_type, "working")
            if guest and self.guest(guest.vmid) is not guest:
                self.find(guest.node, guest.vmid)
            if fault and fault.fatal:
                if task_type in ("qmcreate", "vzcreate"):
                    self.remove_guest(guest)
                raise TaskError(fault.text)
            log += (await body() or "").splitlines()
        except (PveError, TaskError) as error:
            log.append(f"TASK ERROR: {error}")
            return str(error)
        if fault:
            log += [f"WARN: {fault.text}", "TASK WARNINGS: 1"]
            return "WARNINGS: 1"
        log.append("TASK OK")
        return "OK"

    def _take_fault(self, task_type: str) -> TaskFault | None:
        for fault in self.task_faults:
            if fault.type == task_type and fault.times != 0:
                if fault.times:
                    fault.times -= 1
                return fault
        return None

    def _readable_task(self, values: Values, user: str) -> Values:
        task: Values | None = self.tasks.get(values["upid"])
        if task is None or task["node"] != values["node"]:
            raise param_error(upid="no such task")
        if not self._task_owner(user, task):
            self.require(user, f"/nodes/{task['node']}", "Sys.Audit")
        return task

    @route("GET", NODE + "/tasks/{upid}/status")
    async def _read_task(self, values: Values, user: str) -> Values:
        return _shown(self._readable_task(values, user), hidden="endtime")

    @route("GET", NODE + "/tasks/{upid}/log")
    async def _read_task_log(self, values: Values, user: str) -> Page:
        lines = self._readable_task(values, user)["log"] or ["no content"]
        return _page([{"n": n, "t": line} for n, line in enumerate(lines, 1)], values)

    @route("GET", NODE + "/tasks")
    async def _list_tasks(self, values: Values, user: str) -> Page:
        sees_all = self.allowed(user, f"/nodes/{values['node']}", "Sys.Audit")
        unwanted = {"archive": "running", "active": "stopped"}.get(values.get("source", "archive"))
        rows = [
            _shown(task, hidden="exitstatus") | {"status": task.get("exitstatus", "RUNNING")}
            for task in reversed(self.tasks.values())
            if task["node"] == values["node"]
            and task["status"] != unwanted
            and task["type"] == values.get("typefilter", task["type"])
            and task["id"] == str(values.get("vmid", task["id"]))
            and values.get("since", 0) <= task["starttime"] <= values.get("until", float("inf"))
            and (sees_all or self._task_owner(user, task))
        ]
        return _page(rows, values)


def _shown(task: Values, hidden: str) -> Values:
    shown = {key: value for key, value in task.items() if key not in ("log", hidden)}
    if "!" in task["user"]:
        shown["user"], shown["tokenid"] = task["user"].split("!")
    return shown


def _page(rows: list[Values], values: Values) -> Page:
    return Page(rows[values.get("start", 0) :][: values.get("limit", 50) or None], len(rows))
