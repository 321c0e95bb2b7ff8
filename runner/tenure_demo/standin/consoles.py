"""termproxy, vncproxy and vncwebsocket, with Proxmox's rules for tickets and their times."""

import asyncio
import itertools
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web
from fakepve import PveError, TaskError

from tenure_demo.standin import console_ends
from tenure_demo.standin.base import CONTAINER, VM, Values, kind_of, name_of, route, split_token
from tenure_demo.standin.console_wire import Wire
from tenure_demo.standin.tasks import Tasks
from tenure_demo.standin.transport import Transport

_PORT_SECONDS = 10
_TICKET_SECONDS = 40


@dataclass
class _Port:
    ticket: str
    user: str
    vmid: int
    number: int
    opened: int
    wire: asyncio.Future[Wire] = field(default_factory=asyncio.Future)


class Consoles(Transport, Tasks):
    def __init__(self) -> None:
        super().__init__()
        self.console_command: Sequence[str] = ()
        self.vnc_address: tuple[str, int] | None = None
        self.vnc_password = ""
        self.terminal_takes_tokens = True
        self.console_ports: dict[str, _Port] = {}
        self._port_numbers = itertools.cycle(range(5900, 6000))

    async def serve(self, http: web.BaseRequest) -> web.Response:
        response = await super().serve(http)
        is_upgrade = http.path.endswith("/vncwebsocket") and "Sec-WebSocket-Key" in http.headers
        if is_upgrade and response.status == 200 and http.transport:
            port = self.console_ports[http.query["vncticket"]]
            if port.wire.done() or self.now() - port.opened > _PORT_SECONDS:
                http.transport.abort()  # Nothing listens on the port any more.
            else:
                port.wire.set_result(wire := Wire(http))
                await wire.run()
                http.protocol.connection_lost(None)
        return response

    @route("POST", VM + "/termproxy")
    @route("POST", CONTAINER + "/termproxy")
    async def _open_terminal(self, values: Values, user: str) -> Values:
        guest = self._console_guest(values)

        async def session(wire: Wire, port: _Port) -> None:
            line = await asyncio.wait_for(wire.received.readline(), _PORT_SECONDS)
            if split_token(user)[1] and not self.terminal_takes_tokens:
                self.log(f"username: value '{user}' does not look like a valid user name")
                raise TaskError("command '/usr/bin/termproxy' failed: exit code 1")
            if line != f"{user}:{port.ticket}\n".encode():
                raise TaskError("authentication request failed")
            wire.send(b"OK")
            if kind_of(guest) == "qemu" and not guest.config.get(values.get("serial", "serial0")):
                wire.send(b"unable to find a serial interface\r\n")
            elif guest.status != "running":
                wire.send(f"VM {guest.vmid} not running\r\n".encode())
            elif self.console_command:
                await console_ends.program(wire, self.console_command)
            else:
                await console_ends.echo(wire, str(name_of(guest)))

        return await self._listen(guest, user, session)

    @route("POST", VM + "/vncproxy")
    @route("POST", CONTAINER + "/vncproxy")
    async def _open_screen(self, values: Values, user: str) -> Values:
        guest = self._console_guest(values)

        async def session(wire: Wire, _port: _Port) -> None:
            if guest.status != "running" or not self.vnc_address:
                raise TaskError("Failed to run vncproxy.")
            await console_ends.vnc_server(wire, self.vnc_address)

        password = self.vnc_password or secrets.token_hex(4)
        answer = await self._listen(guest, user, session, f"{password}:")
        return answer | {"password": password, "cert": ""}

    @route("GET", VM + "/vncwebsocket")
    @route("GET", CONTAINER + "/vncwebsocket")
    async def _check_console_ticket(self, values: Values, user: str) -> Values:
        port = self.console_ports.get(values["vncticket"])
        asked = (user, int(values["vmid"]), int(values["port"]))
        is_bound = port and (port.user, port.vmid, port.number) == asked
        if not port or not is_bound or self.now() - port.opened > _TICKET_SECONDS:
            raise PveError(401, "permission denied - invalid PVEVNC ticket")
        self._console_guest(values)
        return {"port": str(port.number)}

    def _console_guest(self, values: Values) -> Any:
        guest = self.guest(int(values["vmid"]))
        if guest is None or guest.node != values["node"]:
            file = f"nodes/{values['node']}/qemu-server/{values['vmid']}.conf"
            raise PveError(500, f"Configuration file '{file}' does not exist")
        return guest

    async def _listen(
        self,
        guest: Any,
        user: str,
        session: Callable[[Wire, _Port], Awaitable[None]],
        prefix: str = "",
    ) -> Values:
        # A real ticket ends in Base64, whose + / and = a client must encode.
        ticket = f"{prefix}PVEVNC:{self.now():08X}::{secrets.token_hex(24)}+/=="
        port = _Port(ticket, user, guest.vmid, next(self._port_numbers), self.now())
        self.console_ports[ticket] = port

        async def body() -> None:
            try:
                wire = await asyncio.wait_for(port.wire, _PORT_SECONDS)
                try:
                    await session(wire, port)
                finally:
                    wire.close()
            except TimeoutError:
                raise TaskError("connection timed out") from None

        upid = await self.task(guest.node, "vncproxy", guest.vmid, user, body)
        return {"user": user, "ticket": ticket, "port": str(port.number), "upid": upid}
