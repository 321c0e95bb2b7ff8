"""Runs every check, in the order in which a job meets the things checked."""

import platform
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from tenure import __version__
from tenure.clock import Clock
from tenure.errors import TenureError
from tenure.ledger.connect import empty_ledger, open_ledger
from tenure.ledger.ledger import Ledger
from tenure.lifecycle.context import Context
from tenure.model.caller import Caller
from tenure.model.sitefile import SiteFile, load_site
from tenure.model.vm import State, Vm
from tenure.policy.access import Permissions
from tenure.setup import host_checks, job_checks, people_checks
from tenure.setup.cluster_checks import check_cluster
from tenure.setup.findings import Finding, from_error, guarded, ok
from tenure.setup.portal_checks import check_portal

_NEEDED_BY_A_JOB = ("ledger", "TLS", "connection", "login", "engine", "image")


def examine(config: Path | None, caller: Caller, clock: Clock) -> Iterator[Finding]:
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    yield ok("tenure", f"{__version__}, {system}")
    try:
        file = load_site(config)
    except TenureError as error:
        yield from_error("site file", error)
        return
    permissions, vms = Permissions(file.site, caller), list[Vm]()
    permissions.check_caller("doctor")
    yield ok("site file", str(file.path))
    yield from guarded("secrets", host_checks.check_secrets(file))
    yield from host_checks.check_quotas(file.site)
    yield from guarded("SSH key", host_checks.check_people(file.site, caller.user))
    yield from people_checks.check_people_file(file.site)
    failed: set[str] = set()
    try:
        ledger = open_ledger(file, create=False)
    except TenureError as error:
        yield from_error("ledger", error)
        failed.add("ledger")
        ledger = empty_ledger()  # The cluster can be checked all the same.
    else:
        yield from guarded("ledger", _check_ledger(file, ledger, clock, vms))
        yield from guarded("ledger", job_checks.check_database_rights(file))
        yield from guarded("portal", check_portal(file, ledger))
    yield from people_checks.check_leavers(file.site, list(filter(permissions.may_use, vms)))
    mine = [vm for vm in vms if vm.state is State.ACTIVE and permissions.may_use(vm)]
    with closing(ledger):
        yield from _noting(failed, check_cluster(Context(file, ledger, caller, clock), mine))
        yield from _noting(failed, guarded("engine", host_checks.check_engine(file.site.runner)))
        # What fails on this host would only fail again there.
        if failed.isdisjoint(_NEEDED_BY_A_JOB):
            yield from guarded(job_checks.IN_THE_IMAGE, job_checks.check_from_image(file, ledger))


def _noting(failed: set[str], findings: Iterable[Finding]) -> Iterator[Finding]:
    for finding in findings:
        if finding.status == "failed":
            failed.add(finding.check)
        yield finding


def _check_ledger(file: SiteFile, ledger: Ledger, clock: Clock, vms: list[Vm]) -> Iterator[Finding]:
    """Fills `vms` on the way."""
    with ledger.read() as db:
        vms += db.vms.all()
    yield from host_checks.check_ledger(file, ledger, clock.now())
