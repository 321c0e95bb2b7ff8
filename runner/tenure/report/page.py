"""The report as one HTML page. It loads nothing and runs nothing: the charts are plain CSS."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from html import escape
from importlib.resources import files

from tenure.report.figures import AMOUNTS, Figures, Row
from tenure.report.tables import Table, Use, amount, for_people

_MOST_BARS = 8
_FIRST_ROWS = 10
_NEARLY_FULL = 0.8
_NUMERIC = ("VMs", "Cores", "Memory", "Disk")
_HORIZONS = (("expired", 0), ("in 0-7 days", 7), ("in 8-30 days", 30), ("in 31-90 days", 90))


class _Html(str):
    """Markup. Every other string is escaped on its way into the page."""


@dataclass(frozen=True)
class _Bar:
    label: str
    value: float
    style: str = ""
    drawn: bool = True


def render_page(figures: Figures) -> str:
    title = f"VMs of {figures.only_of}" if figures.only_of else "VMs of the cluster"
    head = _tag(
        "head",
        _Html('<meta charset="utf-8">'),
        _Html('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        _Html(
            '<meta http-equiv="Content-Security-Policy" '
            "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        ),
        _tag("title", title),
        _tag("style", _Html(files(__package__).joinpath("page.css").read_text())),
    )
    body = _tag(
        "body",
        _tag("h1", title),
        _tag("p", f"Reported by tenure on {figures.now:%Y-%m-%d at %H:%M} UTC."),
        *(_tag("p", warning, css="warning") for warning in figures.warnings),
        _totals(figures),
        _tag("div", *_charts(figures), css="charts"),
        # The last table is never folded, so that the browser's search finds any VM.
        *(_section(table, fold=name != "vms") for name, table in for_people(figures).items()),
    )
    return f"<!doctype html>\n{_tag('html', head, body, lang='en')}"


def _tag(name: str, *children: object, css: str = "", **attributes: str) -> _Html:
    pairs = {"class": css, **attributes}.items()
    opening = "".join(f' {key}="{escape(value)}"' for key, value in pairs if value)
    inner = "".join(c if isinstance(c, _Html) else escape(str(c)) for c in children)
    end = "\n" if name in ("tr", "section", "head") else ""
    return _Html(f"<{name}{opening}>{inner}</{name}>{end}")


def _totals(figures: Figures) -> _Html:
    totals = dict(zip(_NUMERIC, (amount(key, figures.total[key]) for key in AMOUNTS), strict=True))
    totals["Expiring"] = str(len(figures.expiring))
    if figures.unowned is not None:
        totals["Unowned"] = str(len(figures.unowned))
    tiles = (_tag("div", _tag("dt", name), _tag("dd", value)) for name, value in totals.items())
    return _tag("dl", *tiles, css="totals")


def _charts(figures: Figures) -> list[_Html]:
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
    return [_chart(*chart) for chart in charts if any(bar.value for bar in chart[2])]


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


def _chart(title: str, key: str, bars: Sequence[_Bar]) -> _Html:
    longest = max(bar.value for bar in bars if bar.drawn)
    cells = (
        cell
        for bar in bars
        for cell in (
            _tag("span", bar.label, css="label", title=bar.label),
            _bar(bar.value / longest if bar.drawn else 0, bar.style),
            _tag("span", amount(key, bar.value), css="value"),
        )
    )
    return _tag("section", _tag("h2", title), _tag("div", *cells, css="chart"))


def _bar(share: float, style: str) -> _Html:
    return _tag("span", _tag("i", style=f"width:{min(share, 1):.1%}"), css=f"bar {style}".strip())


def _section(table: Table, *, fold: bool) -> _Html:
    def row(cells: Sequence[object], kind: str = "td") -> _Html:
        pairs = zip(table.headers, cells, strict=True)
        return _tag("tr", *(_cell(kind, cell, header in _NUMERIC) for header, cell in pairs))

    if not table.rows:
        return _tag("section", _tag("h2", table.title), _tag("p", table.if_empty))
    shown = _FIRST_ROWS if fold and len(table.rows) > 1.5 * _FIRST_ROWS else len(table.rows)
    first, more = table.rows[:shown], table.rows[shown:]
    parts = [_tag("thead", row(table.headers, "th")), _tag("tbody", *map(row, first))]
    below = [_tag("p", table.remark)] if table.remark else []
    if more:
        parts.append(_tag("tbody", *map(row, more), css="more"))
        closed = _tag("span", f"Show all {len(table.rows)}", css="when-closed")
        opened = _tag("span", "Show fewer", css="when-open")
        below.insert(0, _tag("details", _tag("summary", closed, opened)))
    if table.footer:
        parts.append(_tag("tfoot", row(table.footer)))
    return _tag("section", _tag("h2", table.title), _tag("table", *parts), *below)


def _cell(kind: str, value: object, numeric: bool) -> _Html:
    content = ["" if value is None else value]
    if isinstance(value, Use):
        style = "over" if value.share > 1 else "near" if value.share >= _NEARLY_FULL else ""
        content.append(_bar(value.share, style))
    return _tag(kind, *content, css="number" if numeric else "")
