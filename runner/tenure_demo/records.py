"""What goes into and comes out of the stand-in cluster. Imports no server code."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

USER = "tenure@pve"
TOKEN_ID = f"{USER}!runner"
ROOT = "root@pam"

# Two refusals that strike a busy Proxmox at random, and pass.
NO_USER_NAME = "user name not set"
NO_WORKER = "got no worker upid - start worker failed"

_GUEST_PATH = re.compile(r"/nodes/[^/]+/(?:qemu|lxc)(?:/(\d+))?")


@dataclass(frozen=True)
class Settings:
    """How the cluster behaves. Times are real seconds, rates a share of all requests."""

    version: int = 9
    latency: float = 0
    clone_seconds: float = 0
    listing_lag: float = 0
    ha_seconds: float = 0.1
    lost_answer_rate: float = 0
    drop_rate: float = 0
    seed: int = 0
    # The share of writes over 1,500 bytes that get NO_USER_NAME.
    no_user_name_rate: float = 0
    # The share of task starts that get NO_WORKER.
    no_worker_rate: float = 0
    # How long freeing a VM's disk holds its storage's lock. Others wait 0.1 s for it at most.
    free_seconds: float = 0
    # Store a config write's keys in a random order. Otherwise those that can be refused come last.
    shuffle_keys: bool = False
    # How many finished tasks a node lists.
    history_length: int = 1100


@dataclass(frozen=True)
class Connection:
    """All that a client needs to reach the cluster."""

    url: str
    ca_file: Path
    fingerprint: str
    token_id: str
    token_secret: str
    token_file: Path
    user: str
    password: str


@dataclass
class Request:
    """A request as it arrived. `status` is None until it is answered, and for ever if it is not."""

    method: str
    path: str
    params: dict[str, Any]
    user: str | None = None
    status: int | None = None

    @property
    def is_write(self) -> bool:
        return self.method != "GET" and not self.path.endswith(("/access/ticket", "/agent/ping"))

    @property
    def vmid(self) -> int | None:
        """The guest that the request is about: for a clone or a create, the new one."""
        found = _GUEST_PATH.match(self.path)
        text = str(self.params.get("newid") or found[1] or self.params.get("vmid")) if found else ""
        return int(text) if text.isdigit() else None


@dataclass(frozen=True)
class Guest:
    """A copy of a guest's state. `config` is what is in force; a pending None is a removal."""

    vmid: int
    kind: str
    name: str | None
    node: str
    status: str
    pool: str | None
    config: dict[str, Any]
    pending: dict[str, Any]
    snapshots: tuple[str, ...]
    qmpstatus: str | None = None
    has_run: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Destroy:
    """A guest as it was when it was destroyed, the cluster's time, and the token or user."""

    guest: Guest
    time: datetime
    user: str


@dataclass(frozen=True)
class Task:
    """A copy of a task's state. `exitstatus` is None while it runs."""

    upid: str
    type: str
    id: str
    exitstatus: str | None
