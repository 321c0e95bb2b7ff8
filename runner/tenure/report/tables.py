"""The report's tables: worded for people, on a terminal or the page, and raw for a spreadsheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from tenure.api.figures import AMOUNTS, CLUE_KEYS, GUEST_KEYS, Figures, Row, share
from tenure.model.units import GIB
from tenure.text import counted

AMOUNT_HEADERS = ("VMs", "Cores", "Memory", "Disk")
_SIZE_HEADERS = AMOUNT_HEADERS[1:]


@dataclass(frozen=True)
class Use:
    """A cell that holds an amount and its allowance."""

    text: str
    share: float

    def __str__(self) -> str:
        return self.text + "!" * (self.share > 1)


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    if_empty: str
    footer: Sequence[object] = ()
    remark: str = ""
    is_optional: bool = False
    """Whether a whole report leaves it out when it has no rows."""


def amount(key: str, value: float) -> str:
    """Short enough to compare at a glance. JSON and CSV have the exact figure."""
    if key not in ("memory_mib", "disk_gib"):
        return str(value)
    gib = value / GIB if key == "memory_mib" else value
    if 0 < gib < 1:
        return f"{round(gib * GIB)}M"
    if gib >= 10 * GIB:
        return f"{round(gib / GIB, 1):g}T"
    return f"{round(gib, 0 if gib >= 100 else 1):g}G"


def period(span: timedelta) -> str:
    units = (("day", 86400), ("hour", 3600), ("minute", 60))
    seconds = span.total_seconds()
    unit, length = next((pair for pair in units if seconds >= pair[1]), units[-1])
    return counted(round(seconds / length), unit)


def for_people(figures: Figures) -> dict[str, Table]:
    overdrawn = any(share(quota, key) > 1 for quota in figures.quotas for key in AMOUNTS)
    tables = {
        "owners": Table(
            "Use by owner",
            ("Owner", *AMOUNT_HEADERS),
            [(row["owner"], *_amounts(row, AMOUNTS)) for row in figures.owners],
            "There are no VMs.",
            footer=("(all)", *_amounts(figures.total, AMOUNTS)) if len(figures.owners) > 1 else (),
        ),
        "teams": Table(
            "Use by team",
            ("Team", *AMOUNT_HEADERS),
            [(row["team"], *_amounts(row, AMOUNTS)) for row in figures.teams],
            "No VM belongs to a team.",
            is_optional=True,
        ),
        "quotas": Table(
            "Use against quota",
            ("Quota of", *AMOUNT_HEADERS),
            [_quota_cells(quota) for quota in figures.quotas],
            "No quota applies.",
            remark="! marks what is over quota." if overdrawn else "",
        ),
        "expiring": Table(
            f"Expired, or expiring within {period(figures.within)}",
            ("Name", "VMID", "Owner", "Team", "Ends", "When"),
            [_expiry_cells(row, figures.now) for row in figures.expiring],
            "Nothing.",
        ),
        "orphaned": Table(
            "VMs whose owner has left",
            ("Name", "VMID", "Owner", "Team", *_SIZE_HEADERS),
            [
                (row["name"], row["vmid"], row["owner"], row["team"], *_amounts(row, AMOUNTS[1:]))
                for row in figures.orphaned
            ],
            "None.",
            remark="To give them a new owner, run: tenure transfer --owner OWNER --to USER"
            if figures.orphaned
            else "",
            is_optional=True,
        ),
    }
    if figures.unowned is not None:
        tables["unowned"] = Table(
            "Guests with no owner",
            ("Name", "VMID", "Node", "Power", *_SIZE_HEADERS),
            [
                (row["name"], row["vmid"], row["node"], row["power"], *_amounts(row, AMOUNTS[1:]))
                for row in figures.unowned
            ],
            "None.",
            remark="To give one an owner, run: tenure adopt VMID --owner USER"
            if figures.unowned
            else "",
        )
    tables["vms"] = Table(
        "Every VM",
        ("Name", "VMID", "Owner", "State", "Ends", *_SIZE_HEADERS),
        [
            (
                *(row["name"], row["vmid"], row["owner"]),
                row["power"] if row["state"] == "active" else row["state"],
                (row["expires"] or "never")[:10],
                *_amounts(row, AMOUNTS[1:]),
            )
            for row in figures.vms
        ],
        "There are no VMs.",
    )
    return tables


def for_spreadsheets(figures: Figures, name: str | None) -> tuple[Sequence[str], list[list[Any]]]:
    """One table. With no name it has a row for each guest, owned or not."""
    headers: Sequence[str] = GUEST_KEYS
    rows = getattr(figures, name) or [] if name else figures.vms + (figures.unowned or [])
    if name == "owners":
        headers = ("owner", *AMOUNTS)
    elif name == "teams":
        headers = ("team", *AMOUNTS)
    elif name == "unowned":
        headers = (*GUEST_KEYS, *CLUE_KEYS)
    elif name == "quotas":
        headers = ("kind", "name", *(h for key in AMOUNTS for h in (key, f"{key}_allowed")))
        rows = [
            row | row["used"] | {f"{key}_allowed": row["allowed"][key] for key in AMOUNTS}
            for row in rows
        ]
    return headers, [[row[header] for header in headers] for row in rows]


def _amounts(row: Row, keys: Sequence[str]) -> list[str | None]:
    return [None if row[key] is None else amount(key, row[key]) for key in keys]


def _quota_cells(quota: Row) -> list[object]:
    cells: list[object] = [quota["name"] if quota["kind"] == "user" else f"team {quota['name']}"]
    for key in AMOUNTS:
        used, allowed = amount(key, quota["used"][key]), quota["allowed"][key]
        cells.append(
            used if allowed is None else Use(f"{used}/{amount(key, allowed)}", share(quota, key))
        )
    return cells


def _expiry_cells(row: Row, now: datetime) -> list[object]:
    left = datetime.fromisoformat(row["expires"]) - now
    when = f"in {period(left)}" if left > timedelta() else f"{period(-left)} ago"
    return [row["name"], row["vmid"], row["owner"], row["team"], row["expires"][:10], when]
