from urllib.parse import unquote

import pytest

from tenure.model.vm import State
from tests.support.lab import public_key


def keys_of(guest):
    return unquote(guest.config.get("sshkeys", "")).splitlines()


@pytest.mark.parametrize("step", ["configure", "resize", "start"])
def test_a_failed_step_removes_the_clone_and_frees_everything(lab, step):
    lab.set_site(quotas={"default": {"vms": 1}})
    lab.cluster.set_config(9000, protection=1)
    volumes = lab.cluster.volumes()
    if step == "configure":
        lab.cluster.fail("PUT", "*/config", 500, "the storage is on fire")
    else:
        lab.cluster.fail_task(
            {"resize": "resize", "start": "qmstart"}[step], "the storage is on fire"
        )
    request = {"name": "web1", "disk": "10G", "ip": "127.60.0.77"}
    report = lab.run("alice", "create", request)
    assert (report.status, report.changed) == ("failed", False)
    assert "the storage is on fire" in report.error["message"]
    assert (lab.guests(), lab.rows(), lab.cluster.volumes()) == ({}, {}, volumes)
    lab.ok("alice", "create", request)
    lab.ok("alice", "delete", "web1")


def test_each_vm_of_a_batch_succeeds_or_is_undone_on_its_own(lab):
    lab.cluster.fail("PUT", "*/8001/config", 500, "no")
    report = lab.run("alice", "create", "a", "b", "c")
    assert (report.status, report.changed) == ("failed", True)
    assert sorted(lab.rows()) == sorted(guest.name for guest in lab.guests().values()) == ["a", "c"]


def test_a_repeated_create_removes_nothing_when_the_cluster_fails(lab):
    lab.create("alice", "web1")
    lab.ok("alice", "stop", "web1")
    lab.cluster.fail("WRITE", "*", 500, "no", times=None)
    assert not lab.ok("alice", "create", "web1").changed
    lab.cluster.fail("GET", "*/config", 500, "no", times=None)
    assert lab.run("alice", "create", "web1").status == "failed"
    assert (lab.guest("web1").status, lab.row("web1").state) == ("stopped", State.ACTIVE)


def test_a_repeat_with_other_fields_names_configure(lab):
    lab.create("alice", "web1", cores=2)
    report = lab.run("alice", "create", {"name": "web1", "cores": 3})
    assert report.status == "refused"
    assert "tenure configure web1" in report.error["hint"]
    assert lab.guest("web1").config["cores"] == 2


def test_a_task_with_warnings_succeeds_and_shows_them(lab):
    lab.cluster.warn_task("qmstart", "no efidisk configured")
    report = lab.ok("alice", "create", "web1")
    assert "no efidisk configured" in report.vms[0]["warnings"][0]
    assert lab.guest("web1").status == "running"


def test_a_failed_start_shows_its_cause_and_not_all_of_qemus_arguments(lab):
    arguments = "-id 8000 -name 'web1,debug-threads=on' " + "-device virtio-net-pci " * 100
    cause = f"start failed: command '/usr/bin/kvm {arguments}' failed: got timeout"
    lab.cluster.fail_task("qmstart", cause, times=None)
    message = lab.run("alice", "create", "web1").error["message"]
    assert message.endswith("start failed: command '/usr/bin/kvm ...' failed: got timeout.")


def test_nothing_is_sent_to_a_clone_whose_task_still_runs(lab):
    lab.cluster.tune(clone_seconds=0.2)
    lab.create("alice", "web1")
    assert sum("/tasks" in request.path for request in lab.cluster.requests) > 3
    assert all(request.status == 200 for request in lab.cluster.writes)


def test_pasted_keys_are_both_installed_and_a_repeat_changes_nothing(lab):
    candidates = [public_key(str(number)) for number in range(40)]
    one, other = [key for key in candidates if "+" in key and "/" in key][:2]
    request = {"name": "web1", "ssh_keys": f"  {one} me: laptop\r\n\r\n\t{other}\r\n"}
    lab.ok("alice", "create", request)
    assert keys_of(lab.guest("web1")) == [one, other]
    assert not lab.ok("alice", "create", request).changed


def test_keys_come_from_the_site_then_the_home_then_the_template(lab):
    local, inherited = public_key("local"), public_key("template")
    lab.ok(lab.context("alice", local_keys=(local,)), "create", "listed")
    lab.ok(lab.context("dave", local_keys=(local,)), "create", "local")
    lab.ok(lab.context("admin", local_keys=(local,)), "create", {"name": "other", "owner": "dave"})
    assert "no SSH key" in lab.ok("dave", "create", "none").vms[0]["warnings"][0]
    lab.cluster.set_config(
        9000, sshkeys=inherited.replace(" ", "%20").replace("+", "%2B").replace("/", "%2F")
    )
    lab.create("dave", "inherited")
    assert {name: keys_of(lab.guest(name)) for name in lab.rows()} == {
        "listed": [public_key("alice")],
        "local": [local],
        "other": [],
        "none": [],
        "inherited": [inherited],
    }


def test_the_templates_addresses_are_never_inherited(lab):
    static = "ip=127.9.0.9/24,gw=127.9.0.1,ip6=2001:db8::9/64"
    lab.cluster.set_config(9000, ipconfig0=static, ipconfig1="ip=127.8.0.9/24")
    lab.create("alice", "static")
    lab.set_site(networks=None)
    lab.create("alice", "plain")
    assert lab.guest("static").config["ipconfig0"] == "ip=127.60.0.50/24,gw=127.60.0.1"
    assert lab.guest("plain").config["ipconfig0"] == "ip=dhcp"
    assert lab.guest("static").config["ipconfig1"] == "ip=dhcp"


def test_an_ipv6_network_hands_out_addresses_too(lab):
    lab.set_site(
        networks={"six": {"bridge": "vmbr0", "subnet": "2001:db8::/64", "gateway": "2001:db8::1"}}
    )
    assert lab.create("alice", "web1", network="six").ip == "2001:db8::2"
    assert lab.guest("web1").config["ipconfig0"] == "ip6=2001:db8::2/64,gw6=2001:db8::1"


def test_vmids_and_addresses_go_round_before_they_are_reused(lab):
    dev = lab.site["networks"]["dev"] | {"range": "127.60.0.50-127.60.0.52"}
    lab.set_site(proxmox={"vmids": "8000-8002"}, networks={"dev": dev})
    given = []
    for _ in range(4):
        vm = lab.create("alice", "web1")
        given.append((vm.vmid, vm.ip[-2:]))
        lab.ok("alice", "delete", "web1")
    assert given == [(8000, "50"), (8001, "51"), (8002, "52"), (8000, "50")]
    assert lab.run("alice", "create", "a", "b", "c", "d").error["code"] == "no_vmid_left"
    assert lab.rows() == {}


def test_a_local_template_reaches_another_node_only_through_its_own_copy(lab):
    request = {"name": "web1", "image": "debian-local", "node": "pve2"}
    assert lab.run("alice", "create", request).status == "refused"
    assert lab.cluster.writes == []
    lab.cluster.add_vm(9002, "debian-local", node="pve2", template=True, scsi0="local-lvm:4")
    lab.cluster.grant("/vms/9002", "VM.Audit", "VM.Clone")
    lab.set_site(images={"debian-local": {"template": "debian-local"}})
    lab.ok("alice", "create", request)
    guest = lab.guest("web1")
    assert guest.node == "pve2"
    assert "cloudinit" in guest.config["ide2"]


def test_vms_go_where_there_is_most_room_and_not_past_the_overcommit(lab):
    lab.set_site(proxmox={"overcommit": 1, "nodes": ["pve1", "pve2"]})
    lab.cluster.add_vm(300, "big", node="pve1", memory=40 * 1024)
    assert lab.create("alice", "one", memory="50G").node == "pve2"
    assert lab.create("alice", "two", memory="20G").node == "pve1"
    assert lab.run("alice", "create", {"name": "c", "memory": "20G"}).error["code"] == "no_room"
    assert (
        lab.run("alice", "configure", {"name": "two", "memory": "30G"}).error["code"] == "no_room"
    )
    assert lab.run("alice", "create", {"name": "c", "node": "pve3"}).status == "refused"


def test_quota_counts_the_templates_cores_and_says_how_much(lab):
    lab.set_site(quotas={"default": {"cores": 6}})
    lab.create("alice", "web1", cores=2, power="stopped")
    lab.cluster.set_config(9000, cores=4, sockets=2)
    assert "2 used, 8 asked, 6 allowed" in lab.run("alice", "create", "web2").error["message"]
    grown = lab.run("alice", "configure", {"name": "web1", "cores": 7})
    assert "2 used, 5 asked, 6 allowed" in grown.error["message"]
    assert (list(lab.rows()), lab.guest("web1").config["cores"]) == (["web1"], 2)


def test_a_batch_is_admitted_whole_or_not_at_all(lab):
    lab.set_site(quotas={"default": {"memory": "2G"}})
    assert lab.run("alice", "create", "a", "b", "c").error["code"] == "over_quota"
    assert (lab.rows(), lab.cluster.writes) == ({}, [])


def test_a_teams_vm_counts_against_the_team_only_if_it_has_a_quota(lab):
    lab.set_site(quotas={"default": {"vms": 1}})
    lab.create("alice", "one", team="web")
    assert lab.run("alice", "create", "two").error["code"] == "over_quota"
    lab.set_site(quotas={"teams": {"web": {"vms": 1}}})
    lab.create("alice", "two")
    assert "team web" in lab.run("carol", "create", {"name": "c", "team": "web"}).error["message"]
    assert (
        lab.run("alice", "configure", {"name": "two", "team": "web"}).error["code"] == "over_quota"
    )


@pytest.mark.parametrize("fields", [{"cores": 9}, {"cores": 3, "sockets": 3}, {"memory": "256M"}])
def test_limits_bound_one_vm(lab, fields):
    lab.set_site(limits={"cores": "1-8", "memory": "512M-8G"})
    assert lab.run("alice", "create", {"name": "web1", **fields}).error["code"] == "over_limit"
    assert lab.cluster.writes == []


def test_a_request_outranks_its_size_which_outranks_the_defaults(lab):
    lab.set_site(defaults={"cores": 2, "memory": "3G"})
    sizes = [{}, {"size": "large"}, {"size": "large", "cores": 6}]
    rows = [lab.create("alice", f"vm{index}", **fields) for index, fields in enumerate(sizes)]
    assert [(vm.cores, vm.memory_mib // 1024) for vm in rows] == [(2, 3), (4, 8), (6, 8)]


def test_a_missing_privilege_is_a_set_up_error_and_leaves_nothing(lab):
    lab.cluster.revoke("VM.Config.CPU")
    report = lab.run("alice", "create", {"name": "web1", "cores": 2})
    assert (report.status, report.error["code"]) == ("invalid", "missing_privilege")
    assert (lab.guests(), lab.rows()) == ({}, {})


def test_an_installer_gets_hardware_that_boots_and_its_console_is_named(lab):
    image = lab.site["images"]["rocky-iso"] | {
        "iso": "rocky-10.iso",
        "options": {"cpu": "x86-64-v3"},
    }
    lab.set_site(images={"rocky-iso": image})
    result = lab.cli("create", "rocky1", "--image", "rocky-iso", user="alice")
    config = lab.guest("rocky1").config
    assert (config["cpu"], config["scsihw"], config["ostype"]) == (
        "x86-64-v3",
        "virtio-scsi-single",
        "l26",
    )
    assert config["boot"] == "order=scsi0;ide2"
    assert config["ide2"].startswith("local:iso/rocky-10.iso,media=cdrom")
    for text in (result.stdout, lab.cli("show", "rocky1").stdout):
        assert f"{lab.cluster.url}/?console=kvm&novnc=1&vmid=8000" in text
        assert "needs a Proxmox login" in text


def test_a_missing_iso_is_refused_with_those_that_are_there(lab):
    lab.set_site(images={"rocky-iso": lab.site["images"]["rocky-iso"] | {"iso": "rocky.iso"}})
    report = lab.run("alice", "create", {"name": "rocky1", "image": "rocky-iso"})
    assert "local:iso/rocky-10.iso" in report.error["hint"]
    assert lab.cluster.writes == []


def test_a_container_is_unprivileged_and_gets_its_keys_at_creation(lab):
    vm = lab.create("alice", "ct1", image="alpine")
    config = lab.guest("ct1").config
    assert (vm.kind, str(config["unprivileged"])) == ("lxc", "1")
    assert vm.fingerprint.upper() in config["net0"].upper()
    assert "ip=127.60.0.50/24" in config["net0"]
    assert lab.cluster.writes[0].params["ssh-public-keys"] == public_key("alice")
    changed = lab.run("alice", "configure", {"name": "ct1", "ssh_keys": public_key("x")})
    assert changed.error["code"] == "unchangeable"


def test_the_default_team_is_for_its_members_only(lab):
    lab.set_site(defaults={"team": "web"})
    assert (lab.create("alice", "hers").team, lab.create("bob", "his").team) == ("web", None)


def test_list_gives_a_dhcp_address_once_the_agent_reports_it(lab):
    vm = lab.create("alice", "web1", ip="dhcp", agent=True)
    mac = lab.guest("web1").config["net0"].split(",")[0].partition("=")[2]
    nic = {"name": "eth0", "hardware-address": mac, "ip-addresses": [{"ip-address": "127.31.0.9"}]}
    lab.cluster.set_agent(vm.vmid, interfaces=[nic])
    assert lab.cli("list", "--json", user="alice").json["vms"][0]["ip"] == "127.31.0.9"
    assert lab.row("web1").ip is None
