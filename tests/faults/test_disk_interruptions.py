"""A rebuild, a disk's removal, a clone and a rename, each killed at every step."""

import pytest

from tests.faults.crashing import run_until
from tests.faults.invariants import address_in, check_history, check_settled
from tests.faults.ledger_copies import copy_ledger, restore_ledger
from tests.faults.test_interruptions import kills, reconcile
from tests.lifecycle.test_rebuild import NODES, add_image, disks, volume


def warnings(report):
    return " ".join([*report.warnings, *(w for vm in report.vms for w in vm["warnings"])])


@NODES
@pytest.mark.slow
def test_a_killed_rebuild_leaves_the_old_disk_or_the_new_one(lab, node):
    add_image(lab, "rocky", 9002)
    old = []

    def prepare():
        if lab.rows():
            lab.ok("alice", "delete", "web1")
        lab.create("alice", "web1", node=node, disk="10G")
        old[:] = [volume(lab)]
        lab.clock.skip("5s")  # A change in the same second would make tenure keep the volume.

    for moments in kills(lab, prepare, "alice", "rebuild", {"name": "web1", "image": "rocky"}):
        assert volume(lab) in disks(lab)
        reconcile(lab)
        guest, row, is_new = lab.guest("web1"), lab.row("web1"), "after POST config" in moments
        assert (volume(lab) != old[0], row.image) == (is_new, "rocky" if is_new else "debian-13")
        assert (disks(lab), row.disk_mib, guest.status) == ({volume(lab)}, 10240, "running")
        assert "size=10G" in guest.config["scsi0"]
    check_history(lab)


def a_harmless_command(lab):
    return lab.ok("alice", "start", "web1")


def a_start_by_hand(lab):
    lab.clock.skip("5s")
    lab.cluster.start(lab.row("web1").vmid)
    lab.cluster.stop(lab.row("web1").vmid)
    return lab.ok("admin", "reconcile")


def a_forgotten_history(lab):
    lab.cluster.truncate_task_history()
    return lab.ok("admin", "reconcile")


@pytest.mark.parametrize("then", [a_harmless_command, a_start_by_hand, a_forgotten_history])
@pytest.mark.parametrize(
    ("operation", "options", "slot"),
    [("rebuild", {}, "scsi0"), ("configure", {"remove_disk": "scsi1"}, "scsi1")],
)
def test_without_evidence_the_volume_stays_counted_and_reported(
    lab, then, operation, options, slot
):
    lab.create("alice", "web1", disks=["4G"])
    old = volume(lab, slot=slot)
    run_until(lab, "after POST config", "alice", operation, "web1", **options)
    lab.lapse_claims()
    lab.clock.skip("5m")
    assert f"{old} stays as unused0" in warnings(then(lab))
    assert old in disks(lab)
    assert lab.row("web1").disk_mib == 4096 * len(disks(lab))
    lab.ok("alice", "configure", "web1", remove_disk="unused0")
    assert old not in disks(lab)
    assert lab.row("web1").disk_mib == 4096 * len(disks(lab))


def test_an_old_copy_of_the_ledger_frees_nothing(lab):
    lab.create("alice", "web1", power="stopped")
    old = volume(lab)
    run_until(lab, "after POST config", "alice", "rebuild", "web1")
    copy = copy_ledger(lab)
    lab.lapse_claims()
    lab.ok("alice", "stop", "web1")
    restore_ledger(lab, copy)
    lab.lapse_claims()
    assert f"{old} stays as unused0" in warnings(lab.ok("admin", "reconcile"))
    assert old in disks(lab)


def test_a_rebuild_frees_no_other_unused_volume(lab):
    lab.create("alice", "web1", disks=["4G"])
    kept = volume(lab, slot="scsi1")
    run_until(lab, "after POST config", "alice", "configure", "web1", remove_disk="scsi1")
    lab.lapse_claims()
    lab.ok("alice", "rebuild", "web1")
    assert disks(lab) == {kept, volume(lab)}


def test_a_killed_removal_leaves_the_disk_attached_or_gone(lab):
    lab.create("alice", "web1")

    def prepare():
        lab.ok("alice", "configure", {"name": "web1", "disks": ["2G"]})
        lab.clock.skip("5s")  # A change in the same second would make tenure keep the volume.

    for moments in kills(lab, prepare, "alice", "configure", "web1", remove_disk="scsi1"):
        reconcile(lab)
        row, extra = lab.row("web1"), int("after POST config" not in moments)
        assert (len(disks(lab)), len(row.extra_disks)) == (1 + extra, extra)
        assert (row.disk_mib, lab.guest("web1").status) == (4096 + 2048 * extra, "running")
    check_history(lab)


def test_a_killed_clone_is_whole_or_gone_and_its_source_untouched(lab):
    source = lab.create("alice", "web1", onboot=True)
    before = lab.guest("web1")

    def prepare():
        if "web2" in lab.rows():
            lab.ok("alice", "delete", "web2")

    for moments in kills(lab, prepare, "alice", "clone", "web1", new_name="web2"):
        reconcile(lab)
        assert (lab.guest("web1"), lab.row("web1")) == (before, source)
        if "web2" in lab.rows() or "before POST start" in moments:
            copy = lab.guest("web2")
            assert copy.status == "running"
            assert address_in(copy.config) not in (None, source.ip)
    check_history(lab)


@pytest.mark.parametrize("event", ["its node starts it", "the task history is lost"])
def test_an_unfinished_clone_that_is_kept_gives_up_its_source_s_address(lab, event):
    source = lab.create("alice", "web1", onboot=True)
    run_until(lab, "before PUT config", "alice", "clone", "web1", new_name="web2")
    reserved = lab.row("web2")
    if event == "its node starts it":
        lab.cluster.start(reserved.vmid)
    else:
        lab.cluster.truncate_task_history()
    reconcile(lab)
    copy = lab.guest("web2")
    assert (copy.status, copy.config.get("onboot")) == ("stopped", None)
    assert address_in(copy.config) == lab.row("web2").ip == reserved.ip != source.ip


def test_a_killed_rename_has_one_name_in_the_ledger_and_in_proxmox(lab):
    vmid = lab.create("alice", "web1").vmid

    def prepare():
        lab.ok("alice", "rename", vmid, new_name="web1")

    for _ in kills(lab, prepare, "alice", "rename", vmid, new_name="web2"):
        reconcile(lab)
        assert list(lab.rows()) == [lab.cluster.guest(vmid).config["name"]]
    check_settled(lab)
    check_history(lab)
