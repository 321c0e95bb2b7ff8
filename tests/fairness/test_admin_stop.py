"""An admin's `stop --force` gets through, whatever job holds the VM."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tenure.clock import Clock
from tenure.ledger.jobs import FencedError
from tenure.lifecycle.execution import jobs
from tests.faults.invariants import reconcile_and_check


@pytest.mark.parametrize(
    ("operation", "fields", "task"),
    [("stop", {}, "shutdown"), ("reboot", {}, "reboot"), ("configure", {"cores": 3}, "shutdown")],
)
def test_a_long_shutdown_is_overruled(lab, operation, fields, task):
    before, waiting = lab.create("alice", "web1"), threading.Event()
    alice = lab.context("alice", clock=Clock())
    lab.cluster.after("GET", "*/tasks", lambda _: waiting.set())
    with ThreadPoolExecutor(1) as pool:
        with lab.cluster.hold_tasks(f"qm{task}"):
            hers = pool.submit(lab.run, alice, operation, {"name": "web1"} | fields, timeout=86400)
            assert waiting.wait(60)
            assert lab.run("alice", "stop", "web1", force=True).error["code"] == "busy"
            lab.ok("admin", "stop", "web1", force=True)
        assert hers.result().error["code"] == "claim_lost"
    assert (lab.row("web1").pending, lab.row("web1").cores) == (None, before.cores)
    assert lab.audit(action="stop")[-1]["actor"] == "admin"
    reconcile_and_check(lab)
    assert lab.guest("web1").status == "stopped"


def test_a_job_that_only_holds_the_vm_is_fenced_and_reap_names_it(lab):
    vm, alice = lab.create("alice", "web1", lease="1d"), lab.context("alice")
    job = jobs.begin(alice, jobs.draft(alice, "provision", "none"), ["web1"])
    lab.clock.skip("2d")
    with lab.ledger.write() as db:
        db.jobs.claim(job.id, vm.id)
        db.jobs.renew(job.id)
    assert lab.ok("admin", "reap").warnings == [f"web1 is skipped: job {job.id} is working on it."]
    assert job.id in lab.ok("admin", "stop", "web1", force=True).vms[0]["warnings"][0]
    assert lab.guest("web1").status == "stopped"
    with lab.ledger.read() as db, pytest.raises(FencedError):
        db.jobs.require_claim(job.id, vm.id)
