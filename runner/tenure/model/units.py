"""Sizes, durations and ranges, as people type them."""

import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

GIB = 1024
NEVER = "never"

_MIB_PER_UNIT = {"m": 1, "g": GIB, "t": GIB * GIB}
_SIZE = re.compile(r"(\d{1,12}(?:\.\d{1,6})?)\s*(?:([mgt])(?:i?b|i)?)?", re.ASCII)
_DURATION = re.compile(r"(\d{1,10})\s*([a-z]+)", re.ASCII)
_SECONDS_PER_UNIT = {
    spelling: seconds
    for spellings, seconds in {
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hour hours": 3600,
        "d day days": 86400,
        "w week weeks": 7 * 86400,
    }.items()
    for spelling in spellings.split()
}
_LONGEST_DURATION = timedelta(days=36500)
_MONTHS_OR_YEARS = re.compile(r"[\d.,]{1,10} ?(?:mos?|mons?|mths?|months?|y|yrs?|years?)")
# A lower-case m is minutes. Other tools write months as M, and a spreadsheet may change the case.
_MINUTES_OR_MONTHS = re.compile(r"(\d{1,10})\s*M", re.ASCII)


def _plain(value: object) -> str:
    return " ".join(str(value).split()).lower()


def parse_size(value: object, bare_unit: str) -> int:
    """Return MiB. Every unit is binary, as in Proxmox."""
    match = _SIZE.fullmatch(_plain(value))
    if not match:
        raise ValueError(f"{value!r} is not a size such as 512M, 2G or 1.5T")
    mib = Decimal(match[1]) * _MIB_PER_UNIT[match[2] or bare_unit]
    if mib != int(mib):
        raise ValueError(f"{value!r} is not a whole number of MiB")
    return int(mib)


def format_size(mib: int) -> str:
    return f"{mib // GIB}G" if mib and mib % GIB == 0 else f"{mib}M"


def in_gib(mib: int) -> float:
    return mib // GIB if mib % GIB == 0 else round(mib / GIB, 2)


def _refuse_unclear_unit(value: object) -> None:
    if match := _MINUTES_OR_MONTHS.fullmatch(str(value).strip()):
        count = int(match[1])
        raise ValueError(
            f"{value!r} is ambiguous: write {count}min for minutes, or {count * 30}d for months"
        )
    if _MONTHS_OR_YEARS.fullmatch(_plain(value)):
        raise ValueError(
            f"{value!r} is ambiguous, as months and years differ in length: "
            "write it in days, such as 180d or 365d"
        )


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    _refuse_unclear_unit(value)
    match = _DURATION.fullmatch(_plain(value))
    if not match or match[2] not in _SECONDS_PER_UNIT:
        raise ValueError(f"{value!r} is not a duration such as 90s, 30m, 12h, 7d or 2w")
    seconds = int(match[1]) * _SECONDS_PER_UNIT[match[2]]
    if seconds > _LONGEST_DURATION.total_seconds():
        raise ValueError(f"{value!r} is longer than 100 years")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    seconds = int(duration.total_seconds())
    for unit in "dhm":
        if seconds and seconds % _SECONDS_PER_UNIT[unit] == 0:
            return f"{seconds // _SECONDS_PER_UNIT[unit]}{unit}"
    return f"{seconds}s"


def parse_moment(text: str, *, day_at: time) -> datetime:
    """Read an ISO date or time, in UTC unless it names a zone. A bare date means `day_at`."""
    text = text.strip().upper()
    if not re.match(r"[2-8]\d{3}-\d\d-\d\d", text):
        raise ValueError(f"{text!r} is not a date such as 2027-03-01")
    if len(text) == len("2027-03-01"):
        return datetime.combine(date.fromisoformat(text), day_at, UTC)
    moment = datetime.fromisoformat(text).replace(microsecond=0)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def lease_end(lease: str, now: datetime) -> datetime | None:
    """When a lease that starts now ends. A date includes its whole day."""
    if lease == NEVER:
        return None
    if "-" in lease:
        return parse_moment(lease, day_at=time(23, 59, 59))
    return now + parse_duration(lease)


def _lease(value: object) -> str:
    _refuse_unclear_unit(value)
    lease = _plain(value)
    try:
        lease_end(lease, datetime.now(UTC))
    except ValueError:
        raise ValueError(
            f"{value!r} is not a duration such as 12h, 7d or 2w, a date such as 2027-03-01, "
            "or never"
        ) from None
    return lease


def split_range(value: object) -> object:
    """Split `low-high`, and leave the two ends to the field's own type."""
    if isinstance(value, list | tuple):
        return value
    ends = [end.strip() for end in re.split("[-\u2013\u2014]", str(value))]
    if len(ends) != 2 or not all(ends):
        raise ValueError(f"{value!r} is not a range written low-high")
    return ends


TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})

Memory = Annotated[int, BeforeValidator(lambda value: parse_size(value, "m")), TEXT_OR_NUMBER]
DiskSize = Annotated[
    int,
    BeforeValidator(lambda value: parse_size(value, "g")),
    # Held in MiB, while a bare number is read as GiB: it must leave with its unit.
    PlainSerializer(format_size),
    TEXT_OR_NUMBER,
]
Duration = Annotated[timedelta, BeforeValidator(parse_duration), WithJsonSchema({"type": "string"})]
Lease = Annotated[str, BeforeValidator(_lease)]
