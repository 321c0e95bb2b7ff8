import pytest

from tests.standin.client import ApiError


def test_a_clone_has_its_own_identity_and_volumes(cluster, api):
    cluster.set_config(9000, tags="base", protection=1)
    assert api.outcome(api.clone(8000, name="web", target="pve2", description="mine\n")) == "OK"
    template, clone = cluster.guest(9000).config, cluster.guest(8000)
    assert (clone.name, clone.node, clone.pool) == ("web", "pve2", "tenure")
    assert clone.config.items() >= {"tags": "base", "protection": 1, "description": "mine"}.items()
    assert clone.config["scsi0"] == "ceph:base-9000-disk-0/vm-8000-disk-0,size=4G"
    assert clone.config["ide2"] == "ceph:vm-8000-cloudinit,media=cdrom"
    assert all(clone.config[key] != template[key] for key in ("net0", "smbios1"))
    assert "template" not in clone.config


def test_a_running_clone_is_a_locked_stub_outside_the_pool(cluster, api):
    with cluster.hold_tasks("qmclone"):
        upid = api.clone(8000, full=1, storage="local-lvm")
        stub = cluster.guest(8000)
        assert stub.config == {"lock": "clone", "description": "qmclone temporary file"}
        assert stub.pool is None
        assert "exitstatus" not in api.task(upid)
        active = api("GET", "/nodes/pve1/tasks", source="active", typefilter="qmclone", vmid=9000)
        assert [task["upid"] for task in active] == [upid]
        assert api("GET", "/nodes/pve1/tasks", typefilter="qmclone") == []
    assert api.outcome(upid) == "OK"
    assert cluster.guest(8000).config["scsi0"] == "local-lvm:vm-8000-disk-0,size=4G"


def test_a_killed_clone_leaves_its_stub(cluster, api):
    cluster.tune(clone_seconds=3600)
    upid = api.clone(8000)
    cluster.kill_task(upid)
    assert api.outcome(upid) == "unexpected status"
    assert cluster.guest(8000).config["lock"] == "clone"


def test_a_clone_that_runs_out_of_space_is_undone(cluster, api):
    cluster.add_storage("tiny", "lvmthin", size_gib=1)
    cluster.grant("/storage/tiny", "Datastore.AllocateSpace")
    volumes = cluster.volumes()
    assert api.outcome(api.clone(8000, full=1, storage="tiny")).startswith("clone failed: ")
    assert 8000 not in cluster.guests()
    assert cluster.volumes() == volumes


@pytest.mark.parametrize(("node", "error"), [("pve1", "already exists"), ("pve2", "File exists")])
def test_a_race_is_lost_inside_the_task(cluster, api, node, error):
    with cluster.hold_tasks("qmclone", queued=True):
        upid = api.clone(8000)
        cluster.add_vm(8000, "theirs", node=node)
    assert api.outcome(upid).endswith(error)
    assert cluster.guest(8000).name == "theirs"


@pytest.mark.parametrize(
    ("params", "error"),
    [
        ({"newid": 9001}, "config file already exists"),
        ({"source": 9001, "target": "pve2"}, "VM uses local storage"),
        ({"full": 1, "storage": "local-lvm", "target": "pve2"}, "non-shared storage"),
        ({"storage": "ceph"}, "not allowed for linked clones"),
        ({"source": 100, "full": 0}, "Linked clone feature is not supported"),
        ({"source": 101}, "403 .*vmbr1/7, SDN.Use"),
    ],
)
def test_an_impossible_clone_is_refused_before_any_task(cluster, api, params, error):
    cluster.add_vm(100, "plain", scsi0="ceph:4")
    cluster.add_vm(101, "elsewhere", net0="virtio,bridge=vmbr1,tag=7")
    cluster.grant("/vms", "VM.Clone")
    with pytest.raises(ApiError, match=error):
        api.clone(**{"newid": 8000} | params)
    assert cluster.tasks() == []
