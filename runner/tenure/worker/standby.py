"""A second process in a launcher's container, which performs the action for `ansible-playbook`.

Ansible takes about as long to start as tenure takes to import. With a standby, the two happen side
by side. Without one, as under AWX, the action does the same work in Ansible's own process.
Both ends write one JSON value a line.
"""

import json
import os
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tenure.startup import STANDBY_VARIABLE
from tenure.worker.call import Call

Perform = Callable[[Call, Callable[[str], None]], dict[str, Any]]

_connection: socket.socket | None = None


def start_if_asked() -> None:
    """Every Python in the image calls this first. Ansible's forks then share the connection."""
    global _connection
    if not os.environ.pop(STANDBY_VARIABLE, None):
        return
    _connection, other_end = socket.socketpair()
    with other_end:
        as_input = [(os.POSIX_SPAWN_DUP2, other_end.fileno(), 0)]
        command = [sys.executable, "-P", "-m", "tenure.worker"]
        os.posix_spawn(sys.executable, command, os.environ, file_actions=as_input)


def is_started() -> bool:
    return _connection is not None


def perform(call: Call, show: Callable[[str], None]) -> dict[str, Any]:
    """Ansible's end. Lines to show come first, and then the result."""
    assert _connection, "no standby was started"
    with suppress(ConnectionError), _connection.makefile("rb") as answers:
        _connection.sendall(_line(call))
        for answer in map(json.loads, answers):
            if isinstance(answer, dict):
                return answer
            show(answer)
    raise ConnectionError("tenure's worker process ended before its job did")


def serve(perform: Perform) -> None:
    """The standby's end. It ends when Ansible does."""
    connection, sending = socket.socket(fileno=os.dup(0)), threading.Lock()
    # The programs that a job starts must not read from the connection.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def send(answer: str | dict[str, Any]) -> None:
        with sending:
            connection.sendall(_line(answer))

    for line in connection.makefile("rb"):
        send(perform(Call(*json.loads(line)), send))


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"
