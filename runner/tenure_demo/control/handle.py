"""Crossing from a caller's thread to the stand-in's event loop."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

from tenure_demo.records import USER
from tenure_demo.standin import StandIn

_P = ParamSpec("_P")
_T = TypeVar("_T")
_H = TypeVar("_H", bound="Handle")


class Handle:
    def __init__(self, pve: StandIn, loop: asyncio.AbstractEventLoop) -> None:
        self._pve = pve
        self._loop = loop
        self.user = USER

    def _await(self, coroutine: Coroutine[Any, Any, _T]) -> _T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(timeout=60)

    def _existing(self, vmid: int) -> Any:
        if (guest := self._pve.guest(vmid)) is None:
            raise KeyError(f"no guest has VMID {vmid}")
        return guest


def on_loop(method: Callable[Concatenate[_H, _P], _T]) -> Callable[Concatenate[_H, _P], _T]:
    """Run a handle's method between two steps of the server, whichever thread calls it."""

    @functools.wraps(method)
    def crossing(handle: _H, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        async def call() -> _T:
            return method(handle, *args, **kwargs)

        if _running_loop() is handle._loop:
            return method(handle, *args, **kwargs)
        return handle._await(call())

    return crossing


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
