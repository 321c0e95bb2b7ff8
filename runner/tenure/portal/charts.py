"""The shapes of a VM's charts. They are drawn as SVG, with no script and no inline style."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from statistics import fmean

from tenure.api import UsagePoint, VmInfo
from tenure.portal.rendering import mib

WIDTH, HEIGHT = 300, 100
_MOST_POINTS = 150

Series = Sequence[tuple[datetime, float | None]]


@dataclass(frozen=True)
class Line:
    label: str
    latest: str
    stroke: str
    """SVG path data. It breaks off where nothing was measured."""
    fill: str


@dataclass(frozen=True)
class Chart:
    title: str
    top: str
    """What the upper edge stands for."""
    lines: list[Line]


def usage_charts(
    vm: VmInfo, points: Sequence[UsagePoint], since: datetime, now: datetime
) -> list[Chart]:
    """Empty if nothing was measured."""
    if all(point.cpu is None for point in points):
        return []

    def line(label: str, field: str, top: float, words: Callable[[float], str]) -> Line:
        series = [(point.time, getattr(point, field)) for point in points]
        measured = [value for _, value in series if value is not None]
        runs = _runs(_thinned(series), since, now, top)
        return Line(
            label,
            words(measured[-1]) if measured else "unknown",
            " ".join(f"M{_joined(run)}h0" for run in runs),
            " ".join(f"M{run[0][0]},{HEIGHT} {_joined(run)}V{HEIGHT}Z" for run in runs),
        )

    busiest = max(1024, *(max(point.net_in or 0, point.net_out or 0) for point in points))
    memory = line("", "memory_mib", max(vm.memory_mib, 1), lambda size: mib(round(size)))
    traffic = [line("in", "net_in", busiest, _rate), line("out", "net_out", busiest, _rate)]
    return [
        Chart("CPU", "100%", [line("", "cpu", 1, "{:.0%}".format)]),
        Chart("Memory", mib(vm.memory_mib), [memory]),
        Chart("Network", _rate(busiest), traffic),
    ]


def _thinned(series: Series) -> Series:
    step = -(-len(series) // _MOST_POINTS)
    groups = (series[first : first + step] for first in range(0, len(series), step))
    return [
        (group[-1][0], fmean(known) if (known := [v for _, v in group if v is not None]) else None)
        for group in groups
    ]


def _runs(
    series: Series, since: datetime, now: datetime, top: float
) -> list[list[tuple[float, float]]]:
    def place(time: datetime, value: float) -> tuple[float, float]:
        across = min((time - since) / (now - since), 1)
        return round(across * WIDTH, 1), round(HEIGHT * (1 - min(value / top, 1)), 1)

    return [
        [place(time, value or 0) for time, value in run]
        for is_gap, run in groupby(series, lambda point: point[1] is None)
        if not is_gap
    ]


def _joined(run: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x},{y}" for x, y in run)


def _rate(bytes_per_second: float) -> str:
    if bytes_per_second >= 2**20:
        return f"{bytes_per_second / 2**20:.1f} MiB/s"
    return f"{bytes_per_second / 1024:.1f} KiB/s"
