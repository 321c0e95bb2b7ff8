"""The report as one HTML page. It loads nothing and runs nothing: the charts are plain CSS."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from jinja2 import Environment, PackageLoader, StrictUndefined

from tenure.api.figures import AMOUNTS, Figures, Row
from tenure.report.tables import Table, Use, amount, for_people

_MOST_BARS = 8
_FIRST_ROWS = 10
_NEARLY_FULL = 0.8
_NUMERIC = ("VMs", "Cores", "Memory", "Disk")
_HORIZONS = (("expired", 0), ("in 0-7 days", 7), ("in 8-30 days", 30), ("in 31-90 days", 90))


@dataclass(frozen=True)
class _Bar:
    label: str
    value: float
    style: str = ""
    drawn: bool = True


@dataclass(frozen=True)
class _Chart:
    title: str
    key: str
    bars: Sequence[_Bar]

    def share(self, bar: _Bar) -> float:
        return bar.value / max(other.value for other in self.bars if other.drawn) * bar.drawn


def render_page(figures: Figures) -> str:
    environment = Environment(
        loader=PackageLoader("tenure.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["use"] = lambda cell: isinstance(cell, Use)
    return environment.get_template("page.html").render(
        figures=figures,
        totals=_totals(figures),
        charts=_charts(figures),
        tables=[(table, _rows_shown(name, table)) for name, table in for_people(figures).items()],
        amount=amount,
        numeric=_NUMERIC,
        nearly_full=_NEARLY_FULL,
    )


def _rows_shown(name: str, table: Table) -> int:
    # The table of VMs is never folded, so that the browser's search finds any VM.
    folded = name != "vms" and len(table.rows) > 1.5 * _FIRST_ROWS
    return _FIRST_ROWS if folded else len(table.rows)


def _totals(figures: Figures) -> dict[str, str]:
    totals = dict(zip(_NUMERIC, (amount(key, figures.total[key]) for key in AMOUNTS), strict=True))
    totals["Expiring"] = str(len(figures.expiring))
    if figures.unowned is not None:
        totals["Unowned"] = str(len(figures.unowned))
    return totals


def _charts(figures: Figures) -> list[_Chart]:
    counted = [row for row in figures.vms if row["state"] != "lost"]
    unowned = figures.unowned or []
    # One's own report has few owners, or one.
    by = "name" if figures.only_of else "owner"
    holders = _memory_by(by, counted)
    if unowned:
        holders.append(_Bar("no owner", sum(row["memory_mib"] for row in unowned), "other"))
    charts = (
        ("Memory by VM" if figures.only_of else "Memory by owner", "memory_mib", holders),
        ("Memory by node", "memory_mib", _memory_by("node", counted + unowned)),
        ("VMs by end of lease", "vms", _lease_ends(counted, figures.now)),
    )
    return [_Chart(*chart) for chart in charts if any(bar.value for bar in chart[2])]


def _memory_by(key: str, rows: Iterable[Row]) -> list[_Bar]:
    totals: Counter[str] = Counter()
    for row in rows:
        totals[row[key]] += row["memory_mib"]
    bars = [_Bar(*pair) for pair in totals.most_common()]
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
