"""The trash: what goes in, what comes back, and what the rest of tenure makes of it."""

import os
from datetime import timedelta
from unittest import mock

import pytest

from tenure.api import Consent
from tenure.api.changes import NeedsConfirmationError
from tenure.inventory.site import inventory_for
from tests.faults.invariants import check_history, check_settled
from tests.support.lab import order_of


@pytest.fixture(autouse=True)
def with_trash(lab):
    lab.set_site(trash="24h")


def trashed(lab, name="web1", user="alice", **fields):
    vmid = lab.create(user, name, **fields).vmid
    lab.ok(user, "delete", name)
    return vmid


def code(report):
    return report.error and report.error["code"]


def test_a_vm_comes_back_stopped_with_its_vmid_address_and_onboot(lab):
    before = lab.create("alice", "web1", onboot=True, lease="7d")
    (planned,) = lab.ok("alice", "delete", "web1", dry_run=True).vms
    assert (planned["state"], lab.guest("web1").status) == ("trashed", "running")

    (vm,) = lab.ok("alice", "delete", "web1").vms

    guest, row = lab.guest("web1"), lab.row("web1")
    assert (vm["action"], vm["state"], guest.status) == ("delete", "trashed", "stopped")
    assert vm["earliest_deletion"] == f"{row.trashed + timedelta(1):%Y-%m-%dT%H:%M:%SZ}"
    assert not int(guest.config["onboot"])
    assert not lab.ok("alice", "delete", "web1").changed
    assert lab.ok("alice", "undelete", "web1", dry_run=True).changed
    assert lab.row("web1") == row

    (vm,) = lab.ok("alice", "undelete", "web1").vms

    guest, row = lab.guest("web1"), lab.row("web1")
    assert (vm["state"], vm["earliest_deletion"], guest.status) == ("active", None, "stopped")
    assert (row.vmid, row.ip, row.expires) == (before.vmid, before.ip, before.expires)
    assert (int(guest.config["onboot"]), row.delete_after) == (1, None)
    assert not lab.ok("alice", "undelete", "web1").changed
    check_settled(lab)
    check_history(lab)


def test_onboot_that_was_turned_off_since_an_undelete_stays_off(lab):
    trashed(lab, onboot=True)
    lab.ok("alice", "undelete", "web1")
    lab.ok("alice", "configure", {"name": "web1", "onboot": False})
    lab.ok("alice", "delete", "web1")
    lab.ok("alice", "undelete", "web1")
    assert not int(lab.guest("web1").config["onboot"])


def test_it_takes_only_show_undelete_and_delete_and_only_from_its_owner(lab):
    vmid = trashed(lab)
    row = lab.row("web1")
    for operation in ("start", "configure", "renew", "release", "provision"):
        assert code(lab.run("admin", operation, "web1")) == "trashed"
    assert code(lab.run("alice", "transfer", "web1", to="bob")) == "trashed"
    assert code(lab.run("admin", "adopt", {"vmid": vmid, "owner": "alice"})) == "trashed"
    assert code(lab.run("bob", "undelete", "web1")) == "no_such_vm"
    assert code(lab.run("bob", "delete", vmid, now=True)) == "no_such_vm"
    assert lab.ok("bob", "delete", "web1", "web9", if_exists=True, now=True).vms == []
    assert lab.cli("show", "web1", user="bob").status == 3
    assert "unless it is undeleted" in lab.cli("show", "web1", user="alice").stdout
    assert (lab.row("web1"), lab.guests().keys()) == (row, {vmid})


def test_its_name_is_free_and_now_needs_the_vmid_of_a_namesake(lab):
    oldest, newer = trashed(lab), lab.create("alice", "web1").vmid
    lab.clock.skip("1m")
    lab.ok("alice", "delete", "web1")
    live = lab.create("alice", "web1").vmid

    assert code(lab.run("alice", "delete", "web1", now=True)) == "ambiguous_name"
    assert code(lab.run("alice", "undelete", "web1")) == "name_taken"
    epoch = lab.row(newer).key_epoch
    lab.ok("alice", "undelete", "web1", new_name="web2")
    lab.ok("alice", "delete", oldest, now=True)

    assert {v: g.config["name"] for v, g in lab.guests().items()} == {newer: "web2", live: "web1"}
    assert lab.row("web2").key_epoch == epoch + 1
    check_settled(lab)


def test_two_namesakes_cannot_come_back_together(lab):
    assert code(lab.run("alice", "undelete", trashed(lab), trashed(lab))) == "name_taken"
    assert lab.rows() == {}


@pytest.mark.parametrize(
    ("keys", "refusal"),
    [
        ({"quotas": {"default": {"cores": 1}}}, "over_quota"),
        ({"limits": {"cores": "1-1"}}, "over_limit"),
        (
            {"networks": {"dmz": {"bridge": "vmbr0", "vlan": 31, "allow": ["bob"]}}},
            "network_not_allowed",
        ),
        ({"services": {"shop": ["bob"]}}, "service_not_allowed"),
    ],
)
def test_undelete_passes_the_checks_of_a_create(lab, keys, refusal):
    trashed(lab, cores=2, network="dmz", meta={"service": "shop"})
    lab.set_site(**keys)
    assert code(lab.run("alice", "undelete", "web1")) == refusal
    assert lab.row("web1").state == "trashed"


def test_it_counts_for_disk_only_until_it_holds_more_than_the_quota_of_vms(lab):
    lab.set_site(quotas={"default": {"vms": 1}})
    first = trashed(lab)
    (quota,) = lab.client("alice").quotas()
    assert (quota.used.vms, quota.used.cores) == (0, 0)
    assert quota.used.disk_gib * 1024 == lab.row("web1").disk_mib
    trashed(lab, "web2")

    refused = lab.run("alice", "create", "web3")

    assert (code(refused), len(lab.guests())) == ("trash_full", 2)
    assert "delete --now" in refused.error["hint"]
    lab.create("bob", "db1")
    lab.ok("alice", "delete", first, now=True)
    lab.create("alice", "web3")


def test_lists_reports_and_inventories_leave_it_out(lab):
    vmid = trashed(lab, tags="web")
    live = lab.create("alice", "web1").vmid

    def listed(*filters, user="alice"):
        return [vm["vmid"] for vm in lab.cli("list", "--json", *filters, user=user).json["vms"]]

    assert (listed(), listed("--tag", "web"), listed("--state", "stopped")) == ([live], [], [])
    assert listed("--state", "trashed") == [vmid]
    assert listed("--state", "trashed", user="bob") == []
    assert lab.ok("admin", "reconcile").drift == []
    for user in ("alice", "admin"):
        client = lab.client(user)
        hosts = inventory_for(lab.context(user)).hosts
        assert vmid not in {host["proxmox_vmid"] for host in hosts.values()}
        assert hosts["web1"]["proxmox_vmid"] == live
        report = client.report(timedelta(1))
        assert ([vm["vmid"] for vm in report.vms], report.unowned or []) == ([live], [])
        assert (report.total["vms"], report.total["disk_gib"]) == (1, 2 * report.vms[0]["disk_gib"])


def test_a_batch_s_vm_stays_in_it_only_under_its_old_name(lab):
    lab.ok("alice", "apply", "a", "b", "c", batch="lab")
    lab.ok("alice", "apply", "a", batch="lab", prune=True)

    (back,) = lab.ok("alice", "undelete", "b").vms
    (renamed,) = lab.ok("alice", "undelete", "c", new_name="d").vms

    assert (back["batch"], renamed["batch"]) == ("lab", None)
    assert "--prune would delete it again" in back["warnings"][0]
    lab.ok("alice", "destroy", batch="lab")
    assert (lab.rows().keys(), len(lab.guests())) == ({"d"}, 3)
    lab.ok("alice", "apply", "e", batch="lab")
    lab.ok("alice", "destroy", batch="lab", now=True)
    assert (lab.row("e").state, len(lab.guests())) == ("deleted", 3)


def test_the_reaper_fills_the_trash_and_empties_it_no_earlier_than_promised(lab):
    lab.set_site(leases={"default": "2d", "grace": "1d"})
    gone, saved = (lab.create("alice", name).vmid for name in ("web1", "web2"))
    for wait in ("3d", "25h", "23h"):
        lab.clock.skip(wait)
        lab.ok("admin", "reap")
    assert (lab.rows(), lab.guests().keys()) == ({}, {gone, saved})

    lab.ok("alice", "undelete", "web2")
    row = lab.row("web2")
    lab.clock.skip("2h")
    lab.ok("admin", "reap")

    assert lab.guests().keys() == {saved}
    assert (row.reaped, row.delete_after, row.expired(lab.clock.now())) == (None, None, False)
    check_history(lab)


@pytest.mark.parametrize("stopped_again", [False, True])
def test_a_vm_that_has_run_in_the_trash_is_spared_until_it_is_deleted_again(lab, stopped_again):
    vmid = trashed(lab, onboot=True)
    lab.clock.skip("1h")
    lab.cluster.start(vmid)
    if stopped_again:
        lab.cluster.stop(vmid)
    for _ in range(2):
        lab.clock.skip("2d")
        (vm,) = lab.ok("admin", "reap").vms
        assert ("has run" in vm["warnings"][0], lab.guests().keys()) == (True, {vmid})

    assert lab.ok("alice", "delete", "web1").changed
    assert lab.row("web1").had_onboot
    lab.clock.skip("25h")
    lab.ok("admin", "reap")
    assert lab.guests() == {}


def test_a_run_that_only_reconcile_saw_spares_it_too(lab):
    lab.cluster.start(trashed(lab))
    assert [drift["kind"] for drift in lab.ok("admin", "reconcile").drift] == ["runs_in_trash"]
    assert lab.row("web1").delete_after is None


@pytest.mark.parametrize("now", [False, True])
def test_the_question_says_whether_it_is_for_good(lab, now):
    lab.create("alice", "web1")
    with pytest.raises(NeedsConfirmationError) as asked:
        lab.client("alice").run(order_of("delete", "web1", now=now), Consent())
    assert asked.value.question.deletes == now


def test_a_confirmed_move_to_the_trash_never_becomes_a_destroy(lab):
    lab.create("alice", "web1")
    with pytest.raises(NeedsConfirmationError) as asked:
        lab.client("alice").run(order_of("delete", "web1"), Consent())
    lab.set_site(trash=None)
    refused = lab.run("alice", "delete", "web1", confirmed=asked.value.question.plan)
    assert (code(refused), lab.guest("web1").status) == ("plan_changed", "running")


def test_the_gate_passes_it_all(lab):
    def send(line):
        with mock.patch.dict(os.environ, SSH_ORIGINAL_COMMAND=line, SSH_CONNECTION="127.0.0.1"):
            return lab.cli("gate", "alice", "--config", lab.config)

    vmid = lab.create("alice", "web1").vmid
    assert f"ssh HOST undelete {vmid}" in send("delete web1 --yes").stdout
    assert send("undelete web1 --name web2").status == 0
    assert send("delete web2 --yes").status == 0
    assert send("delete --state trashed --now --if-exists --yes").status == 0
    assert lab.guests() == {}


def test_real_playbooks_trash_undelete_and_destroy(lab):
    lab.create("alice", "web1")
    (lab.folder / "play.yml").write_text(
        """
        - hosts: localhost
          gather_facts: false
          tasks: [{tenure.pve.vm: {vms: [{name: web1}], state: absent}}]
        - {import_playbook: tenure.pve.undelete, vars: {vm_name: web1, tenure_new_name: web2}}
        - {import_playbook: tenure.pve.transfer, vars: {vm_name: web2, tenure_to: bob}}
        - {import_playbook: tenure.pve.delete, vars: {vm_name: web2, tenure_now: true}}
        """
    )
    result = lab.playbook("play.yml")
    assert result.status == 0, result.stdout + result.stderr
    assert (lab.row("web2").owner, lab.row("web2").state, lab.guests()) == ("bob", "deleted", {})
