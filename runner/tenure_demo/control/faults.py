"""Making things go wrong, and running a caller's code at an exact request.

`method` is a verb, "WRITE" or "*". `path` is a glob over the path below /api2/json, such as
"*/clone". A rule lets `skip` matching requests pass and then acts on `times` of them, or on all
if that is None. The rule that is returned counts them in `fired`.
"""

import asyncio
import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from aiohttp import web

from tenure_demo.control.handle import Handle, on_loop
from tenure_demo.records import NO_USER_NAME, NO_WORKER, Request
from tenure_demo.standin.base import Fault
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

    def delay(
        self, method: str, path: str, seconds: float, *, times: int | None = 1, skip: int = 0
    ) -> Rule:
        """Wait for real seconds before acting. Only that request waits."""

        async def wait(_request: Request) -> None:
            await asyncio.sleep(seconds)

        return self._add(Rule(method, path, wait, times, skip), after=False)

    @contextlib.contextmanager
    def hold_requests(self, method: str, path: str) -> Iterator[Rule]:
        """Leave matching requests without an answer until the block ends."""
        gate = asyncio.Event()

        async def wait(_request: Request) -> None:
            await gate.wait()

        try:
            yield self._add(Rule(method, path, wait, None, 0), after=False)
        finally:
            self._loop.call_soon_threadsafe(gate.set)

    @on_loop
    def hang_guest(self, vmid: int, seconds: float) -> Rule:
        """Each status call for this guest takes real seconds, in one of its node's three workers.

        Status calls for the node's other guests and for its tasks queue for those workers.
        """
        node, workers = self._existing(vmid).node, asyncio.Semaphore(3)

        async def queue(request: Request) -> None:
            async with workers:
                await asyncio.sleep(seconds if request.vmid == vmid else 0)

        return self._add(Rule("GET", f"/nodes/{node}/*/status*", queue, None, 0), after=False)

    @on_loop
    def fail_large_write(self, *, times: int | None = 1) -> None:
        """Writes of over 1,500 bytes get 500 `user name not set`, and do nothing.

        For a seeded share of them, use `tune(no_user_name_rate=0.1)`.
        """
        self._pve.faults[NO_USER_NAME] = Fault(times)

    @on_loop
    def fail_worker_start(self, task_type: str = "*", *, times: int | None = 1) -> None:
        """Calls that would start such a task get 500 `got no worker upid - start worker failed`.

        No task runs. A "qmcreate" or "vzcreate" has claimed its VMID by then, and leaves a config
        with `lock: create` outside the pool. For a seeded share, use `tune(no_worker_rate=0.02)`.
        """
        self._pve.faults[f"{NO_WORKER}:{task_type}"] = Fault(times)

    @on_loop
    def strikes(self) -> Counter[str]:
        """How often `NO_USER_NAME` and `NO_WORKER` have struck, on request or at random."""
        return self._pve.strikes.copy()

    @on_loop
    def fail_hotplug(self, key: str, *, times: int | None = 1) -> None:
        """A running VM refuses a change to a device, such as "net0": 400, and it stays pending."""
        self._pve.faults[f"hotplug:{key}"] = Fault(times)

    @on_loop
    def fail_pool_join(self, *, times: int | None = 1) -> None:
        """Creates and clones fail at their last step, joining the pool.

        A container stays whole outside the pool, and a new VM leaves its disks. A clone to
        another node leaves an unlocked config there, and one on the same node leaves nothing.
        """
        self._pve.faults["pool join"] = Fault(times)

    @on_loop
    def leave_disks(self, *, warns: bool = False, times: int | None = 1) -> None:
        """Destroys of VMs free no disk, log `Could not remove disk` for each, and end "OK".

        With `warns` they end with `WARNINGS: n`, as the newest Proxmox does. Parallel destroys
        lose disks by themselves after `tune(free_seconds=...)`. A cloud-init drive that stays
        fails the next clone to that VMID.
        """
        self._pve.faults["leave disks and warn" if warns else "leave disks"] = Fault(times)

    @contextlib.contextmanager
    def hold_storage_lock(self, storage: str, node: str = "pve1") -> Iterator[None]:
        """Clones, and allocating or freeing a VM's disk, time out on this storage's lock."""
        lock = self._pve.lock_of_storage(storage, node)
        self._await(lock.acquire())
        try:
            yield
        finally:
            self._loop.call_soon_threadsafe(lock.release)

    @on_loop
    def set_storage_online(self, storage: str, online: bool, *, probe_seconds: float = 0) -> None:
        """A dead storage refuses all use, and is listed with `active: 0`.

        It delays `GET /nodes/N/storage` by real `probe_seconds`, unless `content` leaves it out.
        """
        self._pve.storages[storage]["active"] = int(online)
        self._pve.probe_seconds[storage] = 0 if online else probe_seconds

    @on_loop
    def fail_task(
        self, task_type: str, message: str, *, log: Iterable[str] = (), times: int | None = 1
    ) -> None:
        """Tasks of this type, such as "qmstart", do nothing but `log`, and end with `message`."""
        self._pve.task_faults.append(TaskFault(task_type, message, True, Fault(times), tuple(log)))

    def fail_start_for_memory(self, *, times: int | None = 1) -> None:
        """Starts end with `QEMU exited with code 1`. Only the log has `Cannot allocate memory`."""
        cause = "kvm: cannot set up guest memory 'pc.ram': Cannot allocate memory"
        self.fail_task("qmstart", "start failed: QEMU exited with code 1", log=[cause], times=times)

    @on_loop
    def warn_task(self, task_type: str, message: str, *, times: int | None = 1) -> None:
        """Tasks of this type do their work, log `message` and end with `WARNINGS: 1`."""
        self._pve.task_faults.append(TaskFault(task_type, message, False, Fault(times)))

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
        """Forget every rule, hook and fault that was asked for. Rates stay."""
        self._pve.faults.clear()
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
