"""What one caller can add to the ledger, and have running."""

import json

import pytest

from tenure.errors import RefusedError
from tenure.lifecycle.execution import jobs
from tenure.lifecycle.result import JobResult
from tenure.model.caller import Caller


def begin(lab, user, vms=("web1",), **fields):
    context = lab.context(user)
    return jobs.begin(context, jobs.draft(context, "stop", "none", **fields), list(vms))


def end(lab, job):
    with lab.ledger.write() as db:
        jobs.end(db, job, lab.clock.now(), JobResult(job.id))


def test_a_refused_batch_of_1000_adds_little(lab):
    names = [f"{'x' * 55}{number}" for number in range(1000)]
    assert lab.run("alice", "stop", *names).status == "refused"
    assert len(json.dumps(lab.audit())) < 6000
    assert [entry.get("vm_count") for entry in lab.audit()] == [1000, 1000, None]


def test_long_text_is_cut_in_an_entry(lab):
    lab.create("alice", "web1", power="stopped")
    lab.ok("alice", "configure", {"name": "web1", "notes": "n" * 7000})
    lab.client("alice").record_error("gate", RefusedError("gate", "m" * 4000))
    assert max(len(json.dumps(entry)) for entry in lab.audit()[-4:]) < 3000


def test_a_loop_of_refusals_is_recorded_up_to_its_rate(lab):
    client = lab.client("alice")
    for _ in range(103):
        with pytest.raises(RefusedError, match="has no VM"):
            client.find_vm("theirs")
    assert lab.run("alice", "stop", "theirs").error["code"] == "no_such_vm"
    assert [entry["action"] for entry in lab.audit()] == ["show"] * 100 + ["refusals_omitted"]
    lab.run("bob", "stop", "theirs")
    assert lab.audit(outcome="refused")[-1]["actor"] == "bob"
    lab.clock.skip("1h")
    lab.run("alice", "stop", "theirs")
    assert lab.audit(outcome="refused")[-1]["actor"] == "alice"


def test_jobs_at_once_are_bounded_for_users_only(lab):
    for user in ("alice", "admin", Caller("awx", "scheduler")):
        last = [begin(lab, user, state="queued") for _ in range(32)][-1]
        if user == "alice":
            assert lab.run(user, "create", "web1").error["code"] == "too_many_jobs"
            assert lab.guests() == {}
            end(lab, last)
        begin(lab, user)
    lab.lapse_claims()
    begin(lab, "alice")


def test_the_vms_of_an_hour_are_bounded(lab):
    for _ in range(20):
        end(lab, begin(lab, "alice", ["web1"] * 1000))
    assert lab.run("alice", "create", "web1").error["code"] == "too_many_jobs"
    lab.clock.skip("1h")
    lab.create("alice", "web1", power="stopped")


def test_the_jobs_of_an_hour_are_bounded(lab, monkeypatch):
    monkeypatch.setattr("tenure.lifecycle.rates.JOBS_AN_HOUR", 2)
    lab.create("alice", "web1", power="stopped")
    lab.ok("alice", "stop", "web1")
    assert lab.run("alice", "stop", "web1").error["code"] == "too_many_jobs"
    with pytest.raises(RefusedError, match="in one hour"):
        lab.client("alice").ssh_config(["web1"], forget_host_key=True)
    for _ in range(3):
        lab.ok("admin", "stop", "web1")
