"""Who a job of AWX acts for. These call the action's core with the rendered credential."""

from unittest import mock

import pytest

from tenure.lifecycle.execution import jobs
from tests.support.lab import public_key

FORGED = {"tower_user_name": "alice", "awx_user_name": "alice"}


def last_entry(lab, *keys):
    return tuple(lab.audit()[-1][key] for key in keys)


@pytest.mark.parametrize(
    ("how", "parent"),
    [("manual", None), ("relaunch", None), ("workflow", "manual"), ("workflow", "relaunch")],
)
def test_a_job_acts_for_the_person_who_launched_it(lab, awx, how, parent):
    sent = {"vm_name": "web1", "tower_workflow_job_launch_type": "scheduled", **FORGED}

    report = awx.call("create", sent, user="bob", how=how, parent=parent)

    assert report.status == "ok", report.error
    assert lab.row("web1").owner == "bob"
    origins = {(e["actor"], e["source"], e["awx_job"], e["isolation"]) for e in lab.audit()}
    assert origins == {("bob", "awx", "41", "awx")}


@pytest.mark.parametrize(
    ("how", "parent"),
    [
        *((how, None) for how in ("scheduled", "webhook", "callback", "dependency", "sync", "scm")),
        *(("workflow", parent) for parent in ("scheduled", "webhook", "workflow", None)),
    ],
)
def test_a_name_that_awx_did_not_provably_set_is_refused(lab, awx, how, parent):
    vm = lab.create("alice", "web1")
    twins = {"awx_job_launch_type": "manual", "awx_workflow_job_launch_type": "manual"}
    sent = {"vmid": vm.vmid, "tower_workflow_job_launch_type": "manual", **FORGED, **twins}

    report = awx.call("delete", sent, user=None, how=how, parent=parent)

    assert (report.status, report.error["code"]) == ("refused", "no_identity")
    assert lab.rows() == {"web1": vm}
    assert last_entry(lab, "actor", "source", "awx_job") == ("_unproven", "awx", "41")


@pytest.mark.parametrize(
    "job",
    [
        {"user": None},
        {"user": "bob\nalice"},
        {"user": "_scheduler"},
        {"user": ["bob"]},
        {"user": "bob", "identity": ""},
        {"user": "bob", "identity": "admin"},
        {"user": "bob", "environment": {"JOB_ID": "7"}},
        {"user": "bob", "environment": {"JOB_ID": ""}},
        {"user": "bob", "identity": "scheduler", "environment": {"JOB_ID": ""}},
    ],
    ids=str,
)
def test_an_incomplete_proof_is_refused(lab, awx, job):
    report = awx.call("create", {"vm_name": "web1", "awx_user_name": "alice"}, **job)

    assert (report.status, report.error["code"]) == ("refused", "no_identity")
    assert lab.cluster.requests == []
    assert last_entry(lab, "actor", "outcome") == ("_unproven", "refused")


def test_a_launchers_job_cannot_be_taken_up_from_awx(lab, awx):
    context = lab.context("admin")
    queued = jobs.begin(context, jobs.draft(context, "create", "podman", state="queued"), [])

    report = awx.call("create", {"vm_name": "x"}, user="bob", environment={"TENURE_JOB": queued.id})

    assert report.error["code"] == "no_identity"
    with lab.ledger.read() as db:
        assert db.jobs.get(queued.id).state == "queued"


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize(
    ("identity", "code"),
    [("awx", "sqlite_under_awx"), ("scheduler", "sqlite_under_awx"), ("", "no_identity")],
)
def test_a_sqlite_ledger_is_refused_before_it_is_made(lab, awx, identity, code):
    report = awx.call("reap", {}, user="admin", identity=identity)

    assert (report.status, report.error["code"]) == ("refused", code)
    assert list(lab.folder.rglob("tenure.state")) == []


@pytest.mark.parametrize("operation", ["configure", "start", "stop", "delete", "renew", "list"])
def test_anothers_vm_does_not_exist(lab, awx, operation):
    vm = lab.create("alice", "web1")

    for named in ({"vmid": vm.vmid}, {"vm_name": str(vm.vmid)}, {"vm_name": "web1"}):
        report = awx.call(operation, named, user="bob")
        assert (report.error["code"], report.vms) == ("no_such_vm", [])

    assert lab.rows() == {"web1": vm}
    refused = [e["actor"] for e in lab.audit(outcome="refused") if e["action"] == operation]
    assert refused == ["bob"] * 3


def test_the_list_holds_ones_own_vms_and_ones_teams_only(lab, awx):
    lab.create("alice", "own")
    lab.create("carol", "shared", team="web")
    lab.create("carol", "private")

    def listed(user, **answers):
        return {vm["name"] for vm in awx.call("list", answers, user=user).vms}

    assert listed("alice", vm_name="") == {"own", "shared"}
    assert listed("alice", vm_name="own") == {"own"}
    assert listed("bob") == listed("admin") == set()


@pytest.mark.parametrize("operation", ["create", "delete", "list"])
def test_the_scheduler_only_reaps_and_reconciles(lab, awx, operation):
    vm = lab.create("admin", "web1")

    report = awx.call(operation, {"vm_name": "web1"}, identity="scheduler", user="admin")

    assert report.error["code"] == "scheduler_only"
    assert lab.rows() == {"web1": vm}


def test_a_user_cannot_reap(awx):
    assert awx.call("reap", {}, user="bob").error["code"] == "not_admin"


@pytest.mark.parametrize("user", ["bob", "admin"])
@pytest.mark.parametrize("field", ["password_file", "owner"])
def test_no_answer_names_a_file_or_another_user(lab, awx, user, field):
    value = {"password_file": str(lab.folder / "token"), "owner": "alice"}[field]

    report = awx.call("create", {"tenure_vms": [{"name": "web1", field: value}]}, user=user)

    assert (report.status, report.error["code"]) == ("refused", "not_under_awx")
    assert lab.cluster.requests == []
    assert last_entry(lab, "actor", "vm", "outcome") == (user, "web1", "refused")


def test_a_key_is_never_read_from_the_jobs_files(lab, awx):
    (lab.folder / "key.pub").write_text(public_key("host"))
    by_path = {"vm_name": "web1", "publickey": str(lab.folder / "key.pub")}

    with mock.patch("tenure.api.client.local_public_keys", return_value=[public_key("host")]):
        assert awx.call("create", by_path, user="dave").status == "invalid"
        assert last_entry(lab, "actor", "outcome", "awx_job") == ("dave", "invalid", "41")
        assert awx.call("create", {"vm_name": "web1"}, user="dave").status == "ok"

    assert "sshkeys" not in lab.guest("web1").config
