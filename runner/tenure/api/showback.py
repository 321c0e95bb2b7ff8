"""What was allocated to each owner and team over time, and what it costs. From the audit alone."""

import calendar
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from tenure.api.kept_months import KeptMonths
from tenure.clock import timestamp
from tenure.errors import InvalidError
from tenure.ledger.allocations import Allocation, Span, spans
from tenure.lifecycle.context import Context
from tenure.model.prices import Prices
from tenure.model.units import GIB
from tenure.policy.access import Permissions

HOURS = ("core_hours", "memory_gib_hours", "disk_gib_hours")
RECENT_DAYS = 30
_DAY, _HOUR = 86400, 3600
_CENT = Decimal("0.01")


@dataclass(frozen=True)
class Day:
    """The average of what was allocated on one day, in UTC."""

    date: date
    cores: float
    memory_mib: float
    disk_gib: float


@dataclass(frozen=True)
class Month:
    month: str
    until: datetime
    """The month's end, or now while it lasts."""
    only_of: str | None
    """None in an admin's report, which covers everyone."""
    currency: str | None
    owners: dict[str, dict[str, Decimal]]
    """`HOURS` by owner, and `cost` where the site has prices."""
    teams: dict[str, dict[str, Decimal]]
    """A team's VMs are in their owners' figures too."""
    total: dict[str, Decimal]
    """The sum of the owners' rounded figures, so that a column adds up."""
    days: list[Day]

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"kind": kind, "name": name, **figures}
            for kind, accounts in (("user", self.owners), ("team", self.teams))
            for name, figures in accounts.items()
        ]

    def as_json(self) -> dict[str, Any]:
        def numbers(row: dict[str, Any]) -> dict[str, Any]:
            return {key: float(v) if isinstance(v, Decimal) else v for key, v in row.items()}

        return {
            "month": self.month,
            "until": timestamp(self.until),
            "currency": self.currency,
            "usage": [numbers(row) for row in self.rows()],
            "total": numbers(self.total),
        }


@dataclass(slots=True)
class _Seconds:
    """Whole numbers, so that nothing is rounded before the end."""

    core: int = 0
    memory_mib: int = 0
    disk_mib: int = 0

    def add(self, allocation: Allocation, seconds: int) -> None:
        self.core += allocation.cores * seconds
        self.memory_mib += allocation.memory_mib * seconds
        self.disk_mib += allocation.disk_mib * seconds

    def figures(self, prices: Prices | None, days_in_month: int) -> dict[str, Decimal]:
        core = Decimal(self.core) / _HOUR
        memory, disk = (Decimal(mib) / (GIB * _HOUR) for mib in (self.memory_mib, self.disk_mib))
        exact = dict(zip(HOURS, (core, memory, disk), strict=True))
        if prices:
            disk_cost = disk * prices.disk_gib_month / (days_in_month * 24)
            exact["cost"] = core * prices.core_hour + memory * prices.memory_gib_hour + disk_cost
        return {key: value.quantize(_CENT, ROUND_HALF_UP) for key, value in exact.items()}


class _Tally:
    """Sums up what one caller may see."""

    def __init__(
        self, context: Context, found: Iterable[Span], start: datetime, end: datetime
    ) -> None:
        self.owners = defaultdict[str, _Seconds](_Seconds)
        self.teams = defaultdict[str, _Seconds](_Seconds)
        self._days = defaultdict[int, _Seconds](_Seconds)
        self._start, self._end = int(start.timestamp()), int(end.timestamp())
        for span in found:
            self._add(context.permissions, span)

    def _add(self, permissions: Permissions, span: Span) -> None:
        vm, seconds = span.allocation, span.end - span.start
        if vm.team and (permissions.is_admin or vm.team in permissions.teams):
            self.teams[vm.team].add(vm, seconds)
        is_managed = vm.managed_team in permissions.managed_teams
        if permissions.is_admin or vm.owner == permissions.user or is_managed:
            self.owners[vm.owner].add(vm, seconds)
            for day, part in _by_day(span.start, span.end):
                self._days[day].add(vm, part)

    def days(self) -> list[Day]:
        return [
            Day(
                datetime.fromtimestamp(day, UTC).date(),
                self._days[day].core / seconds,
                self._days[day].memory_mib / seconds,
                self._days[day].disk_mib / seconds / GIB,
            )
            for day, seconds in _by_day(self._start, self._end)
        ]


def month_usage(context: Context, month: str, kept: KeptMonths | None = None) -> Month:
    """`month` is written like 2027-01, and is one of UTC."""
    start, now = _start_of(month), context.clock.now()
    if start > now:
        raise InvalidError(
            "bad_value", f"The month {month} has not started yet.", "Name an earlier one."
        )
    days = calendar.monthrange(start.year, start.month)[1]
    end = min(start + timedelta(days), now)
    if kept:
        replay = kept.replay(context, start, start + timedelta(days))
        tally, end = _Tally(context, replay.spans, start, replay.until), replay.until
    else:
        tally = _tally_of_audit(context, start, end)
    prices, permissions = context.site.prices, context.permissions
    owners, teams = (
        {name: accounts[name].figures(prices, days) for name in sorted(accounts)}
        for accounts in (tally.owners, tally.teams)
    )
    zeros = _Seconds().figures(prices, days)
    return Month(
        month,
        end,
        None if permissions.is_admin else permissions.user,
        prices.currency if prices else None,
        owners,
        teams,
        {key: sum((row[key] for row in owners.values()), zero) for key, zero in zeros.items()},
        tally.days(),
    )


def recent_days(context: Context) -> list[Day]:
    """What the caller's report covers, for each of the last days and for today."""
    now = context.clock.now()
    start = now.replace(hour=0, minute=0, second=0) - timedelta(RECENT_DAYS - 1)
    return _tally_of_audit(context, start, now).days()


def _tally_of_audit(context: Context, start: datetime, end: datetime) -> _Tally:
    with context.ledger.read() as db:
        return _Tally(context, spans(db.audit, start, end), start, end)


def _start_of(month: str) -> datetime:
    if not (match := re.fullmatch(r"([2-9][0-9]{3})-(0[1-9]|1[0-2])", month)):
        raise InvalidError("bad_value", f"{month[:40]!r} is not a month.", "Write it like 2027-01.")
    return datetime(int(match[1]), int(match[2]), 1, tzinfo=UTC)


def _by_day(start: int, end: int) -> Iterator[tuple[int, int]]:
    """The start of each day that the period touches, and the seconds that fall on that day."""
    for day in range(start - start % _DAY, end, _DAY):
        yield day, min(end, day + _DAY) - max(start, day)
