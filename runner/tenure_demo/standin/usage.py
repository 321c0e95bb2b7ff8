"""A guest's usage over time, as `rrddata` gives it."""

from dataclasses import dataclass

from fakepve import PveError

from tenure_demo.standin.base import CONTAINER, VM, Base, Values, route

# Seconds between two points, and the number of points.
_TIMEFRAMES = {
    8: {"hour": (60, 70), "day": (1800, 70), "week": (10800, 70), "month": (43200, 70)}
    | {"year": (604800, 70)},
    9: {"hour": (60, 60), "day": (60, 1440), "week": (1800, 336), "month": (1800, 1440)}
    | {"year": (21600, 1440), "decade": (604800, 570)},
}
RATES = ("cpu", "mem", "netin", "netout", "diskread", "diskwrite")


@dataclass(frozen=True)
class UsagePeriod:
    start: float
    end: float
    rates: dict[str, float]


class Usage(Base):
    def __init__(self) -> None:
        super().__init__()
        # By VMID, and never cleared: a new guest inherits the history of the last one.
        self.usage_history: dict[int, list[UsagePeriod]] = {}

    @route("GET", VM + "/rrddata")
    @route("GET", CONTAINER + "/rrddata")
    async def _read_usage_history(self, values: Values, _user: str) -> list[Values]:
        timeframes = _TIMEFRAMES[self.settings.version]
        if values["timeframe"] not in timeframes:
            raise PveError(400, "Parameter verification failed.", {"timeframe": "invalid value"})
        step, count = timeframes[values["timeframe"]]
        periods, last = self.usage_history.get(values["vmid"], []), self.now() // step * step
        return [
            {"time": end} | _consolidated(periods, end - step, end, values.get("cf") == "MAX")
            for end in range(last - step * (count - 1), last + 1, step)
        ]


def _consolidated(periods: list[UsagePeriod], start: int, end: int, peak: bool) -> Values:
    """A point for which nothing was measured has no keys."""
    overlaps = [(min(end, x.end) - max(start, x.start), x.rates) for x in periods]
    measured = [(seconds, rates) for seconds, rates in overlaps if seconds > 0]
    if not measured:
        return {}
    if peak:
        return {name: max(rates[name] for _, rates in measured) for name in RATES}
    total = sum(seconds for seconds, _ in measured)
    return {name: sum(s * rates[name] for s, rates in measured) / total for name in RATES}
