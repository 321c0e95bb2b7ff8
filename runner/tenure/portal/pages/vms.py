"""My VMs, and one VM."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from starlette.responses import Response

from tenure.api import BOOKKEEPING, PAGE_SIZE, AuditFilter, Glance, JobResult
from tenure.errors import FailedError, InvalidError, RefusedError, TenureError
from tenure.portal.charts import usage_charts
from tenure.portal.leases import lease_choices
from tenure.portal.visit import Visit, status_of

PERIODS = {"hour": timedelta(hours=1), "day": timedelta(days=1), "week": timedelta(days=7)}

_HISTORY_ENTRIES = 40
_LAST_PAGE = 10**6


def my_vms(visit: Visit, problem: TenureError | None = None) -> Response:
    return visit.page(
        "my_vms.html",
        status_of(problem) if problem else 200,
        problem=problem,
        quotas=visit.client.quotas(),
        done=_just_done(visit),
        **listing(visit),
    )


def listing(visit: Visit, *, everyone: bool = False) -> dict[str, Any]:
    """What the table of VMs needs."""
    search, number = visit.query("q")[:200], visit.query("page")
    page = min(int(number), _LAST_PAGE) if number.isdecimal() and len(number) < 10 else 1
    page = max(page, 1)
    overview = visit.client.overview(everyone=everyone, search=search, page=page)
    pages = max(1, -(-overview.found // PAGE_SIZE))
    return {"overview": overview, "search": search, "page": page, "pages": pages}


def look_up(visit: Visit) -> Glance:
    try:
        return visit.client.glance(visit.form.get("vmid") or visit.request.path_params["name"])
    except InvalidError as error:
        if error.code != "bad_value":
            raise
        raise RefusedError("no_such_vm", "No VM can have that name.") from None


def one_vm(visit: Visit, problem: TenureError | None = None, section: str = "") -> Response:
    """`problem` is shown in the `section` whose form it is about."""
    client, glance = visit.client, look_up(visit)
    vm, label, now = glance.vm, str(glance.vm.vmid), visit.portal.clock.now()
    period = visit.query("period") if visit.query("period") in PERIODS else "hour"
    snapshots, charts = None, None
    if not glance.warning:
        (vm,) = client.show_vm(label).vms
    if glance.may_change and vm.power != "unknown" and vm.state in ("active", "expired"):
        # The page is of use without them.
        with suppress(FailedError, InvalidError):
            snapshots = client.list_snapshots(label)
            points = client.usage_history(label, PERIODS[period])
            charts = usage_charts(vm, points, now - PERIODS[period], now)
    entries = client.audit_entries(AuditFilter(vm=vm.name), _HISTORY_ENTRIES)
    history = [e for e in entries if e.get("vm_id") == glance.id and e["action"] not in BOOKKEEPING]
    return visit.page(
        "vm.html",
        status_of(problem) if problem else 200,
        problem=problem,
        section=section,
        vm=vm,
        identity=glance.identity,
        may_change=glance.may_change,
        warning=glance.warning,
        snapshots=snapshots,
        charts=charts,
        periods=PERIODS,
        period=period,
        history=history[::-1],
        images=[image for image in client.catalog().images if image.kind == "clone"],
        leases=lease_choices(visit.me, now),
        done=_just_done(visit),
    )


def _just_done(visit: Visit) -> JobResult | None:
    """The result of the change that has led back to this page."""
    with suppress(RefusedError, InvalidError):
        if job_id := visit.query("done"):
            return visit.client.job_progress(job_id).result
    return None
