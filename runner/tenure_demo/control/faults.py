"""Making things go wrong, and running a caller's code at an exact request.

`method` is a verb, "WRITE" or "*". `path` is a glob over the path below /api2/json, such as
"*/clone". A rule lets `skip` matching requests pass and then acts on `times` of them, or on all
if that is None. The rule that is returned counts them in `fired`.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from aiohttp import web

from tenure_demo.control.handle import Handle, on_loop
from tenure_demo.records import Request
from tenure_demo.standin.tasks import TaskFault
from tenure_demo.standin.transport import HangUpError, Rule

Callback = Callable[[Request], object]


class Faults(Handle):
    def before(
        self, method: str, path: str, callback: Callback, *, times: int | None = 1, skip: int = 0
    ) -> Rule:
        """Call back before the cluster acts. Only that request waits for the callback."""
        return self._add(Rule(method, path, self._in_thread(callback), times, skip), after=False)

    def after(
        self, method: str, path: str, callback: Callback, *, times: int | None = 1, skip: int = 0
    ) -> Rule:
        """Call back when the cluster has acted and has not yet answered."""
        return self._add(Rule(method, path, self._in_thread(callback), times, skip), after=True)

    def fail(
        self,
        method: str,
        path: str,
        status: int,
        message: str,
        *,
        html: bool = False,
        times: int | None = 1,
        skip: int = 0,
    ) -> Rule:
        """Answer with an error, or with a proxy's HTML page, and do nothing."""

        async def answer(_request: Request) -> web.Response:
            if html:
                return web.Response(status=status, text=message, content_type="text/html")
            return self._pve.refusal(status, message)

        return self._add(Rule(method, path, answer, times, skip), after=False)

    def drop_request(self, method: str, path: str, *, times: int | None = 1, skip: int = 0) -> Rule:
        """Close the connection and do nothing."""
        return self._add(Rule(method, path, _hang_up, times, skip), after=False)

    def lose_answer(self, method: str, path: str, *, times: int | None = 1, skip: int = 0) -> Rule:
        """Carry the request out, then close the connection."""
        return self._add(Rule(method, path, _hang_up, times, skip), after=True)

    @on_loop
    def fail_task(self, task_type: str, message: str, *, times: int | None = 1) -> None:
        """Tasks of this type, such as "qmstart", do nothing and end with `message`."""
        self._pve.task_faults.append(TaskFault(task_type, message, True, times))

    @on_loop
    def warn_task(self, task_type: str, message: str, *, times: int | None = 1) -> None:
        """Tasks of this type do their work, log `message` and end with `WARNINGS: 1`."""
        self._pve.task_faults.append(TaskFault(task_type, message, False, times))

    @contextlib.contextmanager
    def hold_tasks(self, task_type: str, *, queued: bool = False) -> Iterator[None]:
        """Keep tasks of this type running until the block ends.

        They hold their guest's config file, and a clone has its locked stub. With `queued` they
        have done nothing yet, so a clone's VMID is still free.
        """
        key, gate = (task_type, "queued" if queued else "working"), asyncio.Event()

        async def close() -> None:
            self._pve.gates[key] = gate

        async def reopen() -> None:
            self._pve.gates.pop(key).set()
            await asyncio.sleep(0)

        self._await(close())
        try:
            yield
        finally:
            self._await(reopen())

    def kill_task(self, upid: str) -> None:
        """Kill a running task's worker. A clone leaves its locked stub behind."""
        self._await(self._pve.kill_task(upid))

    @contextlib.contextmanager
    def hold_config_file(self, vmid: int) -> Iterator[None]:
        """Calls that need the guest's config file end with `can't lock file ... got timeout`."""
        self._await(self._pve.hold_config_lock(vmid, None))
        try:
            yield
        finally:
            self._loop.call_soon_threadsafe(self._pve.release_config_lock, vmid)

    @on_loop
    def set_quorum(self, quorate: bool) -> None:
        self._pve.quorate = quorate

    @on_loop
    def set_online(self, node: str, online: bool) -> None:
        self._pve.nodes[node]["online"] = online

    @on_loop
    def expire_tickets(self) -> None:
        self._pve.revoke_tickets()

    @on_loop
    def ignore_shutdown(self, vmid: int) -> None:
        """The VM's system no longer reacts to the power button."""
        self._existing(vmid).acpi = False

    @on_loop
    def set_agent(self, vmid: int, *, answers: bool = True, interfaces: Any = None) -> None:
        """Silence a VM's guest agent, or have it report `interfaces` instead of the truth."""
        vm = self._existing(vmid)
        vm.agent_hangs, vm.agent = not answers, interfaces

    @on_loop
    def clear_faults(self) -> None:
        """Forget every rule, hook and task fault."""
        for pending in (self._pve.rules_before, self._pve.rules_after, self._pve.task_faults):
            pending.clear()

    @on_loop
    def _add(self, rule: Rule, after: bool) -> Rule:
        (self._pve.rules_after if after else self._pve.rules_before).append(rule)
        return rule

    def _in_thread(self, callback: Callback) -> Callable[[Request], Any]:
        async def act(request: Request) -> None:
            done = asyncio.Event()

            def run() -> None:
                try:
                    callback(request)
                except BaseException as error:
                    self._pve.crashes.append(error)
                with contextlib.suppress(RuntimeError):  # the cluster was closed meanwhile
                    self._loop.call_soon_threadsafe(done.set)

            # Not a pool: any number of callbacks may block, and none may keep the process alive.
            threading.Thread(target=run, daemon=True).start()
            await done.wait()

        return act


async def _hang_up(_request: Request) -> None:
    raise HangUpError
