"""The server's end of a console's websocket, as strict about frames as pveproxy is."""

import asyncio
from contextlib import suppress

from aiohttp import web
from websockets.frames import Frame, Opcode
from websockets.utils import accept_key, apply_mask

_LARGEST_FRAME = 128 * 1024
_LAST_FRAME, _RESERVED_BITS, _MASKED = 0x80, 0x70, 0x80


class Wire:
    """Takes the connection over from aiohttp, which would join fragments and so hide them."""

    def __init__(self, http: web.BaseRequest) -> None:
        assert http.transport
        self.received = asyncio.StreamReader()
        """The client's bytes without their frames, as the program behind the port gets them."""
        self._frames = asyncio.StreamReader()
        self._transport = http.transport
        self._transport.set_protocol(asyncio.StreamReaderProtocol(self._frames))
        head = (
            *("HTTP/1.1 101 Switching Protocols", "Upgrade: websocket", "Connection: upgrade"),
            f"Sec-WebSocket-Accept: {accept_key(http.headers['Sec-WebSocket-Key'])}",
            f"Sec-WebSocket-Protocol: {http.headers.get('Sec-WebSocket-Protocol', 'binary')}",
        )
        self._transport.write("\r\n".join((*head, "", "")).encode())

    def send(self, data: bytes, opcode: Opcode = Opcode.BINARY) -> None:
        if not self._transport.is_closing():
            self._transport.write(Frame(opcode, data).serialize(mask=False))

    def close(self) -> None:
        """pveproxy sends no close frame."""
        self._transport.close()

    async def run(self) -> None:
        """Until the client leaves or breaks a rule."""
        try:
            with suppress(asyncio.IncompleteReadError, OSError):
                while await self._take_frame():
                    pass
        finally:
            self.received.feed_eof()
            self.close()

    async def _take_frame(self) -> bool:
        read = self._frames.readexactly
        first, second = await read(2)
        length = second & ~_MASKED
        if length >= 126:
            length = int.from_bytes(await read(2 if length == 126 else 8))
        is_plain = first & _LAST_FRAME and not first & _RESERVED_BITS
        if not is_plain or not second & _MASKED or length > _LARGEST_FRAME:
            return False
        mask = await read(4)
        payload, opcode = apply_mask(await read(length), mask), first & 0x0F
        if opcode in (Opcode.TEXT, Opcode.BINARY):
            self.received.feed_data(payload)
        elif opcode == Opcode.PING:
            self.send(payload, Opcode.PONG)
        return opcode in (Opcode.TEXT, Opcode.BINARY, Opcode.PING, Opcode.PONG)
