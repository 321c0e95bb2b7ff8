"""Joins this terminal to a console, and gives it back as it was however that ends."""

import asyncio
import os
import signal
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from tenure.api import Console, ConsoleStream
from tenure.errors import FailedError

Ending = Literal["user", "guest"]

_KEYBOARD = 0
_LEAVE = b"\x1d"  # Ctrl-]
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
# What a program in the guest may have left on: colours, a hidden cursor, the second screen,
# application keys, mouse reports and bracketed paste.
_RESET = b"\x1b[0m\x1b[?25h\x1b[?1047l\x1b[?1l\x1b>\x1b[?1000;1002;1003;1006;2004l\r\n"


def attach(console: Console, screen: int, on_connected: Callable[[], None]) -> Ending:
    """Return who ended it. `screen` is the descriptor that gets the guest's output."""
    earlier = {number: signal.getsignal(number) for number in _ENDING_SIGNALS}
    try:
        return asyncio.run(_attach(console, screen, on_connected))
    except asyncio.CancelledError:
        raise FailedError("cancelled", "Interrupted.") from None
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


async def _attach(console: Console, screen: int, on_connected: Callable[[], None]) -> Ending:
    loop, this = asyncio.get_running_loop(), asyncio.current_task()
    assert this
    for number in _ENDING_SIGNALS:
        # A hang-up can bring a second signal, which must not break off the cleaning up.
        loop.add_signal_handler(number, lambda: this.cancelling() or this.cancel())
    async with console.connect() as stream:
        on_connected()
        with _raw(screen):
            tasks = (
                asyncio.create_task(_pass_size(stream)),
                asyncio.create_task(_pass_keys(stream)),
                asyncio.create_task(_pass_output(stream, screen)),
            )
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
            # After a hang-up, every use of the terminal fails.
            with suppress(OSError):
                return done.pop().result()
            return "user"


@contextmanager
def _raw(screen: int) -> Iterator[None]:
    """Nothing may block on the terminal, or a stalled one would hold up the relay's checks."""
    modes = termios.tcgetattr(_KEYBOARD)
    blocking = {descriptor: os.get_blocking(descriptor) for descriptor in (_KEYBOARD, screen)}
    try:
        tty.setraw(_KEYBOARD, termios.TCSANOW)
        for descriptor in blocking:
            os.set_blocking(descriptor, False)
        yield
    finally:
        with suppress(OSError):
            if os.isatty(screen):
                os.write(screen, _RESET)
        for descriptor, blocked in blocking.items():
            os.set_blocking(descriptor, blocked)
        with suppress(termios.error):
            # Keys that were meant for the guest must not reach the caller's shell.
            termios.tcflush(_KEYBOARD, termios.TCIFLUSH)
            termios.tcsetattr(_KEYBOARD, termios.TCSANOW, modes)


async def _pass_size(stream: ConsoleStream) -> Ending:
    changed = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, changed.set)
    while True:
        changed.clear()
        columns, rows = os.get_terminal_size(_KEYBOARD)
        if columns and rows:
            await stream.resize(columns, rows)
        await changed.wait()


async def _pass_keys(stream: ConsoleStream) -> Ending:
    while True:
        try:
            typed = os.read(_KEYBOARD, 4096)
        except BlockingIOError:
            await _until_ready(_KEYBOARD, to_write=False)
            continue
        keys, leaves, _ = typed.partition(_LEAVE)
        await stream.write(keys)
        if leaves or not typed:
            return "user"
        await asyncio.sleep(0)  # Endless input must leave the checks their turn.


async def _pass_output(stream: ConsoleStream, screen: int) -> Ending:
    while data := await stream.read():
        while data:
            try:
                data = data[os.write(screen, data) :]
            except BlockingIOError:
                await _until_ready(screen, to_write=True)
    return "guest"


async def _until_ready(descriptor: int, *, to_write: bool) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    (loop.add_writer if to_write else loop.add_reader)(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        (loop.remove_writer if to_write else loop.remove_reader)(descriptor)
