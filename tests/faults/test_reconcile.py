"""What `reconcile` makes of changes by hand."""

from tests.faults.invariants import reconcile_and_check
from tests.support.lab import BOTH_DATABASES


def drift(report):
    return sorted((found["kind"], found["vmid"]) for found in report.drift)


@BOTH_DATABASES
def test_drift_is_reported_and_followed_without_a_write(lab):
    gone, grown, moved, readdressed, template = (lab.create("alice", name).vmid for name in "abcde")
    lab.cluster.delete(gone)
    lab.cluster.set_config(grown, cores=6)
    lab.cluster.migrate(moved, "pve3" if lab.row("c").node != "pve3" else "pve2")
    lab.cluster.set_config(readdressed, ipconfig0="ip=127.60.0.222/24")
    lab.cluster.set_config(template, template=1)
    lab.cluster.clone(moved, 700, pool="tenure")
    lab.cluster.add_vm(701, "elsewhere")
    with lab.cluster.recording() as requests:
        report = lab.ok("admin", "reconcile")
    assert drift(report) == [
        ("lost", gone),
        ("readdressed", readdressed),
        ("resized", grown),
        ("template", template),
        ("unowned", 700),
    ]
    assert not any(request.is_write for request in requests)
    rows = lab.rows()
    assert (rows["a"].state, rows["b"].cores, rows["d"].ip) == ("lost", 6, "127.60.0.222")
    assert rows["c"].node == lab.guest("c").node
    assert not lab.ok("admin", "reconcile").changed


@BOTH_DATABASES
def test_a_lost_vm_frees_its_quota_keeps_its_place_and_revives_from_a_backup(lab):
    lab.set_site(quotas={"default": {"vms": 1}}, proxmox={"vmids": "8000-8001"})
    vm = lab.create("alice", "web1")
    backup = lab.guest("web1")
    lab.cluster.delete(vm.vmid)
    reconcile_and_check(lab)
    assert lab.run("bob", "create", {"name": "x", "ip": vm.ip}).error["code"] == "address_taken"
    assert lab.run("bob", "create", {"name": "x", "vmid": 8000}).error["code"] == "vmid_taken"
    lab.create("alice", "web2")
    lab.cluster.restore(backup, pool="tenure")
    assert drift(reconcile_and_check(lab)) == [("revived", vm.vmid)]
    lab.ok("alice", "start", "web1")


def test_a_backup_restored_under_another_vmid_revives_nothing(lab):
    vm = lab.create("alice", "web1")
    lab.cluster.restore(lab.guest("web1"), vmid=700, pool="tenure")
    lab.cluster.delete(vm.vmid)
    assert drift(reconcile_and_check(lab, [700])) == [("lost", vm.vmid), ("unowned", 700)]


def test_a_guest_that_the_token_cannot_see_is_not_lost(lab):
    vm = lab.create("alice", "web1")
    lab.cluster.revoke("VM.Audit", "/vms")
    lab.cluster.set_pool(vm.vmid, None)
    assert drift(lab.ok("admin", "reconcile")) == [("unknown", vm.vmid)]
    assert lab.run("alice", "delete", "web1").error["code"] == "unclear"
    assert lab.row("web1").state == "active"


def test_only_admins_reconcile_everything(lab):
    lab.create("alice", "web1")
    assert lab.run("bob", "reconcile").error["code"] == "not_admin"
    assert lab.run("bob", "reconcile", "web1").error["code"] == "no_such_vm"
