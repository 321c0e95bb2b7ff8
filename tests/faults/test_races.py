"""Real processes that meet."""

import signal
import threading
from collections import Counter
from contextlib import closing, contextmanager, suppress

import pytest

from tenure.ledger.jobs import FencedError
from tests.faults.invariants import check_history, check_settled, count_clones, reconcile_and_check
from tests.faults.workers import Worker, race
from tests.support.lab import BOTH_DATABASES

pytestmark = BOTH_DATABASES


def endings(reports):
    return Counter(report.error["code"] if report.error else "ok" for report in reports)


def full_clone(name):
    return {"name": name, "full": True, "storage": "ceph"}


def line_up(lab, count, path="/cluster/resources"):
    """Hold each job in its first planning pass until all are there, so that they truly race."""
    everyone = threading.Barrier(count)

    def wait(_):
        # On a slow machine, a closer race is not worth a request that times out.
        with suppress(threading.BrokenBarrierError):
            everyone.wait(10)

    lab.cluster.after("GET", path, wait, times=count)


@contextmanager
def held_at(lab, method, path, *order, when="after", **options):
    """A worker whose job waits at a request. Yield it, and the function that lets it go on."""
    arrived, released = threading.Event(), threading.Event()
    getattr(lab.cluster, when)(method, path, lambda _: (arrived.set(), released.wait(300)))
    with closing(Worker()) as worker:
        try:
            worker.begin(lab.config, *order, **options)
            assert arrived.wait(300)
            yield worker, released.set
        finally:
            released.set()


def test_eight_creates_on_a_new_ledger_get_distinct_vmids_and_addresses(lab):
    line_up(lab, 8)
    reports = race(lab, *(("alice", "create", f"web{number}") for number in range(8)))
    assert endings(reports) == {"ok": 8}
    for field in ("name", "vmid", "ip"):
        assert len({report.vms[0][field] for report in reports}) == 8
    check_settled(lab)
    check_history(lab)


@pytest.mark.parametrize("what", ["vms", "cores"])
def test_exactly_three_of_eight_win_the_last_three_of_a_quota(lab, what):
    lab.set_site(quotas={"default": {what: 4}})
    lab.create("alice", "first")
    line_up(lab, 8)
    reports = race(lab, *(("alice", "create", f"web{number}") for number in range(8)))
    assert endings(reports) == {"ok": 3, "over_quota": 5}
    assert len(lab.guests()) == 4
    check_history(lab)


def test_exactly_one_of_eight_wins_a_name(lab):
    line_up(lab, 8)
    reports = race(lab, *((f"user{number}", "create", "web1") for number in range(8)))
    assert endings(reports) == {"ok": 1, "name_taken": 7}
    assert len(lab.guests()) == 1
    check_settled(lab)


def test_separate_jobs_share_the_bound_on_full_clones(lab):
    lab.set_site(proxmox={"full_clones": 2})
    lab.cluster.tune(clone_seconds=0.5)
    running = count_clones(lab)
    line_up(lab, 4)
    reports = race(lab, *(("alice", "create", full_clone(f"web{number}")) for number in range(4)))
    assert endings(reports) == {"ok": 4}
    assert (len(running), max(running) <= 2) == (4, True)
    check_settled(lab)


def test_a_full_clone_waits_only_for_live_jobs_on_its_own_storage(lab, monkeypatch):
    monkeypatch.setattr("tenure.lifecycle.execution.storage_queue.WAIT_SECONDS", 30)
    lab.set_site(proxmox={"full_clones": 1})
    with held_at(lab, "POST", "*/clone", "alice", "create", full_clone("first")):
        refused = lab.run("bob", "create", full_clone("second"))
        assert (refused.error["code"], lab.row("second").state) == ("storage_busy", "deleted")
        lab.create("bob", "elsewhere", full=True, storage="local-lvm")
    lab.lapse_claims()
    lab.ok("bob", "create", full_clone("second"))
    reconcile_and_check(lab)


def test_two_reapers_delete_once(lab):
    lab.set_site(leases={"default": "1d", "grace": "1d"})
    lab.clock.skipped = -5 * 86400
    lab.create("alice", "web1", power="stopped")
    lab.clock.skip("2d")
    lab.ok("admin", "reap")
    lab.clock.skipped = 0
    line_up(lab, 2, "*/tasks")
    assert endings(race(lab, ("admin", "reap"), ("admin", "reap"))) == {"ok": 2}
    assert [request.method for request in lab.cluster.writes].count("DELETE") == 1
    assert len(lab.audit(action="delete")) == 1


def test_a_command_waits_for_a_live_claim_and_then_gives_up(lab):
    lab.create("alice", "web1")
    with held_at(lab, "POST", "*/shutdown", "alice", "stop", "web1") as (worker, release):
        said = []
        with lab.cluster.recording() as requests:
            report = lab.run(lab.context("alice", on_progress=said.append), "delete", "web1")
        assert (report.status, report.error["code"]) == ("failed", "busy")
        assert said[0].text.startswith("waiting for job")
        assert not any(request.is_write for request in requests)
        assert lab.ok("admin", "reconcile").vms == []
        release()
        assert worker.report().status == "ok"
    lab.ok("alice", "delete", "web1")


@pytest.mark.parametrize(
    ("operation", "method", "path"),
    [("create", "POST", "*/clone"), ("configure", "PUT", "*/config"), ("delete", "POST", "*/stop")],
)
def test_a_process_killed_in_mid_request_is_settled(lab, operation, method, path):
    if operation != "create":
        lab.create("alice", "web1")
    request = {"name": "web1"} | ({"cores": 2} if operation == "configure" else {})
    with held_at(lab, method, path, "alice", operation, request):
        assert lab.row("web1").pending
    reconcile_and_check(lab)
    left = [guest.status for guest in lab.guests().values()]
    assert left == (["running"] if operation == "configure" else [])


def test_a_frozen_worker_sends_nothing_and_records_nothing_once_it_is_taken_over(lab):
    lab.create("alice", "web1")
    order = "alice", "configure", {"name": "web1", "cores": 4}
    with held_at(lab, "POST", "*/shutdown", *order) as (worker, release):
        # Inside a transaction of ours, so that it is not frozen inside one of its own.
        with lab.ledger.write():
            worker.signal(signal.SIGSTOP)
        release()
        lab.lapse_claims()
        lab.ok("alice", "configure", {"name": "web1", "cores": 2, "power": "stopped"})
        row = lab.row("web1")
        with lab.cluster.recording() as requests:
            worker.signal(signal.SIGCONT)
            report = worker.report()
    assert not any(request.is_write for request in requests)
    assert report.error["code"] == "claim_lost"
    assert lab.row("web1") == row
    assert (lab.guest("web1").status, int(lab.guest("web1").config["cores"])) == ("stopped", 2)
    reconcile_and_check(lab)


def test_a_claim_is_exclusive_until_it_lapses_and_renewing_does_not_win_it_back(lab):
    vm = lab.create("alice", "web1")
    with held_at(lab, "POST", "*/shutdown", "alice", "stop", "web1"), lab.ledger.read() as db:
        holder = db.jobs.live_claims()[vm.id]
    lab.lapse_claims()
    with lab.ledger.write() as db:
        assert db.jobs.live_claims() == {}
        db.jobs.require_claim(holder, vm.id)
        db.jobs.claim("another", vm.id)
        assert db.jobs.renew(holder)
        with pytest.raises(FencedError):
            db.jobs.require_claim(holder, vm.id)


def test_a_long_job_keeps_renewing_its_claim(lab, monkeypatch):
    monkeypatch.setattr("tenure.lifecycle.execution.jobs.CLAIM_SECONDS", 0.1)
    claimed = []

    def lapse_and_wait(_):
        lab.lapse_claims()
        for _ in range(6000):
            with lab.ledger.read() as db:
                claimed[:] = db.jobs.live_claims()
            if claimed or threading.Event().wait(0.005):
                return

    lab.cluster.after("POST", "*/clone", lapse_and_wait)
    assert [lab.create("alice", "web1").id] == claimed
