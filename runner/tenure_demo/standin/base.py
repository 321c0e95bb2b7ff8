"""What all parts of the stand-in share."""

import random
import time
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from fakepve import FakePve, PveError, TaskError

from tenure_demo.records import Guest, Settings

GIB = 1024**3
NODE = "/nodes/{node}"
VM = NODE + "/qemu/{vmid}"
CONTAINER = NODE + "/lxc/{vmid}"

# Proxmox's own waits (10 s for a lock, 60 s for a shutdown) pass a hundred times faster.
TIME_SCALE = 0.01

Values = dict[str, Any]
_Handler = TypeVar("_Handler", bound=Callable[..., Any])

HANDLER_NAMES: dict[tuple[str, str], str] = {}
CURRENT_TASK: ContextVar[Values | None] = ContextVar("task", default=None)


def route(method: str, template: str) -> Callable[[_Handler], _Handler]:
    """Serve a path with `async (values, user)`, called after the ACL and parameter checks."""

    def register(handler: _Handler) -> _Handler:
        HANDLER_NAMES[method, template] = handler.__name__
        return handler

    return register


@dataclass(frozen=True)
class Page:
    """An answer that carries `total` beside `data`."""

    data: list[Values]
    total: int


@dataclass
class Fault:
    """Strikes at the next `times` chances, or at all of them if that is None."""

    times: int | None = 0

    def strikes(self) -> bool:
        if self.times == 0:
            return False
        if self.times:
            self.times -= 1
        return True


class Base(FakePve):  # type: ignore[misc]  # fakepve has no type information
    def __init__(self) -> None:
        super().__init__(host="127.0.0.1", port=0)
        self.time_scale = TIME_SCALE
        self.settings = Settings()
        self.bridges = {"vmbr0"}
        # Exceptions from hooks and from the stand-in's own code, raised when it is closed.
        self.crashes: list[BaseException] = []
        self.clock: Callable[[], float] = time.time
        self.clock_offset = 0.0
        # Faults that were asked for, by name, and how often each random refusal has struck.
        self.faults: dict[str, Fault] = {}
        self.strikes: Counter[str] = Counter()

    def now(self) -> int:
        return int(self.clock() + self.clock_offset)

    def log(self, line: str) -> None:
        """Add to the log of the task that is running, if one is."""
        if task := CURRENT_TASK.get():
            task["log"].append(line)

    def fault_strikes(self, name: str) -> bool:
        return self.faults.get(name, Fault()).strikes()

    def refuse_at_times(self, message: str, rate: float, fault: str) -> None:
        if self.fault_strikes(fault) or (rate and self.chance.random() < rate):
            self.strikes[message] += 1
            raise PveError(500, message)

    def apply_settings(self, settings: Settings) -> None:
        if settings.version not in (8, 9):
            raise ValueError(f"the stand-in knows versions 8 and 9, not {settings.version}")
        self.settings = settings
        self.chance = random.Random(settings.seed)
        self.ha_delay = settings.ha_seconds / TIME_SCALE
        self.report_statistics()

    def need_writable_config(self, guest: Any) -> None:
        """Only some calls check the quorum first. The rest meet a read-only /etc/pve."""
        if not self.quorate:
            file = f"/etc/pve/nodes/{guest.node}/qemu-server/{guest.vmid}.conf.tmp.1234"
            raise TaskError(f"unable to open file '{file}' - Permission denied")


def copy_of(guest: Any) -> Guest:
    return Guest(
        vmid=guest.vmid,
        kind=kind_of(guest),
        name=name_of(guest),
        node=guest.node,
        status=guest.status,
        pool=guest.pool,
        config=dict(guest.config),
        pending=dict(guest.pending),
        snapshots=tuple(guest.snapshots),
        qmpstatus=guest.qmpstatus if kind_of(guest) == "qemu" else None,
        has_run=guest.started_at is not None,
    )


def split_token(token_id: str) -> tuple[str, str]:
    """The user and the token's name, which is empty for a plain user. A user may have a `!`."""
    login, _, rest = token_id.rpartition("@")
    realm, _, name = rest.partition("!")
    return f"{login}@{realm}", name


def kind_of(guest: Any) -> str:
    return str(guest.guest).partition("/")[0]


def name_of(guest: Any) -> str | None:
    name: str | None = guest.config.get("name") or guest.config.get("hostname")
    return name
