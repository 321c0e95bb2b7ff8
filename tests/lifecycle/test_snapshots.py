import pytest


def test_snapshots_stop_at_the_sites_limit(lab):
    lab.set_site(limits={"snapshots": 1})
    lab.create("alice", "web1")
    lab.ok("alice", "snapshot", "web1", snapshot="one")
    assert lab.run("alice", "snapshot", "web1", snapshot="two").error["code"] == "over_limit"
    assert lab.guest("web1").snapshots == ("one",)


@pytest.mark.parametrize("obstacle", ["over_quota", "address_taken", "expired"])
def test_a_rollback_passes_the_policy_of_configure_and_start(lab, obstacle):
    old = lab.create("alice", "web1", cores=4, lease="1d")
    lab.ok("alice", "snapshot", "web1", snapshot="big")
    lab.ok("alice", "configure", {"name": "web1", "cores": 1, "ip": "127.60.0.99"})
    if obstacle == "over_quota":
        lab.set_site(quotas={"default": {"cores": 2}})
    elif obstacle == "address_taken":
        lab.create("bob", "other", ip=old.ip)
    else:
        lab.clock.skip("2d")
    assert lab.run("alice", "rollback", "web1", snapshot="big").error["code"] == obstacle
    assert lab.guest("web1").config["cores"] == 1


def test_the_ledger_follows_a_name_that_a_rollback_restores(lab):
    lab.cluster.add_vm(104, "before", pool="tenure")
    lab.ok("admin", "adopt", {"vmid": 104, "owner": "alice"})
    lab.ok("alice", "snapshot", "before", snapshot="old")
    lab.ok("admin", "release", "before")
    lab.cluster.set_config(104, name="after")
    lab.ok("admin", "adopt", {"vmid": 104, "owner": "alice"})
    lab.create("bob", "before")
    assert lab.run("alice", "rollback", "after", snapshot="old").error["code"] == "name_taken"
    lab.ok("bob", "delete", "before")
    lab.ok("alice", "rollback", "after", snapshot="old")
    assert (list(lab.rows()), lab.cluster.guest(104).name) == (["before"], "before")


def test_a_disk_that_a_rollback_leaves_behind_still_counts(lab):
    lab.set_site(quotas={"default": {"disk": "120G"}})
    lab.create("alice", "web1", power="stopped")
    lab.ok("alice", "snapshot", "web1", snapshot="small")
    lab.ok("alice", "configure", {"name": "web1", "disks": ["100G"]})
    lab.ok("alice", "rollback", "web1", snapshot="small")
    again = lab.run("alice", "configure", {"name": "web1", "disks": ["100G"]})
    assert (again.error["code"], lab.row("web1").disk_mib) == ("over_quota", 104 * 1024)


@pytest.mark.parametrize("change", ["protect", "unprotect", "disconnect"])
def test_a_rollback_never_undoes_what_an_admin_set(lab, change):
    vmid = lab.create("alice", "web1").vmid
    lab.cluster.set_config(vmid, protection=int(change == "unprotect"))
    lab.ok("alice", "snapshot", "web1", snapshot="before")
    nic = lab.guest("web1").config["net0"] + (",link_down=1" if change == "disconnect" else "")
    lab.cluster.set_config(vmid, protection=int(change == "protect"), net0=nic)
    assert lab.run("alice", "rollback", "web1", snapshot="before").error["code"] == "not_admin"


def test_a_rollback_keeps_the_name_that_the_guest_was_adopted_under(lab):
    lab.cluster.add_vm(104, "old", pool="tenure")
    lab.ok("admin", "adopt", {"vmid": 104, "owner": "alice", "name": "db"})
    lab.ok("alice", "snapshot", "db", snapshot="one")
    lab.ok("alice", "rollback", "db", snapshot="one")
    assert list(lab.rows()) == ["db"]


@pytest.mark.parametrize("name_by_now", ["db", "other"])
def test_a_rollback_never_takes_a_vm_out_of_its_batch_file(lab, name_by_now):
    lab.ok("alice", "apply", "db", batch="lab")
    lab.cluster.set_config(8000, name="other")
    lab.ok("alice", "snapshot", "db", snapshot="one")
    lab.cluster.set_config(8000, name=name_by_now)
    lab.ok("alice", "rollback", "db", snapshot="one")
    lab.ok("alice", "apply", "db", batch="lab", prune=True)
    assert list(lab.guests()) == [8000]


def test_a_rollback_needs_the_address_of_every_nic(lab):
    lab.create("alice", "web1")
    lab.cluster.set_config(8000, net1="virtio,bridge=vmbr0", ipconfig1="ip=127.60.0.51/24")
    lab.ok("alice", "snapshot", "web1", snapshot="one")
    lab.cluster.set_config(8000, net1=None, ipconfig1=None)
    lab.ok("admin", "reconcile")
    lab.create("bob", "web2", ip="127.60.0.51")
    assert lab.run("alice", "rollback", "web1", snapshot="one").error["code"] == "address_taken"


def test_a_rollback_may_return_to_an_address_that_the_vm_still_holds(lab):
    old = lab.create("alice", "web1")
    lab.ok("alice", "snapshot", "web1", snapshot="one")
    lab.ok("alice", "configure", {"name": "web1", "ip": "127.60.0.99"}, restart=False)
    lab.ok("alice", "rollback", "web1", snapshot="one")
    assert (lab.row("web1").ip, lab.row("web1").other_ips) == (old.ip, ())


@pytest.mark.parametrize(
    ("operation", "task"),
    [("reboot", "qmreboot"), ("rollback", "qmrollback"), ("configure", "qmshutdown")],
)
def test_a_restart_that_fails_frees_no_address_that_the_guest_still_uses(lab, operation, task):
    old = lab.create("alice", "web1")
    lab.ok("alice", "configure", {"name": "web1", "ip": "127.60.0.99"}, restart=False)
    lab.ok("alice", "snapshot", "web1", snapshot="one")
    request = {"name": "web1", "cores": 2} if operation == "configure" else "web1"
    options = {"snapshot": "one"} if operation == "rollback" else {}
    lab.cluster.fail_task(task, "got timeout")

    assert lab.run("alice", operation, request, **options).status == "failed"
    assert lab.run("bob", "create", {"name": "web2", "ip": old.ip}).status == "refused"

    lab.ok("alice", operation, request, **options)
    assert lab.create("bob", "web2", ip=old.ip).ip == old.ip


def test_a_disk_counts_once_for_as_long_as_it_is_there(lab):
    def counted():
        return lab.row("web1").disk_mib // 1024

    lab.create("alice", "web1", power="stopped")
    lab.ok("alice", "snapshot", "web1", snapshot="one")
    lab.ok("alice", "configure", {"name": "web1", "disks": ["10G"]})
    lab.ok("alice", "snapshot", "web1", snapshot="two")
    lab.ok("alice", "rollback", "web1", snapshot="one")
    lab.cluster.fail_task("resize", "out of space")
    assert lab.run("alice", "configure", {"name": "web1", "disk": "100G"}).status == "failed"
    assert counted() == 14
    lab.ok("alice", "rollback", "web1", snapshot="two")
    assert counted() == 14
    lab.ok("alice", "rollback", "web1", snapshot="one")
    unused = [key for key in lab.guest("web1").config if key.startswith("unused")]
    lab.cluster.set_config(8000, **dict.fromkeys(unused))
    lab.ok("admin", "reconcile")
    assert counted() == 4


def test_a_rollback_counts_the_disks_that_it_brings_back_and_those_it_leaves(lab):
    lab.set_site(quotas={"default": {"disk": "50G"}})
    lab.create("alice", "web1", power="stopped")
    lab.ok("alice", "snapshot", "web1", snapshot="small")
    lab.ok("alice", "configure", {"name": "web1", "disk": "50G"})
    lab.ok("alice", "snapshot", "web1", snapshot="big")
    lab.ok("alice", "rollback", "web1", snapshot="small")
    lab.ok("alice", "configure", {"name": "web1", "disks": ["46G"]})
    assert lab.run("alice", "rollback", "web1", snapshot="big").error["code"] == "over_quota"
