"""`ipfilter`: a guest may send from its own address, and from no other."""

import itertools

import pytest

from tenure.proxmox import firewall as firewall_calls
from tenure.proxmox.guest import GuestRef
from tests.faults.crashing import run_until
from tests.support.lab import SITE

OLD, NEW = "127.60.0.50", "127.60.0.77"
KINDS = pytest.mark.parametrize("image", ["debian-13", "alpine"])


def turn_on(lab):
    lab.cluster.set_firewall(None, enable=1)
    lab.set_site(networks={"dev": SITE["networks"]["dev"] | {"ipfilter": True}})


@pytest.fixture
def filtered(lab):
    turn_on(lab)
    return lab


def allowed(lab, name):
    """The addresses that the guest may send from, or None if nothing filters it."""
    firewall = lab.cluster.firewall(lab.row(name).vmid)
    entries = firewall["ipset"].get("ipfilter-net0")
    is_on = firewall["options"].get("enable") and "firewall=1" in lab.guest(name).config["net0"]
    return {entry["cidr"] for entry in entries} if is_on and entries is not None else None


def drift(lab, **options):
    report = lab.ok("admin", "reconcile", **options)
    return [entry["name"] for entry in report.drift if entry["kind"] == "ipfilter"]


@KINDS
def test_it_is_set_before_the_first_start_and_blocks_no_port(filtered, image):
    request = {"name": "web1", "image": image}
    assert run_until(filtered, "before POST start", "alice", "create", request)
    assert allowed(filtered, "web1") == {OLD}
    assert filtered.cluster.firewall(8000)["options"]["policy_in"] == "ACCEPT"


def test_a_templates_own_firewall_keeps_its_policy(filtered):
    filtered.cluster.set_firewall(9000, enable=1)
    filtered.create("alice", "open")
    filtered.create("alice", "closed", firewall=True)
    assert filtered.cluster.firewall(8000)["options"]["policy_in"] == "ACCEPT"
    assert "policy_in" not in filtered.cluster.firewall(8001)["options"]
    assert allowed(filtered, "closed") == {filtered.row("closed").ip}


@KINDS
def test_it_follows_the_address_the_network_and_a_rollback(filtered, image):
    filtered.create("alice", "web1", image=image)
    filtered.ok("alice", "snapshot", "web1", snapshot="first")
    filtered.ok("alice", "configure", {"name": "web1", "ip": NEW})
    assert allowed(filtered, "web1") == {NEW}
    filtered.ok("alice", "configure", {"name": "web1", "network": "infra"})
    assert filtered.cluster.firewall(8000)["ipset"] == {}
    filtered.ok("alice", "rollback", "web1", snapshot="first")
    assert allowed(filtered, "web1") == {OLD}
    assert drift(filtered) == []


def test_a_clone_gets_its_own_filter_and_a_rebuild_keeps_it(filtered):
    filtered.create("alice", "web1")
    assert filtered.cli("clone", "web1", "web2", user="alice").status == 0
    filtered.ok("alice", "rebuild", "web1")
    assert (allowed(filtered, "web1"), allowed(filtered, "web2")) == ({OLD}, {"127.60.0.51"})


def test_the_old_address_works_until_the_restart(filtered):
    filtered.create("alice", "web1")
    filtered.ok("alice", "configure", {"name": "web1", "ip": NEW}, restart=False)
    assert allowed(filtered, "web1") == filtered.row("web1").addresses == {OLD, NEW}
    assert drift(filtered) == []
    filtered.ok("alice", "reboot", "web1")
    assert allowed(filtered, "web1") == filtered.row("web1").addresses == {NEW}


def test_a_change_of_address_that_is_killed_at_any_moment(filtered):
    filtered.create("alice", "web1")
    for moment in itertools.count(step=3):
        request = {"name": "web1", "ip": NEW if filtered.row("web1").ip == OLD else OLD}
        died = run_until(filtered, moment, "alice", "configure", request)
        assert allowed(filtered, "web1") <= filtered.row("web1").addresses, died
        filtered.lapse_claims()
        filtered.ok("admin", "reconcile")
        row = filtered.row("web1")
        assert {row.ip} <= allowed(filtered, "web1") <= row.addresses, died
        if not died:
            break


def test_only_an_admin_takes_a_vm_out_of_the_filter(filtered):
    filtered.create("alice", "web1")
    for way in ({"firewall": False}, {"ip": "dhcp"}):
        for operation, name in (("configure", "web1"), ("create", "web2")):
            assert (
                filtered.run("alice", operation, {"name": name} | way).error["code"] == "not_admin"
            )
    assert allowed(filtered, "web1") == {OLD}

    filtered.ok("admin", "configure", {"name": "web1", "firewall": False})
    filtered.ok("alice", "reboot", "web1")
    assert allowed(filtered, "web1") is None
    assert drift(filtered) == []
    filtered.ok("alice", "configure", {"name": "web1", "firewall": True})
    assert allowed(filtered, "web1") == {OLD}


def test_a_rollback_is_no_way_round_it(lab):
    lab.create("alice", "web1", ip="dhcp")
    lab.ok("alice", "snapshot", "web1", snapshot="dhcp")
    lab.ok("alice", "configure", {"name": "web1", "ip": OLD})
    lab.ok("alice", "snapshot", "web1", snapshot="open")
    turn_on(lab)
    assert lab.run("alice", "rollback", "web1", snapshot="dhcp").error["code"] == "not_admin"
    lab.ok("alice", "rollback", "web1", snapshot="open")
    assert allowed(lab, "web1") == {OLD}


def test_a_vm_from_the_trash_is_filtered_before_its_node_can_start_it(lab):
    lab.set_site(trash="1d")
    lab.create("alice", "web1", onboot=True)
    lab.ok("alice", "delete", "web1")
    turn_on(lab)
    lab.ok("alice", "undelete", "web1")
    assert allowed(lab, "web1") == {OLD}


def test_drift_is_reported_and_fixed_also_for_older_vms(lab):
    for name in ("a", "b", "c"):
        lab.create("alice", name)
    lab.create("alice", "dhcp", ip="dhcp")
    lab.create("alice", "elsewhere", network="infra")
    turn_on(lab)
    assert drift(lab) == ["a", "b", "c", "dhcp"]
    assert allowed(lab, "a") is None

    fixed = lab.ok("alice", "configure", {"name": "a", "firewall": True})
    assert not [text for text in fixed.vms[0]["warnings"] if "filters nothing" in text]
    lab.ok("alice", "reboot", "b")
    assert drift(lab) == ["c", "dhcp"]
    lab.cluster.set_firewall(lab.row("a").vmid, enable=0)
    assert lab.cli("reconcile", "--fix-ipfilter").status == 0
    assert [allowed(lab, name) for name in "abc"] == [{lab.row(name).ip} for name in "abc"]
    lab.ok("admin", "configure", {"name": "dhcp", "firewall": False})
    assert drift(lab) == []


def test_entries_that_were_added_by_hand_are_removed(filtered):
    vm, proxmox = filtered.create("alice", "web1"), filtered.context("admin").proxmox
    ref = GuestRef(vm.node, vm.kind, vm.vmid)
    for cidr in ("127.60.0.1", "127.60.0.0/24", "2001:db8::/64"):
        proxmox.send(firewall_calls.add_entry(ref, "ipfilter-net0", cidr))
    assert drift(filtered, fix_ipfilter=True) == ["web1"]
    assert allowed(filtered, "web1") == {OLD}


def test_a_guest_is_not_started_without_its_filter(lab):
    lab.create("alice", "web1", power="stopped")
    turn_on(lab)
    lab.cluster.revoke("VM.Config.Network")
    assert lab.run("alice", "start", "web1").error["code"] == "missing_privilege"
    assert lab.guest("web1").status == "stopped"
    assert lab.row("web1").pending is None


def test_doctor_says_when_the_clusters_firewall_is_off_or_cannot_be_read(filtered):
    def finding():
        checks = filtered.cli("doctor", "--json").json["checks"]
        return next(f"{c['status']}: {c['message']}" for c in checks if c["check"] == "ipfilter")

    filtered.cluster.revoke("Sys.Audit", "/")
    assert finding().startswith("warning: The token cannot read")
    filtered.cluster.grant("/", "Sys.Audit")
    assert finding().startswith("ok")
    filtered.cluster.set_firewall(None, enable=0)
    assert finding().startswith("warning: The cluster's firewall is off")


def test_it_needs_a_subnet(lab):
    lab.config.write_text(lab.config.read_text().replace("vlan: 31", "ipfilter: true"))
    result = lab.cli("list")
    assert result.status == 2
    assert "networks.dmz.ipfilter needs a subnet" in result.stderr
