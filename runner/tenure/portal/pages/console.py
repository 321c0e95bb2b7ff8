"""The graphical console: its page, and the websocket that leads noVNC to the client's relay."""

import asyncio
from contextlib import suppress

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from tenure.api import ConsoleStream
from tenure.errors import RefusedError, TenureError
from tenure.model.caller import Caller
from tenure.portal import guards
from tenure.portal.pages.vms import look_up
from tenure.portal.passwords import password_for, seed_in_address
from tenure.portal.state import Portal
from tenure.portal.visit import Visit, session_of

SESSION_CHECK_SECONDS = 5.0

_REFUSED = 1008
_LONGEST_REASON = 123  # In bytes, by RFC 6455.


def show_console(visit: Visit) -> Response:
    vm, problem, seed = look_up(visit).vm, None, seed_in_address(visit)
    try:
        visit.client.open_console(str(vm.vmid), "vnc", dry_run=True)
    except TenureError as error:
        problem = error
    return visit.page(
        "console.html",
        vm=vm,
        problem=problem,
        has_novnc=visit.portal.novnc is not None,
        password=seed and password_for(visit, vm.name, seed),
    )


async def relay(socket: WebSocket) -> None:
    """Any site's script may open a websocket with this browser's cookies, so the origin counts."""
    portal: Portal = socket.app.state.portal
    caller = await _caller_of(portal, socket) if guards.is_own_origin(portal, socket) else None
    if caller is None:
        await socket.close(_REFUSED)
        return
    reason = ""
    try:
        site = await run_in_threadpool(portal.site)
        client, name = portal.reader(site, caller), socket.path_params["name"]
        console = await run_in_threadpool(client.open_console, name, "vnc")
        await socket.accept()
        async with console.connect() as stream:
            await _pass_bytes(portal, socket, stream, caller)
    except TenureError as error:
        reason = error.message.encode()[:_LONGEST_REASON].decode(errors="ignore")
    # The browser may be gone by now.
    with suppress(WebSocketDisconnect, RuntimeError):
        if socket.application_state is WebSocketState.CONNECTING:
            await socket.accept()  # A page cannot read why a handshake was refused.
        await socket.close(_REFUSED if reason else 1000, reason)


async def _pass_bytes(
    portal: Portal, socket: WebSocket, stream: ConsoleStream, caller: Caller
) -> None:
    """Until either side ends, or the session does."""

    async def to_guest() -> None:
        while data := (await socket.receive()).get("bytes"):
            await stream.write(data)

    async def to_browser() -> None:
        with suppress(WebSocketDisconnect):
            while data := await stream.read():
                await socket.send_bytes(data)

    async def watch_session() -> None:
        while await _caller_of(portal, socket) == caller:
            await asyncio.sleep(SESSION_CHECK_SECONDS)
        raise RefusedError("signed_out", "The console was closed, because your session has ended.")

    tasks = [asyncio.create_task(work()) for work in (to_guest, to_browser, watch_session)]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for task in ended:
        task.result()


async def _caller_of(portal: Portal, socket: WebSocket) -> Caller | None:
    try:
        session = await run_in_threadpool(lambda: session_of(portal, portal.site(), socket))
    except TenureError:
        return None
    return session[0] if session else None
