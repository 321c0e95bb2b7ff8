"""Waits for a VM's SSH server."""

import socket
from collections.abc import Callable
from typing import TypeVar

from tenure.errors import FailedError
from tenure.lifecycle.context import Context, Progress
from tenure.lifecycle.execution.step_runner import CancelledError
from tenure.model.vm import Vm
from tenure.provision.endpoint import Endpoint, NoAddressError, locate

T = TypeVar("T")

SSH_SECONDS = 300
MOST_AT_ONCE = 64

_LONGEST_PAUSE = 3


class NotReadyError(FailedError):
    """More time may mend it."""


def await_ssh(context: Context, vm: Vm, seconds: int | None, then: Callable[[Endpoint], T]) -> T:
    """Call `then` once the server answers, and again for as long as it raises NotReadyError."""
    seconds = seconds or SSH_SECONDS
    context.on_progress(Progress(vm.name, "waiting for SSH"))
    for _ in context.clock.polls(seconds, longest_pause=_LONGEST_PAUSE):
        if context.cancelled():
            raise CancelledError
        try:
            endpoint = locate(context, vm)
            _greet(endpoint)
            return then(endpoint)
        except (NoAddressError, NotReadyError) as error:
            last = error
    raise FailedError(last.code, f"{last.message.removesuffix('.')}, after {seconds} s.", last.hint)


def _greet(endpoint: Endpoint) -> None:
    try:
        with socket.create_connection((endpoint.address, endpoint.vm.ssh_port), 3) as connection:
            if b"SSH-" in connection.recv(1024):
                return
        why = "something else answers"
    except OSError as error:
        why = str(error.strerror or error).lower()
    raise NotReadyError(
        "no_ssh",
        f"{endpoint.vm.name} runs, but SSH does not answer at {endpoint} ({why}).",
        "See its console in Proxmox, or allow it more time with --timeout.",
    )
