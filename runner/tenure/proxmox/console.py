"""Asks Proxmox for a guest's console, and connects to it. The ticket never leaves this module."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import quote, urlencode

from tenure.clock import Clock
from tenure.errors import FailedError
from tenure.model.sitefile import SiteFile
from tenure.proxmox.calls import Params
from tenure.proxmox.client import Proxmox
from tenure.proxmox.console_streams import ConsoleStream, LoginError, TerminalStream, VncStream
from tenure.proxmox.errors import rejects_tokens
from tenure.proxmox.guest import Guest, GuestRef
from tenure.proxmox.websocket import open_websocket

ConsoleKind = Literal["terminal", "vnc"]

_LOGIN_SECONDS = 15
_TASK_END_SECONDS = 5


@dataclass(frozen=True)
class Port:
    """It waits ten seconds for one connection, on the node that answered at `url`."""

    kind: ConsoleKind
    url: str
    upid: str
    user: str
    path: str = field(repr=False)
    login: Mapping[str, str] = field(repr=False)
    password: str = field(repr=False)
    """For the login inside the websocket."""


def serial_port(guest: Guest) -> str | None:
    slots = (f"serial{number}" for number in range(4))
    return next((slot for slot in slots if guest.text(slot) == "socket"), None)


def open_port(proxmox: Proxmox, ref: GuestRef, kind: ConsoleKind, serial: str | None) -> Port:
    """No other thread may use `proxmox` meanwhile, since that could move it to another URL."""
    params: Params = {"serial": serial}
    if kind == "vnc":
        params = {"websocket": True, "generate-password": True if ref.kind == "qemu" else None}
    api = proxmox.api
    answer = api.request("POST", (*ref.path, "vncproxy" if kind == "vnc" else "termproxy"), params)
    query = urlencode({"port": answer["port"], "vncticket": answer["ticket"]}, quote_via=quote)
    return Port(
        kind,
        api.url,
        answer["upid"],
        answer["user"],
        f"{'/'.join(map(str, ref.path))}/vncwebsocket?{query}",
        api.login_headers,
        answer.get("password") or answer["ticket"],
    )


async def connect(file: SiteFile, port: Port) -> ConsoleStream:
    """Raises `LoginError`, which `login_failure` can explain."""
    socket = await open_websocket(file.site.proxmox, file.ca_file, port.url, port.path, port.login)
    try:
        async with asyncio.timeout(_LOGIN_SECONDS):
            if port.kind == "vnc":
                screen = VncStream(socket)
                await screen.log_in(port.password)
                return screen
            terminal = TerminalStream(socket)
            await terminal.log_in(port.user, port.password)
            return terminal
    except BaseException as error:
        socket.transport.abort()
        if isinstance(error, TimeoutError):
            raise LoginError from None
        raise


def login_failure(proxmox: Proxmox, clock: Clock, port: Port, name: str) -> FailedError:
    """The websocket just closes, and only the task knows why."""
    ends = (proxmox.task_end(port.upid) for _ in clock.polls(_TASK_END_SECONDS))
    end = next(filter(None, ends), None)
    if end and rejects_tokens([end.exit_status, *proxmox.task_log(port.upid)]):
        return FailedError(
            "proxmox_too_old",
            "This Proxmox is too old to open a terminal for an API token.",
            f"The portal's graphical console works, and so does SSH: see `tenure show {name}`. "
            "An admin can upgrade to qemu-server 9.1.7 or 8.4.7, and pve-container 6.1.3 or 5.3.4.",
        )
    # The task's own words are left out: they can hold a command line or a ticket.
    return FailedError(
        "console_failed",
        f"Proxmox did not accept the login to the console of {name}.",
        f"Try again. An admin can find the cause in the log of the task {port.upid}",
    )
