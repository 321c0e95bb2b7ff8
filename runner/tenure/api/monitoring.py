"""The state of a whole site, for monitoring. It needs no answer from the cluster."""

from dataclasses import dataclass
from datetime import datetime

from tenure.api.queries import quotas
from tenure.ledger import key_values
from tenure.lifecycle.context import Context
from tenure.lifecycle.planning.quota_usage import Quota
from tenure.model.vm import Vm


@dataclass(frozen=True)
class SiteStatus:
    now: datetime
    vms: list[Vm]
    """With those in the trash."""
    quotas: list[Quota]
    failed_jobs: dict[str, int]
    """By operation, since the ledger began."""
    last_reap: datetime | None
    last_reconcile: datetime | None


def site_status(context: Context) -> SiteStatus:
    with context.ledger.read() as db:
        vms, failed = db.vms.with_trash(), db.audit.count_failed_jobs()
        stored = map(db.key_values.get, (key_values.LAST_REAP, key_values.LAST_RECONCILE))
        reap, reconcile = (datetime.fromisoformat(time) if time else None for time in stored)
    everyones = quotas(context, everyone=True)
    return SiteStatus(context.clock.now(), vms, everyones, failed, reap, reconcile)
