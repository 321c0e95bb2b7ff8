"""The leases that a form offers. Whether one is allowed is still for the client to say."""

import re
from datetime import datetime

from tenure.api import Profile
from tenure.model.units import NEVER, lease_end
from tenure.text import counted

_USUAL = ("4h", "1d", "7d", "14d", "30d", "90d", "180d", "365d", NEVER)
_UNITS = {"h": "hour", "d": "day", "w": "week"}


def lease_choices(me: Profile, now: datetime) -> dict[str, str]:
    """Their words by their value, shortest first. The default's value is empty."""

    def length(lease: str) -> float:
        end = lease_end(lease, now)
        return (end - now).total_seconds() if end else float("inf")

    default = me.default_lease or me.longest_lease
    by_length = {length(lease): lease for lease in (*_USUAL, me.longest_lease, default)}
    return {
        "" if lease == default else lease: _words(lease)
        for seconds, lease in sorted(by_length.items())
        if lease == default or 0 < seconds <= length(me.longest_lease)
    }


def _words(lease: str) -> str:
    if match := re.fullmatch(r"(\d+)([hdw])", lease):
        return counted(int(match[1]), _UNITS[match[2]])
    if lease == NEVER:
        return "No end date"
    return f"Until {lease}" if "-" in lease else lease
