import re
from urllib.parse import quote

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.standin.client import ApiError, eventually

OPENSSH = (serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
KEY = Ed25519PrivateKey.generate().public_key().public_bytes(*OPENSSH).decode() + " a:b"


def test_values_are_read_back_in_proxmox_form(cluster, api, vm):
    keys = quote(f"{KEY}\n{KEY}\n", safe="")
    text = {"tags": "Web,db,web", "description": "é %\n\n", "cipassword": "pw", "sshkeys": keys}
    api("PUT", f"{vm}/config", cores=2, memory=2048, onboot=1, net1="virtio,bridge=vmbr0", **text)
    config = api("GET", f"{vm}/config")
    expected = {"cores": 2, "memory": "2048", "onboot": 1, "tags": "db;web", "description": "é %"}
    assert config.items() >= (expected | {"cipassword": "*" * 10, "sshkeys": keys}).items()
    assert re.fullmatch(r"virtio=BC:24:11(:\w\w){3},bridge=vmbr0", config["net1"])
    api("PUT", f"{vm}/config", description="", delete="tags,balloon")
    assert not cluster.guest(8000).config.keys() & {"description", "tags", "balloon"}


def test_drives_are_allocated_and_a_new_cd_joins_the_boot_order(cluster, api, vm):
    iso = "local:iso/rocky-10.iso,media=cdrom"
    api("PUT", f"{vm}/config", delete="ide2")
    drives = {"scsi1": "local-lvm:8", "ide0": "local-lvm:cloudinit", "ide3": iso}
    assert api.run("POST", f"{vm}/config", **drives) == "OK"
    config = cluster.guest(8000).config
    assert config["scsi1"] == "local-lvm:vm-8000-disk-0,size=8G"
    assert config["ide0"] == "local-lvm:vm-8000-cloudinit,media=cdrom"
    assert config["boot"] == "order=scsi0;ide3"
    assert "ceph:vm-8000-cloudinit" not in cluster.volumes()


def test_a_linked_clone_owns_its_disk(cluster, api, vm):
    api("PUT", f"{vm}/config", scsi0=cluster.guest(8000).config["scsi0"] + ",cache=none")
    assert cluster.guest(8000).config["scsi0"].endswith("vm-8000-disk-0,cache=none,size=4G")


@pytest.mark.parametrize(
    ("params", "error"),
    [
        ({"onboot": True}, "400 .*got 'True'"),
        ({"sshkeys": KEY}, "400 .*invalid urlencoded string"),
        ({"sshkeys": "junk"}, "500 SSH public key validation error"),
        ({"balloon": 2048}, "500 balloon value too large"),
        ({"cores": 2, "digest": "0" * 40}, "500 checksum mismatch"),
        ({"delete": "lock"}, "500 only root can set 'lock'"),
        ({"net0": "virtio,bridge=vmbr1"}, "403 .*vmbr1, SDN.Use"),
        ({"ide3": "local:iso/rocky-10.iso"}, "400 .*media=cdrom"),
        ({"ide3": "local:iso/none.iso,media=cdrom"}, "500 .*does not exist"),
    ],
)
def test_a_bad_write_changes_nothing(cluster, api, vm, params, error):
    before = cluster.guest(8000)
    with pytest.raises(ApiError, match=error):
        api("PUT", f"{vm}/config", **params)
    assert cluster.guest(8000) == before


def test_pending_values_show_as_applied_until_a_reboot_applies_them(cluster, api, vm):
    cluster.start(8000)
    digest = api("GET", f"{vm}/config")["digest"]
    api("PUT", f"{vm}/config", cores=4, ciuser="debian", digest=digest)
    assert api("GET", f"{vm}/config")["cores"] == 4
    assert api("GET", f"{vm}/config", current=1).items() >= {"cores": 1, "ciuser": "debian"}.items()
    assert {"key": "cores", "value": 1, "pending": 4} in api("GET", f"{vm}/pending")
    with cluster.hold_tasks("qmstart"):
        assert api.run("POST", f"{vm}/status/reboot") == "OK"
        assert cluster.guest(8000).status == "stopped"
    eventually(lambda: cluster.guest(8000).status == "running")
    assert cluster.guest(8000).config["cores"] == 4


def test_template_and_lock_show_in_the_config(cluster, api, vm):
    cluster.lock(8000)
    assert api("GET", "/nodes/pve1/qemu/9000/config")["template"] == 1
    assert api.listing()[9000]["template"] == 1
    assert api("GET", f"{vm}/config")["lock"] == "backup"
    with pytest.raises(ApiError, match=r"500 VM is locked \(backup\)"):
        api("PUT", f"{vm}/config", cores=2)


def test_cloud_init_keys_need_either_privilege(cluster, api, vm):
    cluster.revoke("VM.Config.HWType")
    cluster.revoke("VM.Config.Cloudinit")
    api("PUT", f"{vm}/config", ciuser="a")
    cluster.revoke("VM.Config.Network")
    with pytest.raises(ApiError, match=r"403 .*VM.Config.Cloudinit"):
        api("PUT", f"{vm}/config", ciuser="b")


def test_resize_grows_a_disk_and_refuses_only_in_its_task(cluster, api, vm):
    def resize(size, disk="scsi0", **more):
        return api.run("PUT", f"{vm}/resize", disk=disk, size=size, **more)

    assert [resize("8G"), resize("8G"), resize("+2G")] == ["OK"] * 3
    assert resize("4G") == "shrinking disks is not supported"
    assert resize("40G", "scsi3") == "disk 'scsi3' does not exist"
    assert "checksum mismatch" in resize("40G", digest="0" * 40)
    cluster.revoke("Datastore.AllocateSpace")
    assert "Datastore.AllocateSpace" in resize("40G")
    assert api.listing()[8000]["maxdisk"] == 10 * 1024**3


@pytest.mark.parametrize("refused", [{"net0": "virtio,bridge=vmbr0"}, {"boot": "order=scsi7"}])
def test_a_write_refused_midway_leaves_keys_pending_for_the_next_start(cluster, api, vm, refused):
    cluster.add_bridge("vmbr1")
    cluster.set_config(8000, net0="virtio,bridge=vmbr1")
    with pytest.raises(ApiError, match=r"403 .*vmbr1, SDN.Use|500 invalid bootorder"):
        api("PUT", f"{vm}/config", **refused, memory=256, ipconfig0="ip=dhcp", cores=2)
    assert cluster.guest(8000).pending == {"memory": "256", "ipconfig0": "ip=dhcp", "cores": 2}
    assert api.run("POST", f"{vm}/status/start") == "OK"
    assert cluster.guest(8000).config["memory"] == "256"


def test_revert_drops_pending_changes_and_removals(cluster, api, vm):
    cluster.start(8000)
    before = cluster.guest(8000)
    api("PUT", f"{vm}/config", cores=4, sockets=2, delete="memory")
    assert len(cluster.guest(8000).pending) == 3
    api("PUT", f"{vm}/config", revert="cores,sockets,memory")
    assert cluster.guest(8000) == before


def test_a_failed_hotplug_stays_pending_in_proxmox_spelling(cluster, api, vm):
    cluster.start(8000)
    cluster.fail_hotplug("net0")
    with pytest.raises(ApiError, match=r"400 .*hotplug problem"):
        api("PUT", f"{vm}/config", net0="model=e1000,bridge=vmbr0", name="new")
    assert cluster.guest(8000).name == "new"
    assert re.fullmatch(r"e1000=[\w:]{17},bridge=vmbr0", cluster.guest(8000).pending["net0"])
