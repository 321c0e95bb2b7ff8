"""Every destroy passes one door, which says yes for three reasons only."""

import ast
from datetime import timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa

import tenure
from tenure.ledger import tables
from tenure.lifecycle.execution.destruction import KeptError
from tenure.proxmox import calls
from tenure.proxmox.guest import Guest, GuestRef
from tests.faults.crashing import run_until
from tests.faults.invariants import reconcile_and_check
from tests.faults.ledger_copies import copy_ledger, restore_ledger

SOURCE = Path(tenure.__file__).parent


def warnings(result):
    shown = result.as_json()
    return " ".join([*shown["warnings"], *(w for vm in shown["vms"] for w in vm["warnings"])])


def in_grace(lab, **leases):
    lab.set_site(leases={"default": "1h", "grace": "30d"} | leases)
    lab.create("alice", "web1")
    lab.clock.skip("2h")
    lab.ok("admin", "reap")


def callers_of(*names):
    return {
        str(path.relative_to(SOURCE))
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and ast.unparse(node).endswith(names)
    }


def test_only_the_step_runner_can_send_a_write():
    assert callers_of("proxmox.send") == {"lifecycle/execution/step_runner.py"}
    # Opening a console is a POST that changes no guest.
    senders = {"proxmox/client.py", "proxmox/console.py"}
    assert callers_of("api.request", "connection.request") == senders


def test_a_request_that_destroys_is_known_by_its_form():
    ref = GuestRef("pve1", "qemu", 100)
    guest = Guest(ref, {})
    destroying = [
        calls.destroy(ref),
        calls.roll_back(ref, "first"),
        calls.delete_snapshot(ref, "first"),
        calls.configure(guest, {"delete": "tags,unused0"}),
        calls.create("pve1", "qemu", {"archive": "x", "force": True}),
    ]
    harmless = [calls.force_stop(ref), calls.configure(guest, {"delete": "scsi1"})]
    assert [call.destroys_data for call in destroying + harmless] == [True] * 5 + [False] * 2


def test_with_the_door_shut_nothing_is_destroyed(lab, monkeypatch):
    def shut(case, **_):
        raise KeptError(case.state.vm.name, "the door is shut")

    in_grace(lab)
    lab.clock.skip("31d")
    lab.create("alice", "web2")
    lab.ok("alice", "snapshot", "web2", snapshot="first")
    lab.ok("alice", "apply", {"name": "a"}, {"name": "b"}, batch="lab")
    lab.create("alice", "killed")
    assert run_until(lab, "before DELETE", "alice", "delete", "killed")
    lab.lapse_claims()
    monkeypatch.setattr("tenure.lifecycle.execution.step_runner.permit_destroy", shut)
    lab.cluster.fail("PUT", "*/config", 500, "no")

    with lab.cluster.recording() as requests:
        lab.run("alice", "create", "undone")
        reports = [
            lab.run("alice", "rollback", "web2", snapshot="first"),
            lab.run("alice", "snapshot_delete", "web2", snapshot="first"),
            lab.run("alice", "delete", "web2"),
            lab.run("alice", "apply", {"name": "a"}, batch="lab", prune=True),
            lab.run("alice", "destroy", batch="lab"),
            lab.run("admin", "reap"),
        ]
        reconcile_and_check(lab)

    assert {report.error["code"] for report in reports} == {"kept"}
    assert [r for r in requests if r.method == "DELETE" or r.path.endswith("rollback")] == []
    assert set(lab.rows()) == {"web1", "web2", "a", "b", "killed", "undone"}


def test_the_audit_gives_each_destroy_s_reason_and_evidence(lab):
    in_grace(lab)
    promised = lab.cli("show", "web1", "--json").json["vms"][0]["earliest_deletion"]
    lab.clock.skip("31d")
    lab.ok("admin", "reap")
    lab.create("alice", "web2")
    lab.ok("admin", "delete", "web2")
    lab.cluster.fail("PUT", "*/config", 500, "no")
    lab.run("alice", "create", "web3")
    lab.create("alice", "web4")
    assert run_until(lab, "after DELETE", "alice", "delete", "web4")
    reconcile_and_check(lab)

    found = {entry["vm"]: entry["destroyed"] for entry in lab.audit() if "destroyed" in entry}

    reasons = {name: permit["reason"] for name, permit in found.items()}
    assert reasons == {"web1": "date_passed", "web2": "asked", "web3": "never_ran", "web4": "asked"}
    assert found["web1"]["evidence"]["promised"] == promised
    assert found["web2"]["evidence"] == {"asked_by": "admin", "chosen_by": "name"}


@pytest.mark.parametrize("moment", [3, "after POST clone", "after PUT config", "before POST start"])
@pytest.mark.parametrize("trace", ["history", "snapshot", "nothing"])
def test_a_used_guest_is_not_taken_for_an_unfinished_one(lab, moment, trace):
    assert run_until(lab, moment, "alice", "create", {"name": "web1", "node": "pve1"})
    copy, row = copy_ledger(lab), lab.row("web1")
    if not lab.guests():
        marker = f"<!-- tenure:{row.id}:{row.vmid} -->"
        lab.cluster.add_vm(row.vmid, "web1", pool="tenure", description=marker)
    lab.cluster.start(row.vmid)
    reconcile_and_check(lab)
    if trace == "snapshot":
        lab.ok("alice", "snapshot", "web1", snapshot="work")
    lab.ok("alice", "stop", "web1")
    if trace != "history":
        lab.cluster.truncate_task_history()
    restore_ledger(lab, copy)

    reconcile_and_check(lab)

    assert (list(lab.guests()), lab.row("web1").state) == ([row.vmid], "active")
    assert lab.guest("web1").status == "stopped" or (moment, trace) == (
        "before POST start",
        "nothing",
    )


@pytest.mark.parametrize("doubt", ["no Sys.Audit", "flushed history", "moved", "snapshot"])
def test_a_half_made_guest_is_kept_and_reported_where_evidence_is_missing(lab, doubt):
    assert run_until(lab, "after POST clone", "alice", "create", {"name": "web1", "node": "pve1"})
    if doubt == "no Sys.Audit":
        lab.cluster.revoke("Sys.Audit")
    elif doubt == "moved":
        lab.cluster.migrate(8000, "pve2")
    elif doubt == "snapshot":
        lab.context("admin").proxmox.send(calls.snapshot(GuestRef("pve1", "qemu", 8000), "mine"))
    else:
        lab.cluster.truncate_task_history()

    assert "It is kept" in warnings(reconcile_and_check(lab))
    assert (list(lab.guests()), lab.row("web1").state) == ([8000], "active")


def test_a_job_s_own_undo_needs_no_history_but_heeds_a_start_by_hand(lab):
    lab.cluster.revoke("Sys.Audit")
    lab.cluster.fail("PUT", "*/config", 500, "no")
    assert (lab.run("alice", "create", "web1").status, lab.guests()) == ("failed", {})

    lab.cluster.grant("/nodes", "Sys.Audit")
    lab.cluster.before(
        "PUT", "*/config", lambda r: (lab.cluster.start(r.vmid), lab.cluster.stop(r.vmid))
    )
    lab.cluster.fail("PUT", "*/config", 500, "no")
    assert "It is kept" in warnings(lab.run("alice", "create", "web2"))
    assert lab.guest("web2").has_run


@pytest.mark.parametrize("moment", [3, "before POST stop", "after POST stop", "before DELETE"])
@pytest.mark.parametrize(
    "command",
    [
        ("snapshot", "create", "web1", "rescue"),
        ("start", "web1"),
        ("renew", "web1", "--lease", "9d"),
        ("create", "web1"),
    ],
)
def test_a_harmless_command_never_finishes_a_delete(lab, moment, command):
    vmid = lab.create("alice", "web1").vmid
    assert run_until(lab, moment, "alice", "delete", "web1")
    lab.lapse_claims()

    result = lab.cli(*command, "--json", user="alice")

    assert result.status == 0, result.stderr
    assert "has been cancelled" in " ".join(result.json["warnings"])
    reconcile_and_check(lab)
    assert [(g.vmid, g.status) for g in lab.guests().values()] == [(vmid, "running")]
    assert command[0] != "snapshot" or lab.guest("web1").snapshots == ("rescue",)


def test_a_prune_finishes_no_delete_of_a_vm_that_is_still_in_the_file(lab):
    lab.ok("alice", "apply", {"name": "web1"}, batch="lab")
    assert run_until(lab, "before DELETE", "alice", "delete", "web1")
    lab.lapse_claims()
    lab.ok("alice", "apply", {"name": "web1"}, batch="lab", prune=True)
    assert lab.cluster.destroys() == []


def test_a_harmless_command_leaves_a_half_destroyed_guest_to_delete(lab):
    lab.create("alice", "web1")
    lab.cluster.fail_task("qmdestroy", "unexpected status", times=2)
    assert lab.run("alice", "delete", "web1").status == "failed"

    assert lab.cli("start", "web1", "--json", user="alice").json["error"]["code"] == "half_deleted"
    assert lab.guest("web1").status == "stopped"
    lab.ok("alice", "delete", "web1")
    assert lab.guests() == {}


@pytest.mark.parametrize("flushed", [False, True])
@pytest.mark.parametrize("moment", ["before POST stop", "after POST stop", "before DELETE"])
def test_an_old_ledger_does_not_finish_a_delete_that_was_dropped(lab, moment, flushed):
    lab.create("alice", "web1")
    assert run_until(lab, moment, "alice", "delete", "web1")
    copy = copy_ledger(lab)
    lab.lapse_claims()
    lab.ok("alice", "start", "web1")
    lab.clock.skip("1d")
    lab.ok("alice", "stop", "web1")
    if flushed:
        lab.cluster.truncate_task_history(keep=1)
    restore_ledger(lab, copy)

    assert "It is kept" in warnings(reconcile_and_check(lab))
    assert lab.cluster.destroys() == []


@pytest.mark.parametrize("leases", [{"default": "1h", "grace": "1d"}, None])
def test_a_vm_is_never_deleted_before_the_date_that_was_given(lab, leases):
    in_grace(lab)
    promised = lab.cli("show", "web1", "--json").json["vms"][0]["earliest_deletion"]
    lab.set_site(leases=leases)
    lab.clock.skip("29d")
    lab.ok("admin", "reap")
    assert lab.cli("show", "web1", "--json").json["vms"][0]["earliest_deletion"] == promised
    lab.clock.skip("2d")
    lab.ok("admin", "reap")
    assert lab.guests() == {}


def test_the_date_in_the_warning_holds_too(lab):
    lab.set_site(leases={"default": "1d", "grace": "30d"})
    lab.create("alice", "web1")
    lab.ok("admin", "reap")
    lab.set_site(leases={"grace": "1h"})
    for _ in range(3):
        lab.clock.skip("9d")
        lab.ok("admin", "reap")
    assert lab.guest("web1").status == "stopped"


def test_the_next_reap_stores_a_date_where_an_older_ledger_has_none(lab):
    in_grace(lab)
    with lab.ledger.write() as db:
        db.connection.execute(sa.update(tables.vms).values(delete_after=None))
    lab.ok("admin", "reap")
    assert lab.row("web1").delete_after == lab.row("web1").reaped + timedelta(days=30)


@pytest.mark.parametrize("ahead", [365 * 86400, 700, -700])
def test_a_reap_whose_clock_is_wrong_refuses(lab, ahead):
    in_grace(lab)
    lab.create("alice", "web2")
    rows = lab.rows()
    lab.clock.skipped += ahead
    lab.cluster.set_clock_offset(-ahead)

    result = lab.cli("reap", "--json")

    assert (result.status, result.json["error"]["code"]) == (2, "clock_differs")
    assert (lab.rows(), lab.guest("web2").status) == (rows, "running")


@pytest.mark.parametrize("change", ["the cluster's clock goes back", "it runs briefly"])
def test_the_door_checks_the_reaper_s_reasons_again(lab, change):
    in_grace(lab)
    lab.clock.skip("31d")

    def meanwhile(_):
        if change == "it runs briefly":
            lab.cluster.start(8000)
            lab.cluster.stop(8000)
        else:
            lab.cluster.set_clock_offset(-2 * 86400)

    def after_admission(request):
        if lab.row("web1").state == "deleting":
            meanwhile(request)

    lab.cluster.before("GET", "*/config", after_admission, times=None)
    assert lab.run("admin", "reap").as_json()["error"]["code"] == "kept"
    assert (list(lab.guests()), lab.row("web1").state) == ([8000], "active")


def test_deleting_a_lost_vm_whose_guest_is_back_keeps_its_row(lab):
    lab.create("alice", "web1")
    backup = lab.guest("web1")
    lab.cluster.delete(backup.vmid)
    lab.ok("admin", "reconcile")
    lab.cluster.restore(backup, pool="tenure")

    assert lab.run("alice", "delete", "web1").as_json()["error"]["code"] == "revived"
    assert (lab.row("web1").state, list(lab.guests())) == ("active", [backup.vmid])


def test_a_renewal_that_a_restored_ledger_has_forgotten_costs_no_vm(lab):
    in_grace(lab)
    copy = copy_ledger(lab)
    lab.ok("alice", "renew", {"name": "web1", "lease": "90d"})
    lab.clock.skip("31d")
    restore_ledger(lab, copy, with_its_folder=False)

    assert "older copy" in warnings(lab.ok("admin", "reap"))
    lab.clock.skip("29d")
    assert "older copy" not in warnings(lab.ok("admin", "reap"))

    assert list(lab.guests()) == [8000]
