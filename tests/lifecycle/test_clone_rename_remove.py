"""`clone`, `rename` and `configure --remove-disk`."""

from urllib.parse import unquote

import pytest

from tenure.model.notes import marker_line
from tests.faults.invariants import address_in, check_history, check_settled
from tests.lifecycle.test_rebuild import disks, refusal, volume
from tests.support.lab import public_key


def keys(lab, name):
    return set(unquote(lab.guest(name).config["sshkeys"]).splitlines())


def test_a_clone_has_its_own_identity(lab):
    lab.set_site(leases={"default": "7d"})
    source = lab.create("alice", "web1", onboot=True, disks=["2G"], notes="mine", lease="1d")
    lab.cluster.set_config(source.vmid, net1="virtio,bridge=vmbr0", ipconfig1="ip=127.9.0.5/24")
    before, at_start = lab.guest("web1"), []
    lab.cluster.before("POST", "*/start", lambda _: at_start.append(lab.guest("web2").config))
    assert lab.ok("alice", "clone", "web1", new_name="web2", dry_run=True).changed
    assert len(lab.guests()) == 1
    assert lab.cli("clone", "web1", "web2", user="alice").status == 0
    row, (config,) = lab.row("web2"), at_start
    assert address_in(config) == row.ip != source.ip
    assert (config["ipconfig1"], int(config["onboot"])) == ("ip=dhcp", 1)
    assert config["description"].split() == f"mine {marker_line(row.id, row.vmid)}".split()
    assert (row.disk_mib, row.extra_disks) == (source.disk_mib, ("scsi1",))
    assert row.expires > source.expires
    assert "base-" not in volume(lab, "web2")
    assert lab.guest("web1") == before
    assert refusal(lab, "alice", "clone", "web1", new_name="web2") == "name_taken"
    check_settled(lab)
    check_history(lab)


def test_a_clone_for_another_owner_passes_that_owner_s_checks(lab):
    lab.create("alice", "web1")
    lab.create("alice", "edge", network="dmz")
    for_bob = {"name": "web1", "owner": "bob"}
    assert refusal(lab, "alice", "clone", for_bob, new_name="copy") == "not_admin"
    assert refusal(lab, "bob", "clone", "web1", new_name="copy") == "no_such_vm"
    lab.set_site(quotas={"default": {"vms": 2}}, teams={"web": ["carol"]})
    assert refusal(lab, "alice", "clone", "web1", new_name="copy") == "over_quota"
    assert refusal(lab, "alice", "clone", "edge", new_name="copy") == "network_not_allowed"
    assert lab.cli("clone", "web1", "copy", "--owner", "bob", "--no-start").status == 0
    assert (lab.row("copy").owner, lab.guest("copy").status) == ("bob", "stopped")
    assert keys(lab, "copy") == {public_key("bob")}


def test_a_copy_that_could_not_get_its_own_identity_is_refused(lab):
    lab.create("alice", "box", image="alpine")
    lab.create("alice", "installed", image="rocky-iso")
    for name in ("box", "installed"):
        assert refusal(lab, "alice", "clone", name, new_name="copy") == "cannot_clone"


def test_a_clone_without_the_privilege_names_the_line(lab):
    lab.create("alice", "web1")
    lab.cluster.revoke("VM.Clone", "/pool/tenure")
    error = lab.run("alice", "clone", "web1", new_name="web2").error
    assert error["code"] == "missing_privilege"
    assert "pveum acl modify /pool/tenure" in error["hint"]


def test_a_clone_that_cannot_start_is_undone(lab):
    lab.create("alice", "web1")
    before = lab.guests(), lab.cluster.volumes()
    lab.cluster.fail_start_for_memory()
    assert lab.run("alice", "clone", "web1", new_name="web2").status == "failed"
    assert (lab.guests(), lab.cluster.volumes()) == before


def test_another_guest_under_the_source_s_vmid_is_not_copied(lab):
    vmid = lab.create("alice", "web1").vmid

    def replace(request):
        if "web2" in lab.rows() and lab.cluster.guest(vmid).config["name"] == "web1":
            lab.cluster.delete(vmid)
            lab.cluster.clone(9000, vmid, name="theirs", pool="tenure")

    lab.cluster.before("GET", "*/nextid", replace, times=None)
    assert lab.run("alice", "clone", "web1", new_name="web2").error["code"] == "plan_changed"
    assert list(lab.guests()) == [vmid]


@pytest.mark.parametrize(("image", "key"), [("debian-13", "name"), ("alpine", "hostname")])
def test_a_rename_reaches_the_ledger_and_proxmox(lab, image, key):
    row = lab.create("alice", "web1", image=image)
    assert lab.ok("alice", "rename", "web1", new_name="shop", dry_run=True).changed
    assert lab.guest("web1").config[key] == "web1"
    assert lab.cli("rename", "web1", "shop", user="alice").status == 0
    guest, renamed = lab.guest("shop"), lab.row("shop")
    assert (renamed.id, (guest.config | guest.pending)[key]) == (row.id, "shop")
    assert renamed.rekeys_at_boot == (key == "name")
    assert not lab.ok("alice", "rename", "shop", new_name="shop").changed
    lab.create("bob", "web1")
    check_history(lab)


def test_a_rename_is_refused_or_goes_back(lab):
    lab.create("alice", "web1")
    lab.create("bob", "taken")
    lab.cluster.add_vm(500, "outsider")
    lab.ok("alice", "apply", {"name": "member"}, batch="lab")
    assert refusal(lab, "bob", "rename", "web1", new_name="x") == "no_such_vm"
    assert refusal(lab, "alice", "rename", "member", new_name="x") == "in_batch"
    for name in ("taken", "outsider"):
        assert refusal(lab, "alice", "rename", "web1", new_name=name) == "name_taken"
    lab.cluster.fail("PUT", "*/config", 500, "no")
    assert lab.run("alice", "rename", "web1", new_name="shop").status == "failed"
    assert sorted(lab.rows()) == ["member", "taken", "web1"]


def test_one_extra_disk_is_destroyed_after_asking(lab):
    lab.create("alice", "web1", disks=["2G", "3G"], power="stopped")
    lab.set_site(quotas={"default": {"disk": "1G"}})  # Whoever is over quota can still shrink.
    before, gone = disks(lab), volume(lab, slot="scsi1")
    command = ("configure", "web1", "--remove-disk", "scsi1")
    assert lab.cli(*command, "--dry-run", user="alice").status == 0
    assert (lab.cli(*command, user="alice").status, disks(lab)) == (2, before)
    assert lab.cli(*command, "--yes", user="alice").status == 0
    row = lab.row("web1")
    assert (disks(lab), row.extra_disks, row.disk_mib) == (before - {gone}, ("scsi2",), 7 * 1024)
    assert lab.audit(action="configure")[-1]["destroyed"]["evidence"]["volume"] == gone
    assert not lab.ok("alice", "configure", "web1", remove_disk="scsi1").changed
    check_history(lab)


def test_what_is_no_free_extra_disk_is_not_removed(lab):
    row = lab.create("alice", "web1", disks=["2G"])

    def removing(slot, user="alice", vm="web1", **options):
        return refusal(lab, user, "configure", vm, remove_disk=slot, **options)

    assert removing("scsi0") == removing("ide2") == "not_an_extra_disk"
    assert removing("net0") == "bad_value"
    assert removing("scsi1", user="bob") == "no_such_vm"
    assert removing("scsi1", restart=False) == "needs_restart"
    assert removing("scsi1", vm={"name": "web1", "cores": 2}) == "usage"
    lab.ok("alice", "snapshot", "web1", snapshot="first")
    assert removing("scsi1") == "has_snapshots"
    lab.cluster.set_config(row.vmid, scsi2="/dev/sdb")
    assert removing("scsi2") == "foreign_disk"
