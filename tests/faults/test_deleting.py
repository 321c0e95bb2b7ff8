"""A delete meets a guest that is no longer what was agreed on, or breaks off."""

import pytest

from tenure.lifecycle.execution.admission import confirmation, preview
from tests.faults.crashing import run_until
from tests.faults.invariants import reconcile_and_check
from tests.support.lab import order_of


@pytest.mark.parametrize("comes_back_by", ["reconcile", "adopt"])
def test_agreeing_to_clear_a_record_is_not_agreeing_to_destroy_a_guest(lab, comes_back_by):
    vmid = lab.create("alice", "web1").vmid
    backup = lab.guest("web1")
    lab.cluster.delete(vmid)
    lab.ok("admin", "reconcile")
    confirmed = confirmation(preview(lab.context("alice"), order_of("delete", "web1")))
    if comes_back_by == "reconcile":
        lab.cluster.restore(backup, pool="tenure")
        lab.ok("admin", "reconcile")
    else:
        lab.cluster.add_vm(vmid, "web1", pool="tenure")
        lab.ok("admin", "adopt", {"vmid": vmid, "owner": "alice"})

    report = lab.run("alice", "delete", "web1", confirmed=confirmed)

    assert (report.error["code"], list(lab.guests())) == ("plan_changed", [vmid])


def test_a_confirmed_delete_never_meets_a_guest_that_took_over_the_row(lab):
    vmid = lab.create("alice", "web1").vmid
    confirmed = confirmation(preview(lab.context("alice"), order_of("delete", "web1")))
    lab.cluster.delete(vmid)
    lab.cluster.add_vm(vmid, "web1", pool="tenure")
    lab.ok("admin", "adopt", {"vmid": vmid, "owner": "alice"})

    report = lab.run("alice", "delete", "web1", confirmed=confirmed)

    assert (report.error["code"], list(lab.guests())) == ("plan_changed", [vmid])


@pytest.mark.parametrize("deleter", ["owner", "reaper"])
def test_a_guest_that_was_destroyed_and_restored_is_not_destroyed_again(lab, deleter):
    lab.clock.skipped = -9 * 86400  # Ends at the cluster's own time, which dates its tasks.
    vmid = lab.create("alice", "web1", lease="1h", power="stopped").vmid
    lab.clock.skip("2h")
    lab.ok("admin", "reap")
    lab.clock.skipped = 0
    backup = lab.guest("web1")
    order = ("alice", "delete", "web1") if deleter == "owner" else ("admin", "reap")
    assert run_until(lab, "after DELETE", *order)
    assert lab.guests() == {}
    lab.cluster.restore(backup, pool="tenure")

    report = reconcile_and_check(lab)
    lab.ok("admin", "reap")

    assert "restored" in report.vms[0]["warnings"][0]
    assert (list(lab.guests()), lab.row("web1").state) == ([vmid], "active")


def test_a_guest_whose_destroy_broke_off_is_never_started_again(lab):
    lab.create("alice", "web1")
    lab.cluster.fail_task("qmdestroy", "unexpected status", times=None)

    assert lab.run("alice", "delete", "web1").status == "failed"
    assert (lab.row("web1").state, lab.guest("web1").status) == ("deleting", "stopped")

    lab.cluster.clear_faults()
    reconcile_and_check(lab)
    assert lab.guests() == {}


def test_the_stub_of_a_destroy_that_did_not_clear_up_is_reported(lab):
    vmid = lab.create("alice", "web1").vmid
    stub = dict.fromkeys(lab.guest("web1").config) | {"lock": "destroyed"}
    lab.cluster.fail_task("qmdestroy", "cfs-lock 'file-user_cfg' error: got lock request timeout")
    lab.cluster.after("DELETE", "*", lambda _: lab.cluster.set_config(vmid, **stub))

    (warning,) = lab.ok("alice", "delete", "web1").vms[0]["warnings"]

    assert f"qm destroy {vmid} --purge" in warning
    assert lab.row("web1").state == "deleted"


def test_a_restore_is_seen_even_if_the_delete_had_sent_nothing(lab):
    lab.create("alice", "web1")
    backup = lab.guest("web1")
    assert run_until(lab, 3, "alice", "delete", "web1")
    assert (lab.row("web1").state, lab.guest("web1").status) == ("deleting", "running")
    lab.cluster.delete(backup.vmid)
    lab.cluster.restore(backup, pool="tenure")

    reconcile_and_check(lab)

    assert list(lab.guests()) == [backup.vmid]


def test_a_guest_restored_during_its_grace_gets_a_new_one(lab):
    lab.clock.skipped = -9 * 86400
    lab.create("alice", "web1", lease="1h", power="stopped")
    lab.clock.skip("2h")
    lab.ok("admin", "reap")
    lab.clock.skipped = 0
    backup = lab.guest("web1")
    lab.cluster.delete(backup.vmid)
    lab.cluster.restore(backup, pool="tenure")

    lab.ok("admin", "reap")

    assert list(lab.guests()) == [backup.vmid]


@pytest.mark.parametrize("order", [("alice", "delete", "web1"), ("admin", "reap")])
def test_a_refusal_after_a_broken_destroy_does_not_hand_the_guest_back(lab, order):
    lab.create("alice", "web1", lease="1h")
    if "reap" in order:
        lab.clock.skip("2h")
        lab.ok("admin", "reap")
        lab.clock.skip("8d")
    lab.cluster.fail_task("qmdestroy", "unexpected status")
    lab.cluster.fail("DELETE", "*", 500, "no", skip=1, times=None)

    assert lab.run(*order).status == "failed"

    assert (lab.row("web1").state, lab.guest("web1").status) == ("deleting", "stopped")
