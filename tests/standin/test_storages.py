import pytest

from tests.standin.client import ApiError


@pytest.fixture(autouse=True)
def more_storages(cluster):
    for name, plugin in {"files": "nfs", "thick": "lvm", "vendor": "drbd"}.items():
        cluster.add_storage(name, plugin)
        cluster.grant(f"/storage/{name}", "Datastore.AllocateSpace")


def can(api, vmid, feature):
    return api("GET", f"/nodes/pve1/qemu/{vmid}/feature", feature=feature)["hasFeature"]


@pytest.mark.parametrize(("asked", "suffix"), [({}, "raw"), ({"format": "qcow2"}, "qcow2")])
def test_only_qcow2_files_have_snapshots(cluster, api, asked, suffix):
    assert api.outcome(api.clone(8000, full=1, storage="files", **asked)) == "OK"
    assert cluster.guest(8000).config["scsi0"] == f"files:8000/vm-8000-disk-0.{suffix},size=4G"
    outcome = api.run("POST", "/nodes/pve1/qemu/8000/snapshot", snapname="s1")
    assert (outcome == "OK") == can(api, 8000, "snapshot") == (suffix == "qcow2")


@pytest.mark.parametrize(("storage", "links"), [("files", 1), ("thick", 0), ("vendor", 0)])
def test_some_storages_can_only_copy(cluster, api, storage, links):
    cluster.add_vm(9002, "a", template=True, scsi0=f"{storage}:1")
    cluster.grant("/vms/9002", "VM.Audit", "VM.Clone")
    assert (can(api, 9002, "clone"), can(api, 9002, "copy")) == (links, 1)
    if not links:
        with pytest.raises(ApiError, match="500 Linked clone feature is not supported"):
            api.clone(8000, 9002)
    assert api.outcome(api.clone(8000, 9002, full=1 - links)) == "OK"
    assert can(api, 8000, "snapshot") == links


def test_formats_are_listed_and_content_spares_a_dead_storage(cluster, api):
    cluster.set_storage_online("local", False, probe_seconds=600)
    rows = api("GET", "/nodes/pve1/storage", content="images", format=1)
    assert [row["storage"] for row in rows if "qcow2" in row["format"][0]] == ["files"]
    assert {row["format"][1] for row in rows} == {"raw"}
    with pytest.raises(ApiError, match="500 storage 'local' is not online"):
        api("GET", "/nodes/pve1/storage/local/content")


def test_parallel_destroys_leave_disks_and_end_ok(cluster, api, vm):
    assert api.outcome(api.clone(8001)) == "OK"
    cluster.tune(free_seconds=0.15)
    with cluster.hold_tasks("qmdestroy"):
        upids = [api("DELETE", f"/nodes/pve1/qemu/{vmid}") for vmid in (8000, 8001)]
    assert [api.outcome(upid) for upid in upids] == ["OK", "OK"]
    logs = " ".join(row["t"] for upid in upids for row in api.task(upid, "log"))
    left = [volume for volume in cluster.volumes() if "vm-800" in volume]
    assert left
    assert all(f"Could not remove disk '{volume}'" in logs for volume in left)


@pytest.mark.parametrize(("warns", "outcome"), [(False, "OK"), (True, "WARNINGS: 2")])
def test_a_cloud_init_drive_that_stays_blocks_its_vmid(cluster, api, vm, warns, outcome):
    cluster.leave_disks(warns=warns)
    assert api.run("DELETE", vm) == outcome
    assert "already exists" in api.outcome(api.clone(8000))
    cluster.remove_file("ceph:vm-8000-cloudinit")
    assert api.outcome(api.clone(8000)) == "OK"


def test_a_disk_is_imported_and_the_old_one_freed_once_nothing_needs_it(cluster, api, vm):
    old = cluster.guest(8000).config["scsi0"].split(",")[0]
    assert api.run("POST", f"{vm}/snapshot", snapname="s1") == "OK"
    assert api.run("POST", f"{vm}/config", scsi0="ceph:0,import-from=ceph:base-9000-disk-0") == "OK"
    config = cluster.guest(8000).config
    assert (config["scsi0"], config["unused0"]) == ("ceph:vm-8000-disk-1,size=4G", old)
    assert "still in use (snapshot?)" in api.run("POST", f"{vm}/config", delete="unused0")
    assert api.run("DELETE", f"{vm}/snapshot/s1") == "OK"
    cluster.set_config(8000, protection=1)
    assert "protection mode" in api.run("POST", f"{vm}/config", delete="unused0")
    cluster.set_config(8000, protection=0)
    assert api.run("POST", f"{vm}/config", delete="unused0") == "OK"
    assert old not in cluster.volumes()


def test_an_import_needs_the_right_to_clone_and_the_sources_node(cluster, api):
    assert api.outcome(api.clone(8000, target="pve2")) == "OK"
    call = ("POST", "/nodes/pve2/qemu/8000/config")
    disk = {"scsi0": "ceph:0,import-from=ceph:base-9000-disk-0"}
    assert api.run(*call, **disk).endswith("owner VM 9000 not on local node")
    cluster.revoke("VM.Clone")
    with pytest.raises(ApiError, match=r"403 .*/vms/9000, VM.Clone"):
        api(*call, **disk)
