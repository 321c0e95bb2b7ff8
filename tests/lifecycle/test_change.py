"""Configure, power and delete."""

import pytest

from tenure.lifecycle.execution.admission import confirmation, preview
from tenure.model.vm import State
from tests.support.lab import order_of


def configure(lab, **fields):
    """Return the writes that it took."""
    options = {"restart": fields.pop("restart", True)}
    with lab.cluster.recording() as requests:
        lab.ok("alice", "configure", {"name": "web1", **fields}, **options)
    return [request for request in requests if request.is_write]


def verbs(writes):
    return [write.path.rpartition("/")[2] for write in writes]


def test_only_what_differs_is_sent_and_a_restart_only_where_needed(lab):
    lab.create("alice", "web1", cores=1, memory="1G")
    writes = configure(lab, cores=2, memory="1G")
    assert verbs(writes) == ["shutdown", "config", "start"]
    assert writes[1].params.keys() == {"cores", "digest"}
    assert verbs(configure(lab, tags="a", disk="8G", onboot=True)) == ["config", "resize"]
    lab.ok("alice", "stop", "web1")
    assert verbs(configure(lab, cores=3)) == ["config"]


def test_a_change_of_cores_or_vlan_keeps_the_mac_and_the_nics_options(lab):
    vmid = lab.create("alice", "web1").vmid
    nic = lab.guest("web1").config["net0"] + ",firewall=1,mtu=1400"
    lab.cluster.set_config(vmid, net0=nic)
    configure(lab, cores=2)
    configure(lab, network="infra")
    assert set(lab.guest("web1").config["net0"].split(",")) == set(
        nic.replace("=60", "=30").split(",")
    )


@pytest.mark.parametrize("stored", ["4096", "current=4096"])
def test_memory_below_the_balloon_lowers_it_and_reads_back_in_any_form(lab, stored):
    lab.cluster.set_config(9000, memory=stored, balloon=2048)
    lab.create("alice", "same", memory="4G")
    assert not any("memory" in write.params for write in lab.cluster.writes)
    lab.create("alice", "web1", memory="1G")
    assert lab.guest("web1").config["balloon"] == 1024
    assert configure(lab, memory=1024) == []


def test_tags_and_notes_as_typed_are_no_difference_the_second_time(lab):
    lab.create("alice", "web1")
    fields = {"tags": "Web,db", "notes": "one\r\ntwo é 100%\n"}
    assert configure(lab, **fields)
    assert configure(lab, **fields) == []
    assert lab.guest("web1").config["tags"] == "db;web"
    configure(lab, tags="")
    assert "tags" not in lab.guest("web1").config


def test_notes_and_metadata_leave_each_other_and_the_marker_alone(lab):
    vm = lab.create("alice", "web1", notes="first", meta={"service": "shop", "a": "```"})
    configure(lab, notes="second")
    configure(lab, meta={"instance": "dev", "a": ""})
    shown = lab.cli("show", "web1", "--json").json["vms"][0]
    assert (shown["notes"], shown["meta"]) == ("second", {"service": "shop", "instance": "dev"})
    assert vm.id in lab.guest("web1").config["description"]


def test_a_shrink_that_waits_for_a_restart_still_counts_in_full(lab):
    lab.create("alice", "web1", cores=4)
    assert verbs(configure(lab, cores=1, restart=False)) == ["config"]
    assert (lab.guest("web1").config["cores"], lab.row("web1").cores) == (4, 4)
    lab.ok("alice", "reboot", "web1")
    assert (lab.guest("web1").config["cores"], lab.row("web1").cores) == (1, 1)


def test_a_failed_change_restores_power_and_frees_what_it_held(lab):
    before = lab.create("alice", "web1")
    lab.cluster.fail("PUT", "*/config", 500, "no")
    report = lab.run("alice", "configure", {"name": "web1", "cores": 4, "ip": "127.60.0.99"})
    after = lab.row("web1")
    assert (report.status, lab.guest("web1").status) == ("failed", "running")
    assert (after.cores, after.ip, after.held_ip, after.pending) == (1, before.ip, None, None)


def test_a_pending_change_holds_both_addresses_and_the_larger_size(lab):
    lab.set_site(quotas={"default": {"cores": 4}})
    old = lab.create("alice", "web1").ip
    codes = []

    def meanwhile(_request):
        for user, fields in (("bob", {"ip": old}), ("bob", {"ip": "127.60.0.99"}), ("alice", {})):
            codes.append(lab.run(user, "create", {"name": "other", **fields}).error["code"])

    lab.cluster.before("PUT", "*/config", meanwhile)
    configure(lab, cores=4, ip="127.60.0.99")
    assert codes == ["address_taken", "address_taken", "over_quota"]
    lab.create("bob", "other", ip=old)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("disk", "2G"),
        ("image", "debian-local"),
        ("node", "pve3"),
        ("storage", "local-lvm"),
        ("disks", []),
    ],
)
def test_what_would_need_a_new_vm_is_refused_by_name(lab, field, value):
    lab.create("alice", "web1", node="pve1", disks=["1G"])
    with lab.cluster.recording() as requests:
        report = lab.run("alice", "ensure", {"name": "web1", field: value})
    assert report.error["code"] == "unchangeable"
    assert f"field {field} " in report.error["message"]
    assert not any(request.is_write for request in requests)


def test_extra_disks_are_added_grown_and_counted(lab):
    lab.create("alice", "web1", disks=["10G"])
    configure(lab, disks=[{"size": "12G", "cache": "writeback"}, {"size": 1, "bus": "virtio"}])
    config = lab.guest("web1").config
    assert {"size=12G", "cache=writeback"} <= set(config["scsi1"].split(","))
    assert "size=1G" in config["virtio0"]
    assert lab.row("web1").disk_mib == (4 + 12 + 1) * 1024


def test_stop_pulls_the_plug_on_a_guest_that_ignores_it(lab):
    lab.cluster.ignore_shutdown(lab.create("alice", "web1").vmid)
    lab.ok("alice", "stop", "web1", timeout=2)
    assert lab.guest("web1").status == "stopped"


def test_list_is_right_while_the_clusters_listing_lags(lab):
    lab.create("alice", "web1")
    lab.cluster.tune(listing_lag=3600)
    lab.ok("alice", "stop", "web1")
    lab.create("alice", "web2")
    listed = lab.cli("list", "--json", user="alice").json["vms"]
    assert [(vm["name"], vm["power"]) for vm in listed] == [
        ("web1", "stopped"),
        ("web2", "running"),
    ]


def test_a_protected_vm_is_refused_before_the_stop_and_never_deleted_later(lab):
    vmid = lab.create("alice", "web1").vmid
    lab.cluster.set_config(vmid, protection=1)
    assert lab.run("alice", "delete", "web1").status == "refused"
    lab.cluster.set_config(vmid, protection=None)
    lab.ok("admin", "reconcile")
    assert (lab.guest("web1").status, lab.row("web1").state) == ("running", State.ACTIVE)


def test_a_vm_protected_in_mid_delete_returns_to_its_earlier_state(lab):
    vmid = lab.create("alice", "web1").vmid
    lab.cluster.before("DELETE", "*", lambda _: lab.cluster.set_config(vmid, protection=1))
    assert lab.run("alice", "delete", "web1").status == "failed"
    lab.cluster.set_config(vmid, protection=None)
    lab.ok("admin", "reconcile")
    assert (lab.guest("web1").status, lab.row("web1").state) == ("running", State.ACTIVE)


def test_deleting_again_succeeds_until_another_takes_the_name(lab):
    lab.create("alice", "web1")
    lab.ok("alice", "delete", "web1")
    assert not lab.ok("alice", "delete", "web1").changed
    assert lab.run("bob", "delete", "web1").status == "refused"
    lab.create("bob", "web1")
    assert lab.run("alice", "delete", "web1").status == "refused"


def test_a_confirmed_delete_never_meets_a_later_vm_of_that_name(lab):
    lab.create("alice", "web1")
    confirmed = confirmation(preview(lab.context("alice"), order_of("delete", "web1")))
    lab.ok("alice", "delete", "web1")
    lab.create("alice", "web1")
    assert lab.run("alice", "delete", "web1", confirmed=confirmed).error["code"] == "plan_changed"
    assert lab.guest("web1").status == "running"


def test_an_old_address_is_held_until_the_guest_has_booted_without_it(lab):
    old = lab.create("alice", "web1").ip
    configure(lab, ip="127.60.0.99", restart=False)
    lab.ok("admin", "reconcile")
    assert lab.run("bob", "create", {"name": "other", "ip": old}).error["code"] == "address_taken"
    lab.ok("alice", "reboot", "web1")
    lab.create("bob", "other", ip=old)


def test_a_move_off_an_ipv6_network_leaves_no_address_behind(lab):
    lab.set_site(networks={"six": {"bridge": "vmbr0", "subnet": "2001:db8::/64"}})
    lab.create("alice", "web1", network="six")
    configure(lab, network="dev")
    assert lab.guest("web1").config["ipconfig0"] == "ip=127.60.0.50/24,gw=127.60.0.1"


def test_a_network_that_shares_its_vlan_keeps_its_own_rule(lab):
    public = {"bridge": "vmbr0", "vlan": 60, "subnet": "127.61.0.0/24", "allow": ["alice"]}
    lab.set_site(networks={"public": public})
    lab.create("bob", "his")
    refused = lab.run("bob", "configure", {"name": "his", "network": "public", "ip": "127.61.0.5"})
    assert refused.error["code"] == "network_not_allowed"
    lab.create("alice", "web1")
    configure(lab, network="public")
    assert (lab.row("web1").network, lab.row("web1").ip) == ("public", "127.61.0.1")


@pytest.mark.parametrize(
    ("key", "has", "asked", "differs"),
    [
        ("agent", "1", "1,fstrim_cloned_disks=1", True),
        ("hotplug", "disk,network,usb", "disk", True),
        ("hotplug", "disk,usb", "usb,disk", False),
        ("cpu", "host", "cputype=host", False),
        ("net1", "virtio=BC:24:11:00:00:09,bridge=vmbr0", "virtio,bridge=vmbr0", False),
    ],
)
def test_a_raw_option_differs_only_in_substance(lab, key, has, asked, differs):
    lab.cluster.set_config(lab.create("alice", "web1").vmid, **{key: has})
    request = {"name": "web1", "options": {key: asked}}
    assert lab.ok("admin", "configure", request, dry_run=True).changed == differs


def test_a_team_that_a_failed_change_has_set_is_reported(lab):
    lab.create("alice", "web1")
    lab.cluster.fail("PUT", "*/config", 500, "no")
    report = lab.run("alice", "configure", {"name": "web1", "team": "web", "tags": "x"})
    assert (report.status, report.changed, lab.row("web1").team) == ("failed", True, "web")
    assert list(report.vms[0]["changes"]) == ["team"]
    assert "team" in report.vms[0]["warnings"][0]


def test_a_hibernated_vm_resumes_with_the_address_that_it_had(lab):
    old = lab.create("alice", "web1")
    configure(lab, ip="127.60.0.99", restart=False)
    lab.cluster.stop(8000)
    lab.cluster.lock(8000, "suspended")
    refused = lab.run("alice", "configure", {"name": "web1", "cores": 2})
    assert "tenure start web1" in refused.error["hint"]
    lab.ok("alice", "start", "web1")
    assert (lab.guest("web1").status, lab.guest("web1").config.get("lock")) == ("running", None)
    assert lab.row("web1").other_ips == (old.ip,)


def test_a_hibernated_vm_can_be_deleted(lab):
    lab.create("alice", "web1", power="stopped")
    lab.cluster.lock(8000, "suspended")
    lab.ok("alice", "delete", "web1")
    assert lab.guests() == {}


def test_more_cores_than_the_node_has_are_refused_before_the_stop(lab):
    lab.create("alice", "web1")
    lab.create("alice", "box", image="alpine", cores=17)
    with lab.cluster.recording() as requests:
        for operation, name in (("configure", "web1"), ("create", "web2")):
            report = lab.run("alice", operation, {"name": name, "cores": 9, "sockets": 2})
            assert report.error["code"] == "too_many_cores"
    assert not any(request.is_write for request in requests)


def test_a_container_is_restarted_for_dhcp_and_not_for_another_address(lab):
    lab.create("alice", "web1", image="alpine")
    assert lab.guest("web1").config["features"] == "nesting=1"
    assert verbs(configure(lab, ip="127.60.0.99")) == ["config"]
    for address in ("dhcp", "127.60.0.98"):
        assert verbs(configure(lab, ip=address)) == ["shutdown", "config", "start"]


def test_asking_again_for_what_still_waits_for_a_restart_says_so(lab):
    lab.create("alice", "web1")
    configure(lab, cores=2, restart=False)
    (again,) = lab.ok("alice", "configure", {"name": "web1", "cores": 2}).vms
    assert again["warnings"] == ["Pending until its next restart: cores."]


def test_a_boot_order_is_written_after_a_new_cd_drive(lab):
    drive = {"ide0": "local:iso/rocky-10.iso,media=cdrom"}
    lab.create("admin", "web1", boot="ide0,scsi0", options=drive)
    first, second = (w.params for w in lab.cluster.writes if w.path.endswith("/config"))
    assert ("ide0" in first, "boot" in first, second["boot"]) == (True, False, "order=ide0;scsi0")
