"""The relay between a caller and a guest's console.

    console = await asyncio.to_thread(client.open_console, "web1", "vnc")
    async with console.connect() as stream:
        ...  # await stream.read(), stream.write(data) and stream.resize(columns, rows)

A "terminal" carries keys and the guest's output. A "vnc" stream is an RFB 3.8 server that asks for
no password, so a viewer's bytes can be passed on as they are. Neither shows a ticket of Proxmox's.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from functools import partial
from typing import TypeVar

from tenure.errors import FailedError, RefusedError, TenureError
from tenure.lifecycle import guest_match
from tenure.lifecycle.console_slots import ConsoleSlot
from tenure.lifecycle.context import Context
from tenure.lifecycle.planning.planning import resolve_vm
from tenure.model.owners import not_listed
from tenure.model.request import request_for
from tenure.model.vm import State, Vm
from tenure.policy import lease
from tenure.proxmox import console, privileges
from tenure.proxmox.console import ConsoleKind, Port
from tenure.proxmox.console_streams import ConsoleStream, LoginError
from tenure.proxmox.guest import GuestRef

T = TypeVar("T")

CHECK_SECONDS = 10.0
UNCHECKED_SECONDS = 50.0
"""How long a console stays open while the site file, the ledger or the cluster cannot be read."""


def open_console(
    context: Context, name: str, kind: ConsoleKind = "terminal", *, dry_run: bool = False
) -> "Console":
    """Check all that can be checked without connecting. `dry_run` leaves a refusal unrecorded."""
    vm = _usable_vm(context, name)
    with context.ledger.read() as db:
        ConsoleSlot(context, vm, kind).check_room(db)
    proxmox = context.proxmox
    guest = guest_match.find(proxmox, vm)
    privileges.require_optional(proxmox, context.site.proxmox, privileges.CONSOLE, vm.vmid)
    guest_match.check_running(proxmox, vm, guest)
    serial = None
    if kind == "terminal" and not guest.is_container:
        serial = console.serial_port(proxmox.guest_in_force(guest.ref))
        if serial is None:
            raise _no_serial_port(vm, is_pending=bool(console.serial_port(guest)))
    return Console(context, vm, kind, guest.ref, serial)


class Console:
    """A console that the caller may use. It holds nothing until `connect`, which works once."""

    def __init__(
        self, context: Context, vm: Vm, kind: ConsoleKind, ref: GuestRef, serial: str | None
    ) -> None:
        self.vm = vm
        self.kind = kind
        # A copy has a connection of its own, which no other thread can move to another node.
        self._context = replace(context, shared=None)
        self._ref = ref
        self._serial = serial
        self._slot = ConsoleSlot(context, vm, kind)
        # One thread, so that the end is recorded after the start even if the task is cancelled.
        self._thread = ThreadPoolExecutor(1, "console")
        self._ended_by: TenureError | None = None

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[ConsoleStream]:
        """Open the console for the length of the block, and audit its start and its end.

        Once the caller has lost the VM the stream ends, and leaving the block raises the reason.
        """
        try:
            stream = await self._log_in(await self._in_thread(self._begin))
            watching = asyncio.create_task(self._watch(stream))
            try:
                yield stream
            finally:
                watching.cancel()
                await stream.close()
            if self._ended_by:
                raise self._ended_by
        except TenureError as error:
            self._ended_by = error
            raise
        finally:
            ending = self._in_thread(self._end)
            self._thread.shutdown(wait=False)
            await asyncio.shield(ending)

    def _in_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._thread.submit(work))

    def _begin(self) -> Port:
        try:
            self._slot.take()
        except RefusedError as refusal:
            refusal.vms = [self.vm.name]
            self._context.audit_refusal("console", refusal)
            raise
        port = console.open_port(self._context.proxmox, self._ref, self.kind, self._serial)
        # Proxmox goes by the VMID alone, which another guest may have taken since the first look.
        self._check()
        return port

    async def _log_in(self, port: Port) -> ConsoleStream:
        context = self._context
        try:
            return await console.connect(context.file, port)
        except LoginError:
            why = partial(console.login_failure, context.proxmox, context.clock, port, self.vm.name)
            raise await self._in_thread(why) from None

    def _end(self) -> None:
        with closing(self._context.proxmox):
            self._slot.give_up(self._ended_by)

    async def _watch(self, stream: ConsoleStream) -> None:
        """Proxmox never checks an open console again. Any way out of here closes it."""
        now, trouble = asyncio.get_running_loop().time, ""
        try:
            async with asyncio.timeout(UNCHECKED_SECONDS) as limit:
                while True:
                    await asyncio.sleep(CHECK_SECONDS)
                    await stream.keep_alive()
                    began = now()
                    try:
                        await self._in_thread(self._check)
                    except (RefusedError, guest_match.LostError):
                        raise
                    except TenureError as error:
                        trouble = f" {error.message}"
                    else:
                        trouble = ""
                        limit.reschedule(began + UNCHECKED_SECONDS)
        except TenureError as error:
            error.message = f"The console was closed. {error.message}"
            self._ended_by = error
        except Exception:
            message = (
                "The console was closed, "
                f"because tenure cannot check that you may still use it.{trouble}"
            )
            self._ended_by = FailedError("console_unchecked", message, "Open it again.")
        stream.cut()

    def _check(self) -> None:
        """With the site file and the ledger as they are now."""
        first = self._context
        context = replace(first, file=first.file.reloaded())
        permissions = context.permissions
        permissions.check_caller("console")
        if first.site.lists(permissions.user) and not context.site.lists(permissions.user):
            raise not_listed(permissions.site, permissions.user)
        vm = _usable_vm(context, str(self.vm.vmid))
        if vm.id != self.vm.id:
            raise permissions.no_such_vm(self.vm.name)
        guest_match.find(first.proxmox, vm)
        if not self._slot.renew():
            raise RefusedError(
                "console_lapsed",
                "The console's process was suspended for too long.",
                "Open it again.",
            )


def _usable_vm(context: Context, name: str) -> Vm:
    with context.ledger.read() as db:
        vm = resolve_vm(db, context.permissions, request_for(name), or_shared=True)
    if vm.state is State.LOST:
        raise guest_match.LostError(vm)
    if vm.state is State.DELETING:
        raise RefusedError("deleting", f"{vm.name} is being deleted.")
    lease.check_may_run(vm, context.clock.now())
    return vm


def _no_serial_port(vm: Vm, *, is_pending: bool) -> FailedError:
    hint = (
        f"It gets one at its next start: run `tenure reboot {vm.name}`."
        if is_pending
        else f"The portal's graphical console works, and so does SSH: see `tenure show {vm.name}`. "
        "An admin can add a port with the raw option serial0=socket."
    )
    return FailedError("no_serial_port", f"{vm.name} has no serial port.", hint)
