"""The two protocols that run inside a console's websocket: Proxmox's terminal, and VNC."""

import asyncio
import struct
from contextlib import suppress

from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
from cryptography.hazmat.primitives.ciphers import Cipher, modes
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

# Proxmox drops a connection that sends a frame of more than 128 KiB.
_CHUNK_BYTES = 32 * 1024
_RFB_VERSION = b"RFB 003.008\n"
_NO_LOGIN, _PASSWORD_LOGIN = 1, 2
_LOGIN_OK = bytes(4)


class LoginError(Exception):
    """The other end did not let us in. The log of its task may say why."""


class ConsoleStream:
    """A console's bytes in both directions. One task may read while another writes."""

    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket
        self._unread = b""
        self._is_cut = False

    async def read(self) -> bytes:
        """The next bytes from the guest, or none once the console has ended."""
        data, self._unread = self._unread, b""
        with suppress(ConnectionClosed):
            while not data:
                data = await self._socket.recv(decode=False)
        return b"" if self._is_cut else data

    async def write(self, data: bytes) -> None:
        """Send bytes of any length. After the console's end they are dropped."""
        for start in range(0, len(data), _CHUNK_BYTES):
            await self._send(self._framed(data[start : start + _CHUNK_BYTES]))

    async def resize(self, columns: int, rows: int) -> None:
        """Tell a terminal the size of its window. VNC does that within its own bytes."""

    async def keep_alive(self) -> None:
        """For the relay, which calls it often enough."""

    def cut(self) -> None:
        """End it at once, whatever its reader and its writer are waiting for."""
        self._is_cut = True
        self._socket.transport.abort()

    async def close(self) -> None:
        await self._socket.close()

    def _framed(self, data: bytes) -> bytes:
        return data

    async def _send(self, message: bytes) -> None:
        with suppress(ConnectionClosed):
            await self._socket.send(message)

    async def _read_exactly(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := await ConsoleStream.read(self)):
                raise LoginError
            data += more
        self._unread = data[count:]
        return data[:count]


class TerminalStream(ConsoleStream):
    async def log_in(self, user: str, ticket: str) -> None:
        await self._send(f"{user}:{ticket}\n".encode())
        if await self._read_exactly(2) != b"OK":
            raise LoginError

    async def resize(self, columns: int, rows: int) -> None:
        await self._send(b"1:%d:%d:" % (columns, rows))

    async def keep_alive(self) -> None:
        """Proxmox ends a terminal that has been silent for five minutes."""
        await self._send(b"2")

    def _framed(self, data: bytes) -> bytes:
        return b"0:%d:%b" % (len(data), data)


class VncStream(ConsoleStream):
    """RFB 3.8 (RFC 6143) from its first byte, as a server that asks for no password.

    The password is used here, so that the viewer gets nothing that works without the relay.
    """

    def __init__(self, socket: ClientConnection) -> None:
        super().__init__(socket)
        self._greeting = b""
        """What the viewer has sent of its version and its choice of login."""
        self._replies = asyncio.Queue[bytes]()
        self._replies.put_nowait(_RFB_VERSION)
        self._is_greeted = False

    async def log_in(self, password: str) -> None:
        if not (await self._read_exactly(len(_RFB_VERSION))).startswith(b"RFB "):
            raise LoginError
        await self._send(_RFB_VERSION)
        (count,) = await self._read_exactly(1)
        if _PASSWORD_LOGIN not in await self._read_exactly(count):
            raise LoginError
        await self._send(bytes([_PASSWORD_LOGIN]))
        await self._send(_response(password, await self._read_exactly(16)))
        if await self._read_exactly(4) != _LOGIN_OK:
            raise LoginError

    async def read(self) -> bytes:
        if self._is_greeted:
            return await super().read()
        reply = await self._replies.get()
        self._is_greeted = reply in (_LOGIN_OK, b"")
        return reply

    async def write(self, data: bytes) -> None:
        expected, had = _RFB_VERSION + bytes([_NO_LOGIN]), len(self._greeting)
        if had < len(expected):
            self._greeting += data[: len(expected) - had]
            data = data[len(expected) - had :]
            if not expected.startswith(self._greeting):
                self.cut()
                return
            if had < len(_RFB_VERSION) <= len(self._greeting):
                self._replies.put_nowait(struct.pack("BB", 1, _NO_LOGIN))
            if self._greeting == expected:
                self._replies.put_nowait(_LOGIN_OK)
        await super().write(data)

    def cut(self) -> None:
        super().cut()
        self._replies.put_nowait(b"")


def _response(password: str, challenge: bytes) -> bytes:
    """VNC's key is the first 8 bytes, each with its bits reversed. DES is 3DES with one key."""
    key = bytes(int(f"{byte:08b}"[::-1], 2) for byte in password.encode()[:8].ljust(8, b"\0"))
    return Cipher(TripleDES(key * 3), modes.ECB()).encryptor().update(challenge)
