"""Everyone's VMs, the report and the audit. The client decides how much of each a caller sees."""

from datetime import datetime, timedelta

from starlette.responses import Response

from tenure.api import BOOKKEEPING, AuditFilter
from tenure.api.figures import memory_by
from tenure.errors import InvalidError
from tenure.portal.pages.vms import listing
from tenure.portal.visit import Visit

_EXPIRING_WITHIN = timedelta(days=14)
_MOST_BARS = 10
_AUDIT_ENTRIES = 500
_AUDIT_ROWS = 100


def everyone(visit: Visit) -> Response:
    """A manager's own list holds the VMs that they manage."""
    is_manager = bool(visit.me.managed) and not visit.me.is_admin
    return visit.page("everyone.html", **listing(visit, everyone=not is_manager))


def report(visit: Visit) -> Response:
    months = _last_months(visit.portal.clock.now())
    if (chosen := visit.query("month") or months[0]) not in months:
        message = f"This page has the months from {months[-1]} to {months[0]}."
        raise InvalidError("bad_value", message, "For other months, run `tenure report --month`.")
    with visit.portal.searches.held_by(visit.caller.user):
        month = visit.client.month_usage(chosen, visit.portal.months)
        figures = visit.client.report(_EXPIRING_WITHIN)
    return visit.page(
        "report.html",
        figures=figures,
        month=month,
        months=months,
        bars={
            f"Memory by {key}": memory_by(key, figures.existing).most_common(_MOST_BARS)
            for key in ("owner", "node")
        },
    )


def audit(visit: Visit) -> Response:
    chosen = {key: visit.query(key)[:200] for key in ("vm", "user", "outcome")}
    search = AuditFilter(
        chosen["vm"] or None, chosen["user"] or None, None, chosen["outcome"] or None
    )
    with visit.portal.searches.held_by(visit.caller.user):
        entries = list(visit.client.audit_entries(search, _AUDIT_ENTRIES))
    shown = [entry for entry in entries if entry["action"] not in BOOKKEEPING]
    return visit.page("audit.html", entries=shown[: -_AUDIT_ROWS - 1 : -1], form=chosen)


def _last_months(now: datetime) -> list[str]:
    """This one first."""
    months = (divmod(now.year * 12 + now.month - 1 - back, 12) for back in range(13))
    return [f"{year}-{month + 1:02}" for year, month in months]
