"""Waits for a VM's SSH server."""

import socket
from collections.abc import Callable
from typing import TypeVar

from tenure.errors import FailedError
from tenure.lifecycle.context import CancelledError, Context, Progress
from tenure.model.vm import Vm
from tenure.provision.endpoint import Endpoint, NoAddressError, locate

T = TypeVar("T")

SSH_SECONDS = 300
MOST_AT_ONCE = 64

_LONGEST_PAUSE = 3

# OpenSSH 9.8 and later charge a client seconds for each connection that does not log in. The debt
# runs down with the clock, and a client that owes more than 15 s is banned (PerSourcePenalties).
_GREETING_PENALTY = 1
SCAN_PENALTY = 3
FAILED_LOGIN_PENALTY = 5
_SAFE_DEBT = 2


class NotReadyError(FailedError):
    """A later attempt may work."""

    penalty = 0
    """The most seconds that the attempt can have added to this client's debt with sshd."""


def await_ssh(context: Context, vm: Vm, seconds: int | None, then: Callable[[Endpoint], T]) -> T:
    """Call `then` once the server answers, and again for as long as it raises NotReadyError."""
    seconds = seconds or SSH_SECONDS
    context.on_progress(Progress(vm.name, "waiting for SSH"))
    clock, answered = context.clock, None
    debt_ends = clock.monotonic()
    for _ in clock.polls(seconds, longest_pause=_LONGEST_PAUSE):
        if context.cancelled():
            raise CancelledError
        if debt_ends - clock.monotonic() > _SAFE_DEBT:
            continue
        penalty = 0
        try:
            endpoint = locate(context, vm)
            if endpoint.address != answered:
                _greet(endpoint)
                answered, penalty = endpoint.address, _GREETING_PENALTY
            return then(endpoint)
        except NoAddressError as error:
            last: FailedError = error
        except NotReadyError as error:
            last, penalty = error, penalty + error.penalty
            if error.penalty:
                answered = None
        debt_ends = max(debt_ends, clock.monotonic()) + penalty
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
        f"{endpoint.vm.name} is running, but SSH does not answer at {endpoint} ({why}).",
        "See its console in Proxmox, or allow it more time with --timeout.",
    )
