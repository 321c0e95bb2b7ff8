"""The report as one HTML page. It loads nothing and runs nothing: the charts are plain CSS."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tenure.api.figures import AMOUNTS, Figures, Row, memory_by
from tenure.api.showback import Day, Month
from tenure.report.tables import AMOUNT_HEADERS, Table, Use, amount, for_people
from tenure.report.usage_tables import month_headers, month_tables

_MOST_BARS = 8
_FIRST_ROWS = 10
_NEARLY_FULL = 0.8
_HORIZONS = (("expired", 0), ("in 0-7 days", 7), ("in 8-30 days", 30), ("in 31-90 days", 90))


@dataclass(frozen=True)
class _Bar:
    label: str
    value: Any
    """A number. Hours and costs are a Decimal, so that they print with two decimals."""
    style: str = ""
    drawn: bool = True


@dataclass(frozen=True)
class _Chart:
    title: str
    key: str
    bars: Sequence[_Bar]

    @property
    def most(self) -> Any:
        return max(bar.value for bar in self.bars if bar.drawn)

    def share(self, bar: _Bar) -> float:
        return float(bar.value / self.most) * bar.drawn


def render_page(figures: Figures, days: Sequence[Day] = ()) -> str:
    return _render(
        for_people(figures),
        days,
        title=f"VMs of {figures.only_of or 'the cluster'}",
        subtitle=f"Reported by tenure on {figures.now:%Y-%m-%d at %H:%M} UTC.",
        warnings=figures.warnings,
        totals=_totals(figures),
        charts=_charts(figures),
        numeric=AMOUNT_HEADERS,
    )


def render_month(month: Month) -> str:
    headers = month_headers(month)
    key, label = ("cost", headers[-1]) if "cost" in month.total else ("core_hours", headers[0])
    charts = [
        _Chart(f"{label}, by {kind}", key, _largest({n: row[key] for n, row in rows.items()}))
        for kind, rows in (("owner", month.owners), ("team", month.teams))
        if any(row[key] for row in rows.values())
    ]
    return _render(
        month_tables(month),
        month.days,
        title=f"VMs of {month.only_of or 'the cluster'} in {month.month}",
        subtitle=f"What was allocated until {month.until:%Y-%m-%d %H:%M} UTC, from tenure's audit.",
        warnings=(),
        totals=dict(zip(headers, month.total.values(), strict=True)),
        charts=charts,
        numeric=headers,
    )


def _render(tables: Mapping[str, Table], days: Sequence[Day], **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("tenure.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["use"] = lambda cell: isinstance(cell, Use)
    return environment.get_template("page.html").render(
        tables=[(table, _rows_shown(name, table)) for name, table in tables.items()],
        timelines=_timelines(days),
        amount=amount,
        nearly_full=_NEARLY_FULL,
        **values,
    )


def _timelines(days: Sequence[Day]) -> list[_Chart]:
    charts = (
        _Chart(
            f"{name} allocated, by day",
            key,
            [_Bar(str(day.date), round(getattr(day, key), 2)) for day in days],
        )
        for name, key in zip(AMOUNT_HEADERS[1:], AMOUNTS[1:], strict=True)
    )
    return [chart for chart in charts if any(bar.value for bar in chart.bars)]


def _rows_shown(name: str, table: Table) -> int:
    # The table of VMs is never folded, so that the browser's search finds any VM.
    folded = name != "vms" and len(table.rows) > 1.5 * _FIRST_ROWS
    return _FIRST_ROWS if folded else len(table.rows)


def _totals(figures: Figures) -> dict[str, str]:
    totals = dict(
        zip(AMOUNT_HEADERS, (amount(key, figures.total[key]) for key in AMOUNTS), strict=True)
    )
    totals["Expiring"] = str(len(figures.expiring))
    if figures.unowned is not None:
        totals["Unowned"] = str(len(figures.unowned))
    return totals


def _charts(figures: Figures) -> list[_Chart]:
    existing, unowned = figures.existing, figures.unowned or []
    # One's own report has few owners, or one.
    by = "name" if figures.only_of else "owner"
    holders = _largest(memory_by(by, existing))
    if unowned:
        holders.append(_Bar("no owner", sum(row["memory_mib"] for row in unowned), "other"))
    charts = (
        ("Memory by VM" if figures.only_of else "Memory by owner", "memory_mib", holders),
        ("Memory by node", "memory_mib", _largest(memory_by("node", existing + unowned))),
        ("VMs by end of lease", "vms", _lease_ends(existing, figures.now)),
    )
    return [_Chart(*chart) for chart in charts if any(bar.value for bar in chart[2])]


def _largest(values: Mapping[str, float | Decimal]) -> list[_Bar]:
    bars = [_Bar(*pair) for pair in sorted(values.items(), key=lambda pair: -pair[1])]
    if len(rest := bars[_MOST_BARS:]) < 2:
        return bars
    # Drawn, their sum would dwarf the bars that matter.
    return [
        *bars[:_MOST_BARS],
        _Bar(f"{len(rest)} others", sum(b.value for b in rest), drawn=False),
    ]


def _lease_ends(rows: Iterable[Row], now: datetime) -> list[_Bar]:
    def horizon(row: Row) -> str:
        if not row["expires"]:
            return "never"
        left = datetime.fromisoformat(row["expires"]) - now
        return next((label for label, days in _HORIZONS if left <= timedelta(days)), "later")

    counts = Counter(map(horizon, rows))
    labels = (*(label for label, _ in _HORIZONS), "later", "never")
    styles = ("over", "near", "", "", "", "other")
    return [_Bar(label, counts[label], style) for label, style in zip(labels, styles, strict=True)]
