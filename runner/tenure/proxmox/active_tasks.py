"""Follows many tasks with one request for each node.

A task's own status queues for one of pvedaemon's three workers. A node's list of active tasks does
not. The list only says when to ask: a task has ended when its own status says so.
"""

import math
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from tenure.clock import Clock
from tenure.errors import TenureError
from tenure.proxmox.client import Proxmox, TaskEnd, node_of_task
from tenure.proxmox.errors import NoAnswerError

# A task can stay on the list after its end, if the process that started it has gone.
_TRUST_SECONDS = 30


@dataclass
class _NodeList:
    lock: threading.Lock = field(default_factory=threading.Lock)
    read_at: float = -math.inf
    running: Collection[str] = ()


class ActiveTasks:
    """Shared by the threads of one job."""

    def __init__(self) -> None:
        self._nodes: dict[str, _NodeList] = {}

    def follow(self, proxmox: Proxmox, clock: Clock, upid: str) -> Callable[[], TaskEnd | None]:
        """Return a function to poll, which answers as `Proxmox.task_end` does."""
        looked = asked = clock.monotonic()

        def task_end() -> TaskEnd | None:
            nonlocal looked, asked
            # Another thread's answer will do, if it is from the later half of this one's pause.
            running = self._running(proxmox, clock, upid, (looked + clock.monotonic()) / 2)
            looked = clock.monotonic()
            if upid in running and looked - asked < _TRUST_SECONDS:
                return None
            asked = looked
            return proxmox.task_end(upid)

        return task_end

    def _running(self, proxmox: Proxmox, clock: Clock, upid: str, since: float) -> Collection[str]:
        node = node_of_task(upid)
        listed = self._nodes.setdefault(node, _NodeList())
        with listed.lock:
            if listed.read_at < since:
                listed.read_at = clock.monotonic()
                try:
                    listed.running = {row["upid"] for row in proxmox.running_tasks(node)}
                except TenureError as error:
                    # For a while, each task is asked by itself.
                    listed.read_at, listed.running = clock.monotonic() + _TRUST_SECONDS, ()
                    if isinstance(error, NoAnswerError):
                        raise  # The time that it took counts as the node's silence.
            return listed.running
