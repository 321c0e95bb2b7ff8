"""Tasks: how they run, how they are read, and what can be made to happen to them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from fakepve import PveError, TaskError
from fakepve.routing import param_error

from tenure_demo.records import NO_WORKER, ROOT
from tenure_demo.standin.base import (
    CURRENT_TASK,
    NODE,
    Base,
    Fault,
    Page,
    Values,
    route,
    split_token,
)

Body = Callable[[], Awaitable[str | None]]


@dataclass
class TaskFault:
    """Tasks of a type end with `text` as their error after `log`, or log it as a warning."""

    type: str
    text: str
    fatal: bool
    when: Fault
    log: tuple[str, ...] = ()


class Tasks(Base):
    def __init__(self) -> None:
        super().__init__()
        self.task_faults: list[TaskFault] = []
        self.gates: dict[tuple[str, str], asyncio.Event] = {}
        self.workers: dict[str, asyncio.Task[None]] = {}
        self.unlisted_tasks: set[str] = set()
        self.tasks_added_by_hand: set[str] = set()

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
        if user != ROOT:
            of_this_type = f"{NO_WORKER}:{task_type}"
            asked = self.faults.get(of_this_type, Fault()).times != 0
            fault = of_this_type if asked else f"{NO_WORKER}:*"
            self.refuse_at_times(NO_WORKER, self.settings.no_worker_rate, fault)
        record = self._add_task(node, task_type, vmid, user, log, self.now())
        upid = record["upid"]
        self.workers[upid] = asyncio.create_task(self._work(record, body, vm if lock else None))
        # A task that waits for nothing has ended by the time its client first asks.
        await asyncio.sleep(0)
        return str(upid)

    def add_ended_task(
        self,
        node: str,
        task_type: str,
        vmid: int | str,
        user: str = ROOT,
        started: int | None = None,
        exitstatus: str = "OK",
    ) -> None:
        record = self._add_task(node, task_type, vmid, user, (), started or self.now())
        record.update(status="stopped", exitstatus=exitstatus, endtime=record["starttime"])
        self.tasks_added_by_hand.add(record["upid"])

    def restore_task(self, upid: str, exitstatus: str) -> None:
        _, node, pid, pstart, started, task_type, vmid, user, _ = upid.split(":")
        record: Values = {
            "upid": upid,
            "node": node,
            "pid": int(pid, 16),
            "pstart": int(pstart, 16),
        }
        record |= {"type": task_type, "id": vmid, "user": user, "log": []}
        record |= {"starttime": int(started, 16), "endtime": int(started, 16)}
        self.tasks[upid] = record | {"status": "stopped", "exitstatus": exitstatus}
        self.tasks_added_by_hand.add(upid)

    def history_of(self, node: str) -> list[Values]:
        """The finished tasks that a node still lists, the last to end first."""
        ended = [
            task
            for task in reversed(self.tasks.values())
            if task["node"] == node
            and task["status"] == "stopped"
            and task["upid"] not in self.unlisted_tasks
        ]
        return sorted(ended, key=lambda task: -task["endtime"])[: self.settings.history_length]

    def _add_task(
        self,
        node: str,
        task_type: str,
        vmid: int | str,
        user: str,
        log: Iterable[str],
        started: int,
    ) -> Values:
        pid = next(self._pids)
        upid = f"UPID:{node}:{pid:08X}:{pid * 7:08X}:{started:08X}:{task_type}:{vmid}:{user}:"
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
        CURRENT_TASK.set(record)
        try:
            status = await self._outcome(record, body, guest)
        except Exception as error:
            self.crashes.append(error)
        finally:
            if guest:
                self.release(guest, record["upid"])
                if guest.status == "stopped":  # fakepve's own shutdowns leave the usage figures
                    guest.stats.clear()
            record.update(status="stopped", exitstatus=status, endtime=self.now())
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
                log += fault.log
                raise TaskError(fault.text)
            log += (await body() or "").splitlines()
            if task_type in ("qmsnapshot", "vzsnapshot"):  # fakepve went by this machine's clock
                snapshots = self.guest(int(record["id"])).snapshots
                next(reversed(snapshots.values()))["snaptime"] = self.now()
        except (PveError, TaskError) as error:
            has_code = isinstance(error, PveError) and error.status != 500
            text = f"{error.status} {error}" if has_code else str(error)
            log.append(f"TASK ERROR: {text}")
            return text
        if fault:
            log.append(f"WARN: {fault.text}")
        warnings = sum(line.startswith("WARN: ") for line in log)
        status = f"WARNINGS: {warnings}" if warnings else "OK"
        log.append(f"TASK {status}")
        return status

    def _take_fault(self, task_type: str) -> TaskFault | None:
        return next((x for x in self.task_faults if x.type == task_type and x.when.strikes()), None)

    @staticmethod
    def _task_owner(user: str, task: Values) -> bool:
        return user in (task["user"], split_token(task["user"])[0])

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

    @route("DELETE", NODE + "/tasks/{upid}")
    async def _abort_task(self, values: Values, user: str) -> None:
        task = self._readable_task(values, user)
        if not self._task_owner(user, task):
            self.require(user, f"/nodes/{task['node']}", "Sys.Modify")
        if task["upid"] in self.workers:
            await self.kill_task(task["upid"])

    @route("GET", NODE + "/tasks/{upid}/log")
    async def _read_task_log(self, values: Values, user: str) -> Page:
        lines = self._readable_task(values, user)["log"] or ["no content"]
        rows = [{"n": n, "t": line} for n, line in enumerate(lines, 1)]
        return _page(rows, values.get("start", 0), values.get("limit", 50) or None)

    @route("GET", NODE + "/tasks")
    async def _list_tasks(self, values: Values, user: str) -> Page:
        sees_all = self.allowed(user, f"/nodes/{values['node']}", "Sys.Audit")
        source, tasks = values.get("source", "archive"), []
        if source != "archive":
            running = [self.tasks[upid] for upid in reversed(self.workers)]
            tasks += [task for task in running if task["node"] == values["node"]]
        if source != "active":
            tasks += self.history_of(values["node"])
        rows = [
            _shown(task, hidden="exitstatus") | {"status": task.get("exitstatus", "RUNNING")}
            for task in tasks
            if task["type"] == values.get("typefilter", task["type"])
            and values.get("userfilter", "").lower() in split_token(task["user"])[0].lower()
            and task["id"] == str(values.get("vmid", task["id"]))
            and values.get("since", 0) <= task["starttime"] <= values.get("until", float("inf"))
            and (sees_all or self._task_owner(user, task))
        ]
        # Unlike in a log, a limit of 0 gives nothing.
        return _page(rows, values.get("start", 0), values.get("limit", 50))


def _shown(task: Values, hidden: str) -> Values:
    shown = {key: value for key, value in task.items() if key not in ("log", hidden)}
    user, token = split_token(task["user"])
    return shown | {"user": user, "tokenid": token} if token else shown


def _page(rows: list[Values], start: int, limit: int | None) -> Page:
    return Page(rows[start:][:limit], len(rows))
