"""`rebuild`: a fresh boot disk, and everything else as it was."""

import pytest

from tenure.api import Consent
from tests.faults.invariants import check_history, check_settled
from tests.support.lab import order_of

NODES = pytest.mark.parametrize("node", ["pve1", "pve2"], ids=["by its template", "elsewhere"])


def volume(lab, name="web1", slot="scsi0"):
    return lab.guest(name).config[slot].partition(",")[0]


def disks(lab, name="web1"):
    """The VM's volumes on the storages, without its cloud-init drive."""
    return {v for v in lab.cluster.volumes() if f"vm-{lab.row(name).vmid}-disk" in v}


def refusal(lab, user, operation, *vms, **options):
    """The code of a refusal, which must have changed nothing."""
    before = lab.rows(), lab.guests(), lab.cluster.volumes()
    report = lab.run(user, operation, *vms, **options)
    assert report.status in ("refused", "invalid"), report
    assert (lab.rows(), lab.guests(), lab.cluster.volumes()) == before
    return report.error["code"]


def add_image(lab, name, vmid, **config):
    usual = {"scsi0": "ceph:4", "ide2": "ceph:cloudinit", "boot": "order=scsi0"}
    lab.cluster.add_vm(vmid, name, template=True, **usual | config)
    lab.cluster.grant(f"/vms/{vmid}", "VM.Audit", "VM.Clone")
    lab.set_site(images={name: {"template": vmid, "user": name}})


@NODES
def test_only_the_boot_disk_changes(lab, node):
    row = lab.create("alice", "web1", node=node, disk="10G", disks=["2G"], lease="3d", tags="a")
    drive = lab.guest("web1").config["scsi0"]
    lab.cluster.set_config(row.vmid, scsi0=f"{drive},discard=on,ssd=1")
    for _ in range(2):
        row, before, old = lab.row("web1"), lab.guest("web1").config, volume(lab)
        (result,) = lab.ok("alice", "rebuild", "web1").vms
        guest, after = lab.guest("web1"), lab.row("web1")
        assert (result["action"], result["warnings"], guest.status) == ("rebuild", [], "running")
        assert {k for k in {*before, *guest.config} if before.get(k) != guest.config.get(k)} == {
            "scsi0"
        }
        assert set(guest.config["scsi0"].split(",")[1:]) >= {"discard=on", "ssd=1", "size=10G"}
        assert disks(lab) == {volume(lab), volume(lab, slot="scsi1")}
        assert old not in disks(lab)
        assert (after.key_epoch, after.host_keys) == (row.key_epoch + 1, None)
        differs = ("key_epoch", "volumes", "revision", "given_keys", "installed_keys")
        same = {name: getattr(row, name) for name in differs}
        assert after.replace(**same) == row
        evidence = lab.audit(action="rebuild")[-1]["destroyed"]["evidence"]
        assert (evidence["volume"], evidence["replaced_by"]) == (old, volume(lab))
    check_settled(lab)
    check_history(lab)


def test_a_dry_run_changes_nothing_and_a_real_one_asks(lab):
    lab.create("alice", "web1", power="stopped")
    before, questions = (lab.rows(), lab.guests()), []
    assert lab.ok("alice", "rebuild", "web1", dry_run=True).changed
    assert lab.cli("rebuild", "web1", user="alice").status == 2
    assert (lab.rows(), lab.guests()) == before
    consent = Consent(ask=lambda question: questions.append(question) or True)
    lab.client("alice").run(order_of("rebuild", "web1"), consent)
    assert (questions[0].deletes, lab.guest("web1").status) == (True, "stopped")


def test_a_snapshot_taken_after_the_question_is_not_discarded(lab):
    lab.create("alice", "web1")
    ask = Consent(ask=lambda _: bool(lab.ok("alice", "snapshot", "web1", snapshot="late")))
    result = lab.client("alice").run(order_of("rebuild", "web1", discard_snapshots=True), ask)
    assert (result.error.code, list(lab.guest("web1").snapshots)) == ("plan_changed", ["late"])


def test_snapshots_go_only_when_that_is_asked(lab):
    lab.create("alice", "web1")
    for name in ("first", "second"):
        lab.ok("alice", "snapshot", "web1", snapshot=name)
    assert refusal(lab, "alice", "rebuild", "web1") == "has_snapshots"
    assert lab.cli("rebuild", "web1", "--discard-snapshots", "--yes", user="alice").status == 0
    assert (len(lab.guest("web1").snapshots), disks(lab)) == (0, {volume(lab)})


def test_another_image_brings_its_login_and_must_fit_the_quota(lab):
    lab.create("alice", "web1")
    add_image(lab, "rocky", 9002, scsi0="ceph:12")
    lab.set_site(quotas={"default": {"disk": "10G"}})
    assert refusal(lab, "alice", "rebuild", {"name": "web1", "image": "rocky"}) == "over_quota"
    lab.set_site(quotas=None)
    assert lab.cli("rebuild", "web1", "--image", "rocky", "--yes", user="alice").status == 0
    row = lab.row("web1")
    assert (row.image, row.login, row.disk_mib) == ("rocky", "rocky", 12 * 1024)


@pytest.mark.parametrize(
    "needs",
    [
        {"bios": "ovmf"},
        {"machine": "q35"},
        {"ostype": "win11"},
        {"cpu": "x86-64-v3"},
        {"virtio0": "ceph:4", "boot": "order=virtio0"},
        {"scsi1": "ceph:4"},
    ],
    ids=lambda needs: next(iter(needs)),
)
def test_a_template_that_does_not_fit_is_refused(lab, needs):
    lab.create("alice", "web1")
    add_image(lab, "odd", 9002, **needs)
    request = {"name": "web1", "image": "odd"}
    assert refusal(lab, "alice", "rebuild", request) == "template_does_not_fit"


def test_what_cannot_be_rebuilt_is_refused(lab):
    row = lab.create("alice", "web1", network="dmz")
    for name, image in (("box", "alpine"), ("installed", "rocky-iso")):
        lab.create("alice", name, image=image)
        assert refusal(lab, "alice", "rebuild", name) == "cannot_rebuild"
        assert (
            refusal(lab, "alice", "rebuild", {"name": "web1", "image": image}) == "cannot_rebuild"
        )
    assert refusal(lab, "bob", "rebuild", "web1") == "no_such_vm"
    lab.set_site(teams={"web": ["carol"]})
    assert refusal(lab, "alice", "rebuild", "web1") == "network_not_allowed"
    lab.cluster.set_config(row.vmid, protection=1)
    assert refusal(lab, "admin", "rebuild", "web1") == "protected"


def test_a_disk_in_a_file_becomes_qcow2(lab):
    lab.cluster.add_storage("files", "dir", "images")
    lab.cluster.grant("/storage/files", "Datastore.AllocateSpace", "Datastore.Audit")
    lab.create("alice", "web1", storage="files")
    lab.ok("alice", "rebuild", "web1")
    assert volume(lab).startswith("files:")
    assert volume(lab).endswith(".qcow2")


@NODES
def test_a_copy_that_fails_leaves_the_old_disk_running(lab, node):
    lab.create("alice", "web1", node=node)
    add_image(lab, "rocky", 9002)
    before = lab.guest("web1").config
    lab.cluster.fail_task("qmconfig", "cannot import: No space left on device")
    assert lab.run("alice", "rebuild", {"name": "web1", "image": "rocky"}).status == "failed"
    guest, row = lab.guest("web1"), lab.row("web1")
    assert (guest.config, guest.status) == (before, "running")
    assert (row.image, row.login) == ("debian-13", "debian")
    check_settled(lab)


@pytest.mark.slow
def test_one_job_snapshots_80_vms_and_one_rebuilds_them(lab):
    names = [f"lab{number}" for number in range(80)]
    lab.ok("alice", "create", *({"name": n, "tags": "lab", "power": "stopped"} for n in names))
    old = {name: volume(lab, name) for name in names}
    lab.ok("alice", "snapshot", *names, snapshot="clean")
    result = lab.cli("rebuild", "--tag", "lab", "--discard-snapshots", "-y", "--json", user="alice")
    assert result.status == 0, result.stderr
    for action in ("snapshot", "rebuild"):
        jobs = [entry["job"] for entry in lab.audit(action=action, outcome="ok")]
        assert (len(jobs), len(set(jobs))) == (80, 1)
    assert not set(old.values()) & set(lab.cluster.volumes())
    assert len({row.node for row in lab.rows().values()}) == 3
    check_settled(lab)
