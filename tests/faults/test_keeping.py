"""Ways in which a guest that should be kept could go, and results that could hide a change."""

import pytest

from tenure.api import Consent
from tenure.api.changes import NeedsConfirmationError
from tenure.errors import FailedError
from tests.faults.crashing import run_until
from tests.faults.invariants import check_history, check_settled
from tests.faults.ledger_copies import copy_ledger, restore_ledger
from tests.support.lab import order_of


def in_trash(lab, **fields):
    lab.set_site(trash="24h")
    vmid = lab.create("alice", "web1", **fields).vmid
    lab.ok("alice", "delete", "web1")
    return vmid


def in_grace(lab):
    lab.set_site(leases={"default": "2d", "grace": "1d"})
    vmid = lab.create("alice", "web1").vmid
    lab.clock.skip("3d")
    lab.ok("admin", "reap")
    return vmid


def kill(lab, moment, *job, **options):
    assert run_until(lab, moment, *job, **options)
    lab.lapse_claims()


def test_a_yes_to_emptying_the_trash_does_not_cover_a_vm_that_has_left_it(lab):
    vmid = in_trash(lab)
    with pytest.raises(NeedsConfirmationError) as asked:
        lab.client("admin").run(order_of("delete", vmid, now=True), Consent())
    lab.ok("alice", "undelete", "web1")

    report = lab.run("admin", "delete", vmid, now=True, confirmed=asked.value.question.plan)

    assert (list(lab.guests()), lab.row("web1").state) == ([vmid], "active")
    assert report.error["code"] == "plan_changed"


@pytest.mark.parametrize("waiting", [in_trash, in_grace])
@pytest.mark.parametrize("use", ["a start, then a move", "a rollback"])
def test_the_reaper_sees_a_use_that_is_no_start_on_the_guest_s_node(lab, waiting, use):
    vmid = waiting(lab)
    lab.clock.skip("1h")
    if use == "a rollback":
        lab.cluster.add_task("qmrollback", vmid, node=lab.guest("web1").node)
    else:
        lab.cluster.start(vmid)
        lab.cluster.stop(vmid)
        lab.cluster.migrate(vmid, "pve2" if lab.guest("web1").node == "pve1" else "pve1")
        lab.ok("admin", "reconcile")
    lab.clock.skip("1d")

    lab.ok("admin", "reap")

    assert list(lab.guests()) == [vmid]


def test_an_undelete_that_a_restored_ledger_has_forgotten_costs_no_vm(lab):
    vmid = in_trash(lab)
    copy = copy_ledger(lab)
    lab.ok("alice", "undelete", "web1")
    restore_ledger(lab, copy, with_its_folder=False)

    for _ in range(3):
        (vm,) = lab.ok("admin", "reap").vms
        lab.clock.skip("2d")

    assert list(lab.guests()) == [vmid]
    assert f"tenure undelete {vmid}" in vm["warnings"][0]
    lab.ok("alice", "delete", "web1")
    lab.clock.skip("25h")
    lab.ok("admin", "reap")
    assert lab.guests() == {}


def test_a_backup_is_known_as_one_on_a_host_that_never_had_the_ledger(lab):
    vmid, backup = in_grace(lab), lab.folder / "backup.db"
    lab.client("admin").back_up_ledger(backup)
    lab.ok("alice", "renew", {"name": "web1", "lease": "90d"})
    lab.clock.skip("2d")
    restore_ledger(lab, backup, with_its_folder=True)

    first, second = lab.ok("admin", "reap"), lab.ok("admin", "reap")

    assert list(lab.guests()) == [vmid]
    assert ("older copy" in first.warnings[0], second.warnings) == (True, [])
    check_history(lab)


def test_a_guest_made_after_the_backup_is_not_blamed_on_another_ledger(lab):
    lab.create("alice", "web1", power="stopped")
    lab.client("admin").back_up_ledger(backup := lab.folder / "backup.db")
    vmid = lab.create("alice", "web2", power="stopped").vmid
    restore_ledger(lab, backup)

    (drift,) = lab.ok("admin", "reconcile").drift
    (adopted,) = lab.ok("admin", "adopt", {"vmid": vmid, "owner": "alice"}).vms

    assert f"`tenure adopt {vmid}`" in drift["message"]
    for text in (drift["message"], adopted["warnings"][0]):
        assert "may have been restored from a backup" in text
        assert "marker of another ledger" not in text


def test_a_move_to_the_trash_that_is_called_off_leaves_onboot_as_it_was(lab):
    lab.set_site(trash="24h")
    vmid = lab.create("alice", "web1", onboot=True).vmid
    kill(lab, "after PUT config", "alice", "delete", "web1")
    lab.clock.skip("1m")
    lab.cluster.start(vmid)

    lab.ok("admin", "reconcile")

    guest = lab.guest("web1")
    assert (lab.row("web1").state, guest.status) == ("active", "running")
    assert int(guest.config["onboot"]) == 1
    check_settled(lab)


@pytest.mark.parametrize("words", [["web1", "web2"], ["web1", "web2", "--yes"]])
def test_a_refusal_that_follows_settling_tells_of_it_and_exits_1(lab, words):
    lab.create("alice", "web1")
    kept = lab.create("alice", "web2").vmid
    if "--yes" in words:
        lab.cluster.set_config(kept, protection=1)
    kill(lab, "after POST stop", "alice", "delete", "web1")

    result = lab.cli("delete", *words, user="alice")

    assert list(lab.guests()) == [kept]
    assert "web1 had an unfinished job, and is now deleted" in " ".join(result.stderr.split())
    assert result.status == 1


def test_a_no_at_the_prompt_tells_what_was_settled_before_it(lab):
    lab.create("alice", "web1")
    lab.create("alice", "web2")
    kill(lab, "after POST stop", "alice", "delete", "web1")

    with pytest.raises(FailedError, match="web1 had an unfinished job"):
        lab.client("alice").run(order_of("delete", "web1", "web2"), Consent(ask=lambda _: False))


def test_a_receiver_is_told_that_an_offered_vm_is_busy(lab):
    lab.set_site(transfers="accept")
    lab.create("alice", "web1")
    lab.ok("alice", "transfer", "web1", to="bob")
    kill(lab, "after POST shutdown", "alice", "stop", "web1")

    assert lab.run("bob", "transfer", "web1", accept=True).error["code"] == "busy"
    assert lab.row("web1").owner == "alice"


@pytest.mark.parametrize("moment", ["before POST shutdown", "after POST shutdown", "after PUT"])
def test_an_admin_s_forced_stop_finishes_no_move_to_the_trash(lab, moment):
    lab.set_site(trash="24h")
    lab.create("alice", "web1", onboot=True)
    kill(lab, moment, "alice", "delete", "web1")

    lab.ok("admin", "stop", "web1", force=True)

    guest = lab.guest("web1")
    assert (lab.row("web1").state, guest.status) == ("active", "stopped")
    assert int(guest.config["onboot"]) == 1


def test_an_undelete_that_half_worked_does_not_claim_that_nothing_changed(lab):
    in_trash(lab, onboot=True)
    lab.cluster.revoke("VM.Config.Options")

    result = lab.cli("undelete", "web1", "--json", user="alice")

    assert lab.row("web1").state == "active"
    assert (result.status, result.json["changed"]) == (1, True)
