"""What all parts of the stand-in share."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from fakepve import FakePve, TaskError

from tenure_demo.records import Settings

GIB = 1024**3
NODE = "/nodes/{node}"
VM = NODE + "/qemu/{vmid}"
CONTAINER = NODE + "/lxc/{vmid}"

# Proxmox's own waits (10 s for a lock, 60 s for a shutdown) pass a hundred times faster.
TIME_SCALE = 0.01

Values = dict[str, Any]
_Handler = TypeVar("_Handler", bound=Callable[..., Any])

HANDLER_NAMES: dict[tuple[str, str], str] = {}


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


class Base(FakePve):  # type: ignore[misc]  # fakepve has no type information
    def __init__(self) -> None:
        super().__init__(host="127.0.0.1", port=0)
        self.time_scale = TIME_SCALE
        self.settings = Settings()
        self.bridges = {"vmbr0"}
        # Exceptions from hooks and from the stand-in's own code, raised when it is closed.
        self.crashes: list[BaseException] = []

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


def kind_of(guest: Any) -> str:
    return str(guest.guest).partition("/")[0]


def name_of(guest: Any) -> str | None:
    name: str | None = guest.config.get("name") or guest.config.get("hostname")
    return name
