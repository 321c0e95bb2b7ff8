"""What is behind a console: an echo, a program on a pty, or a VNC server."""

import asyncio
import os
import termios
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from fakepve import TaskError

from tenure_demo.standin.console_wire import Wire

_IDLE_SECONDS = 300


async def echo(wire: Wire, name: str) -> None:
    """Runs nothing, so that the demo hands out no shell of its host."""
    wire.send(f"This console of {name} is a stand-in: it only repeats what you type.\r\n".encode())
    async for message in _messages(wire):
        if isinstance(message, bytes):
            wire.send(message.replace(b"\r", b"\r\n"))


async def program(wire: Wire, command: Sequence[str]) -> None:
    loop, (master, slave) = asyncio.get_running_loop(), os.openpty()
    process = await asyncio.create_subprocess_exec(*command, preexec_fn=lambda: os.login_tty(slave))
    os.close(slave)

    def pass_output() -> None:
        try:
            wire.send(os.read(master, 4096))
        except OSError:  # The program has ended.
            loop.remove_reader(master)
            wire.close()

    loop.add_reader(master, pass_output)
    try:
        async for message in _messages(wire):
            if isinstance(message, bytes):
                await asyncio.to_thread(os.write, master, message)
            else:
                termios.tcsetwinsize(master, message)
    finally:
        loop.remove_reader(master)
        os.close(master)
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def vnc_server(wire: Wire, address: tuple[str, int]) -> None:
    reader, writer = await asyncio.open_connection(*address)

    async def pass_output() -> None:
        with suppress(OSError):
            while data := await reader.read(65536):
                wire.send(data)
        wire.close()

    output = asyncio.create_task(pass_output())
    try:
        while data := await wire.received.read(65536):
            writer.write(data)
    finally:
        output.cancel()
        writer.close()


async def _messages(wire: Wire) -> AsyncIterator[bytes | tuple[int, int]]:
    """termproxy's input: keys, or a window's rows and columns."""
    received = wire.received

    async def number() -> int:
        return int((await received.readuntil(b":"))[:-1])

    try:
        while kind := await asyncio.wait_for(received.read(1), _IDLE_SECONDS):
            if kind == b"2":
                continue
            kind += await received.readexactly(1)
            if kind == b"0:":
                yield await received.readexactly(await number())
            elif kind == b"1:":
                columns = await number()
                yield await number(), columns
            else:
                raise ValueError(kind)
    except (ValueError, asyncio.IncompleteReadError):
        raise TaskError("invalid message") from None
