"""Trashing and undeleting, killed before and after each API write and ledger commit."""

import pytest

from tests.faults.invariants import check_history, check_settled
from tests.faults.test_interruptions import kills, reconcile
from tests.support.lab import BOTH_DATABASES


def harmless_command(lab):
    lab.lapse_claims()
    (vmid,) = lab.guests()
    report = lab.run("alice", "renew", vmid)
    assert report.status == "ok" or report.error["code"] == "trashed"
    assert lab.row(vmid).pending is None
    reconcile(lab)


each_way_to_settle = pytest.mark.parametrize("settle", [reconcile, harmless_command])


def facts(lab, vmid):
    row, guest = lab.row(vmid), lab.cluster.guest(vmid)
    assert row.name == guest.config["name"]
    return row.state, guest.status, int(guest.config["onboot"])


@BOTH_DATABASES
@each_way_to_settle
def test_a_killed_delete_leaves_it_in_the_trash_or_as_it_was(lab, settle):
    lab.set_site(trash="1d")
    vmid = lab.create("alice", "web1", onboot=True).vmid

    def bring_back():
        lab.ok("alice", "undelete", vmid)
        lab.ok("alice", "start", vmid)
        assert facts(lab, vmid) == ("active", "running", 1)
        lab.clock.skip("1m")

    for moments in kills(lab, bring_back, "alice", "delete", "web1"):
        finished = lab.row(vmid).state == "trashed"
        settle(lab)
        goes_on = settle is reconcile and "after POST shutdown" in moments
        wanted = ("trashed", "stopped", 0) if finished or goes_on else ("active", "running", 1)
        assert facts(lab, vmid) == wanted, moments
    check_history(lab)


@BOTH_DATABASES
@each_way_to_settle
def test_a_killed_undelete_leaves_it_in_the_trash_or_wholly_back(lab, settle):
    lab.set_site(trash="1d")
    vmid = lab.create("alice", "web1", onboot=True).vmid

    def trash_as_web1():
        lab.ok("alice", "delete", vmid)
        if lab.row(vmid).name != "web1":
            lab.ok("alice", "undelete", vmid, new_name="web1")
            lab.ok("alice", "delete", vmid)

    for moments in kills(lab, trash_as_web1, "alice", "undelete", "web1", new_name="web2"):
        admitted = lab.row(vmid).name == "web2"
        settle(lab)
        wanted = ("active", "stopped", 1) if admitted else ("trashed", "stopped", 0)
        assert facts(lab, vmid) == wanted, moments
    assert lab.row(vmid).name == "web2"
    check_settled(lab)
    check_history(lab)


def test_an_undelete_that_loses_quorum_stays_owed(lab):
    lab.set_site(trash="1d")
    vmid = lab.create("alice", "web1", onboot=True).vmid
    lab.ok("alice", "delete", "web1")
    lab.cluster.before("PUT", "*/config", lambda _: lab.cluster.set_quorum(False))
    assert lab.run("alice", "undelete", "web1", new_name="web2").error["code"] == "no_quorum"
    lab.cluster.set_quorum(True)
    reconcile(lab)
    assert (lab.row(vmid).name, *facts(lab, vmid)) == ("web2", "active", "stopped", 1)
