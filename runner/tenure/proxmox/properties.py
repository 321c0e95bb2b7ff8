"""Proxmox's property strings, such as `virtio=BC:24:11:00:00:01,bridge=vmbr0,tag=60`."""

import math
import re
from collections.abc import Mapping

_BYTES_PER_UNIT = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


def parse(text: object, default_key: str = "") -> dict[str, str]:
    """A part with no `=` belongs to `default_key`."""
    parts = (part.partition("=") for part in str(text or "").split(",") if part)
    return {
        key if equals else default_key: value if equals else key for key, equals, value in parts
    }


def join(properties: Mapping[str, str | int | None]) -> str:
    """The reverse of `parse`. A property that is None is left out."""
    return ",".join(
        f"{key}={value}" if key else str(value)
        for key, value in properties.items()
        if value is not None
    )


def size_mib(text: str) -> int:
    """A drive's `size`, rounded up. A bare number is bytes."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([KMGT]?)", text)
    return math.ceil(float(match[1]) * _BYTES_PER_UNIT[match[2]] / 2**20) if match else 0


def flag(value: object) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on")
