"""A site's status in Prometheus's text format."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tenure.api.figures import AMOUNTS
from tenure.api.monitoring import SiteStatus
from tenure.model.operations import OPERATIONS
from tenure.model.vm import ENDED, Resources, State

_MIB, _GIB = 2**20, 2**30
# The end of each metric's name, and what its help calls it.
_RESOURCES = {"vms": "VMs", "cores": "Cores", "memory_bytes": "Memory", "disk_bytes": "Disk space"}


def render_metrics(status: SiteStatus) -> str:
    return generate_latest(_Collector(status)).decode()


@dataclass(frozen=True)
class _Collector(Collector):
    status: SiteStatus

    def collect(self) -> Iterator[Metric]:
        for part in (_states, _allocated, _quotas, _jobs):
            yield from part(self.status)


def _states(status: SiteStatus) -> Iterator[Metric]:
    counts = Counter(vm.shown_state(status.now) for vm in status.vms)
    metric = GaugeMetricFamily("tenure_vms", "VMs in the ledger.", labels=["state"])
    for state in (*(state.value for state in State if state not in ENDED), "expired"):
        metric.add_metric([state], counts[state])
    yield metric


def _allocated(status: SiteStatus) -> Iterator[Metric]:
    sums = defaultdict[tuple[str, str], Resources](Resources)
    for vm in status.vms:
        sums[vm.owner, vm.team or ""] += vm.resources
    for index, (name, words) in enumerate(_RESOURCES.items()):
        about, unit = f"{words} allocated.", _MIB if name.endswith("bytes") else 1
        metric = GaugeMetricFamily(f"tenure_allocated_{name}", about, labels=["owner", "team"])
        for labels in sorted(sums):
            metric.add_metric(labels, sums[labels].values()[index] * unit)
        yield metric


def _quotas(status: SiteStatus) -> Iterator[Metric]:
    quotas = [quota.as_json() for quota in status.quotas]
    units = (1, 1, _MIB, _GIB)
    for (name, words), key, unit in zip(_RESOURCES.items(), AMOUNTS, units, strict=True):
        for side in ("used", "allowed"):
            about = f"{words} {side}, where a quota applies."
            metric = GaugeMetricFamily(
                f"tenure_quota_{side}_{name}", about, labels=["kind", "name"]
            )
            for quota in quotas:
                if quota["allowed"][key] is not None:
                    metric.add_metric([quota["kind"], quota["name"]], quota[side][key] * unit)
            yield metric


def _jobs(status: SiteStatus) -> Iterator[Metric]:
    failed = CounterMetricFamily("tenure_jobs_failed", "Jobs that failed.", labels=["operation"])
    # A series must exist at 0, or `increase` would miss its first failure.
    for operation in sorted({*OPERATIONS, *status.failed_jobs}):
        failed.add_metric([operation], status.failed_jobs.get(operation, 0))
    yield failed
    for name, time in (("reap", status.last_reap), ("reconcile", status.last_reconcile)):
        about = f"When {name} last ran, or 0 if it never has."
        seconds = time.timestamp() if time else 0
        yield GaugeMetricFamily(f"tenure_last_{name}_timestamp_seconds", about, seconds)
