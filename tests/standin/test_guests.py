import pytest

from tests.standin.client import ApiError, eventually


def test_power_calls_fail_or_succeed_in_their_tasks(cluster, api, vm):
    def power(action, **params):
        return api.run("POST", f"{vm}/status/{action}", **params)

    assert [power("shutdown"), power("stop"), power("start")] == ["OK"] * 3
    assert power("start") == "VM 8000 already running"
    cluster.lock(8000)
    assert power("stop") == "VM is locked (backup)"
    cluster.unlock(8000)
    cluster.ignore_shutdown(8000)
    assert power("shutdown", timeout=1) == "VM quit/powerdown failed - got timeout"
    assert api("GET", f"{vm}/status/current")["status"] == "running"
    assert power("shutdown", timeout=1, forceStop=1) == "OK"
    with pytest.raises(ApiError, match="500 VM 8000 not running"):
        power("reboot")


def test_a_shutdown_blocks_a_stop_unless_it_is_overruled(cluster, api, vm):
    cluster.start(8000)
    with cluster.hold_tasks("qmshutdown"):
        api("POST", f"{vm}/status/shutdown")
        assert "can't lock file" in api.run("POST", f"{vm}/status/stop")
        assert api.run("POST", f"{vm}/status/stop", **{"overrule-shutdown": 1}) == "OK"


def test_ha_acts_after_its_task_and_needs_purge(cluster, api, vm):
    cluster.manage_with_ha(8000)
    assert api.task(api("POST", f"{vm}/status/start"))["type"] == "hastart"
    eventually(lambda: cluster.guest(8000).status == "running")
    cluster.tune(ha_seconds=3600)
    upid = api("POST", f"{vm}/status/shutdown")
    assert (api.task(upid)["type"], api.outcome(upid)) == ("hastop", "OK")
    assert cluster.guest(8000).status == "running"
    cluster.stop(8000)
    with pytest.raises(ApiError, match="purge parameter not set"):
        api("DELETE", vm)
    assert api.run("DELETE", vm, purge=1) == "OK"


def test_destroy_needs_quorum_and_spares_a_template_in_use(cluster, api, vm):
    cluster.grant("/vms/9000", "VM.Allocate")
    assert "still in use" in api.run("DELETE", "/nodes/pve1/qemu/9000")
    cluster.set_quorum(False)
    assert "Permission denied" in api.run("DELETE", vm)
    with pytest.raises(ApiError, match="no quorum"):
        api.clone(8001)
    assert cluster.guests().keys() == {8000, 9000, 9001}


def test_an_iso_vm_is_made_and_leaves_nothing_behind(cluster, api):
    volumes = cluster.volumes()
    hardware = {"scsi0": "local-lvm:20", "ide2": "local:iso/rocky-10.iso,media=cdrom"}
    hardware |= {"net0": "virtio,bridge=vmbr0", "memory": 2048, "ostype": "l26", "cpu": "host"}
    create = ("POST", "/nodes/pve2/qemu")
    assert "VM.Config.Options" in api.run(*create, vmid=8000, pool="tenure", tags="a")
    assert api.run(*create, vmid=8000, pool="tenure", **hardware) == "OK"
    config = api("GET", "/nodes/pve2/qemu/8000/config")
    assert (config["memory"], config["boot"]) == ("2048", "order=scsi0;ide2;net0")
    assert config["smbios1"].startswith("uuid=")
    assert api.run("DELETE", "/nodes/pve2/qemu/8000/") == "OK"
    assert cluster.volumes() == volumes


def test_a_container_is_made_and_reports_its_interfaces(cluster, api):
    request = {"vmid": 8000, "pool": "tenure", "ostemplate": "local:vztmpl/alpine.tar.xz"}
    request |= {"rootfs": "ceph:4", "net0": "name=eth0,bridge=vmbr0,ip=dhcp", "description": "x"}
    with pytest.raises(ApiError, match=r"403 .*VM.Config.Options"):
        api("POST", "/nodes/pve1/lxc", tags="a", **request)
    cluster.fail_task("vzcreate", "no space")
    assert api.run("POST", "/nodes/pve1/lxc", **request) == "no space"
    assert api.run("POST", "/nodes/pve1/lxc", **request) == "OK"
    path = "/nodes/pve1/lxc/8000"
    config = api("GET", f"{path}/config")
    assert (config["description"], config["memory"]) == ("x\n", 512)
    assert api("GET", f"{path}/interfaces") is None
    assert api.run("POST", f"{path}/status/start") == "OK"
    eth0 = api("GET", f"{path}/interfaces")[1]
    assert f"hwaddr={eth0['hwaddr'].upper()}" in config["net0"]
    assert eth0["inet"].startswith("127.")
    assert api.listing()[8000].items() >= {"type": "lxc", "status": "running"}.items()
    assert api.run("DELETE", path, force=1) == "OK"


@pytest.mark.parametrize(("vmstate", "status"), [(0, "stopped"), (1, "running")])
def test_rollback_restores_all_but_the_description(cluster, api, vm, vmstate, status):
    cluster.start(8000)
    cluster.set_config(8000, name="old", description="then", vmgenid="0" * 8)
    assert api.run("POST", f"{vm}/snapshot", snapname="s1", vmstate=vmstate) == "OK"
    api("PUT", f"{vm}/config", name="new", description="now", cores=4)
    assert api.run("POST", f"{vm}/snapshot/s1/rollback") == "OK"
    guest = cluster.guest(8000)
    assert (guest.name, guest.status, guest.pending) == ("old", status, {})
    assert guest.config["description"] == "now"
    assert guest.config["vmgenid"] != "0" * 8
    assert [row["name"] for row in api("GET", f"{vm}/snapshot")] == ["s1", "current"]


def test_the_agent_answers_with_the_mac_and_address_of_net0(cluster, api, vm):
    path = f"{vm}/agent/network-get-interfaces"
    with pytest.raises(ApiError, match="No QEMU guest agent configured"):
        api("GET", path)
    api("PUT", f"{vm}/config", agent="enabled=1", ipconfig0="ip=127.0.9.5/24")
    with pytest.raises(ApiError, match="VM 8000 is not running"):
        api("GET", path)
    cluster.start(8000)
    eth0 = api("GET", path)["result"][1]
    assert eth0["hardware-address"].upper() in cluster.guest(8000).config["net0"]
    assert eth0["ip-addresses"][0]["ip-address"] == "127.0.9.5"
    cluster.set_agent(8000, answers=False)
    with pytest.raises(ApiError, match="QEMU guest agent is not running"):
        api("GET", path)


def test_an_admin_clones_migrates_deletes_and_restores(cluster, api, vm):
    cluster.set_config(8000, description="marker")
    backup = cluster.guest(8000)
    cluster.clone(8000, 200)
    cluster.migrate(8000, "pve3")
    with pytest.raises(ApiError, match="500 Configuration file"):
        api("GET", f"{vm}/config")
    cluster.delete(8000)
    cluster.restore(backup, vmid=201)
    copy, restored = cluster.guest(200).config, cluster.guest(201).config
    assert copy["description"] == restored["description"] == "marker"
    assert copy["smbios1"] != restored["smbios1"] == backup.config["smbios1"]
    assert not [volume for volume in cluster.volumes() if "vm-8000" in volume]


@pytest.mark.parametrize("state", ["paused", "suspended"])
def test_a_paused_vm_refuses_a_shutdown_until_it_is_resumed(cluster, api, vm, state):
    cluster.start(8000)
    cluster.pause(8000, state)
    status = api("GET", f"{vm}/status/current")
    assert (status["status"], status["qmpstatus"]) == ("running", state)
    assert api.listing()[8000]["status"] == state
    assert api.run("POST", f"{vm}/status/start") == "VM 8000 already running"
    with pytest.raises(ApiError, match="500 VM is paused - cannot shutdown"):
        api("POST", f"{vm}/status/shutdown")
    assert api.run("POST", f"{vm}/status/resume") == "OK"
    assert api.run("POST", f"{vm}/status/shutdown") == "OK"


def test_a_stopped_vm_reads_running_during_its_backup(cluster, api, vm):
    with cluster.backup(8000):
        expected = {"status": "running", "qmpstatus": "prelaunch", "lock": "backup"}
        assert api("GET", f"{vm}/status/current").items() >= expected.items()
    assert (cluster.guest(8000).status, cluster.guests_that_ran()) == ("stopped", [])
    with cluster.backup(8000):
        assert api.run("POST", f"{vm}/status/start") == "OK"
    assert cluster.guest(8000).qmpstatus == "running"


def test_a_container_without_cores_counts_its_limit_or_its_node(cluster, api):
    cluster.add_container(100, "a", cores=None)
    cluster.add_container(101, "b", cores=None, cpulimit=6)
    assert [api.listing()[vmid]["maxcpu"] for vmid in (100, 101)] == [16, 6]


@pytest.mark.parametrize("user", ["kim.o'lee@example.org@sso", "a#b$c@pve", "a!b=c@pve"])
def test_a_token_with_an_odd_name_follows_its_tasks(cluster, api, user):
    cluster.rename_token(f"{user}!runner")
    cluster.revoke("Sys.Audit")
    api.use_token(cluster.token_id, cluster.token_secret)
    upid = api.clone(8000)
    assert upid.endswith(f":{user}!runner:")
    assert api.task(upid).items() >= {"user": user, "tokenid": "runner"}.items()


def test_a_clone_copies_the_firewall_and_a_destroy_removes_it(cluster, api, vm):
    cluster.set_firewall(8000, enable=1)
    api("POST", f"{vm}/firewall/ipset", name="ipfilter-net0")
    api("POST", f"{vm}/firewall/ipset/ipfilter-net0", cidr="127.60.0.0/24")
    cluster.revoke("VM.Clone", "/pool/tenure")
    with pytest.raises(ApiError, match=r"403 .*VM.Clone"):
        api.clone(8001, 8000)
    cluster.grant("/pool/tenure", "VM.Clone")
    assert api.outcome(api.clone(8001, 8000)) == "OK"
    assert cluster.guest(8001).config["scsi0"] == "ceph:vm-8001-disk-0,size=4G"
    assert cluster.firewall(8001) == cluster.firewall(8000)
    api("DELETE", f"{vm}/firewall/ipset/ipfilter-net0/127.60.0.0%2F24")
    assert api("GET", f"{vm}/firewall/ipset/ipfilter-net0") == []
    assert cluster.firewall(8001) != cluster.firewall(8000)
    assert api.run("DELETE", vm) == "OK"
    assert cluster.firewall(8000)["options"] == {}
