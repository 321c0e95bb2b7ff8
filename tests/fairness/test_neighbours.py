"""What one user could take from another, or spoil for them."""

import os
from unittest import mock

import pytest

from tenure.cli import main
from tenure.errors import InvalidError
from tenure.model.vm_filter import Filter
from tests.support.lab import BOTH_DATABASES


def move(lab, number):
    request = {"name": "web1", "ip": f"127.60.0.{number}"}
    return lab.run("alice", "configure", request, restart=False)


def held(lab):
    return sorted(int(address.split(".")[-1]) for address in lab.row("web1").addresses)


def test_a_vm_holds_the_address_in_force_and_the_one_that_waits(lab):
    lab.create("alice", "web1")
    for number in (60, 61, 62):
        assert move(lab, number).status == "ok"
    assert held(lab) == [50, 62]
    lab.ok("alice", "configure", {"name": "web1", "network": "infra"}, restart=False)
    assert lab.row("web1").other_ips == ("127.60.0.50",)


def test_an_address_that_a_restart_by_hand_put_in_force_is_kept(lab):
    lab.create("alice", "web1")
    for number in (60, 61, 62):
        assert move(lab, number).status == "ok"
        lab.cluster.stop(8000)
        lab.cluster.start(8000)
    assert held(lab) == [50, 60, 61, 62]
    assert move(lab, 63).error["code"] == move(lab, 50).error["code"] == "restart_first"


def test_the_trash_cannot_fill_a_network(lab):
    dev = lab.site["networks"]["dev"] | {"range": "127.60.0.50-127.60.0.53"}
    lab.set_site(trash="7d", networks={"dev": dev})
    for _ in range(2):
        lab.create("alice", "web1", power="stopped")
        lab.ok("alice", "delete", "web1")
    assert lab.run("alice", "create", "web1").error["code"] == "addresses_held"
    lab.create("bob", "web2", power="stopped")


def test_a_team_quota_needs_membership_and_doctor_sees_an_open_bound(lab):
    lab.set_site(quotas={"default": {"disk": "50G"}, "teams": {"web": {"vms": 30}}})
    lab.create("alice", "web1", team="web", power="stopped")
    lab.set_site(teams={"web": ["carol"]})
    grown = lab.run("alice", "configure", {"name": "web1", "disk": "60G"})
    assert grown.error["code"] == "not_in_team"
    lab.ok("alice", "configure", {"name": "web1", "notes": "no growth"})
    (check,) = [c for c in lab.cli("doctor", "--json").json["checks"] if c["check"] == "quotas"]
    assert (check["status"], "no limit on disk" in check["message"]) == ("warning", True)


def test_a_team_mates_vm_with_the_name_of_a_node_gets_no_host_block(lab):
    for name in ("pve1", "web1"):
        lab.create("carol", name, team="web", power="stopped")
    assert list(lab.client("alice").ssh_config().hosts) == ["web1"]
    assert list(lab.client("alice").ssh_config(["pve1"]).hosts) == ["pve1"]


@pytest.mark.parametrize("how", ["transfer", "grow", "take the name", "fill the quota"])
def test_one_spoiled_vm_of_a_batch_is_skipped(lab, how):
    def apply(cores):
        shared = {"disk": "20G", "power": "stopped", "cores": cores}
        vms = [{"name": f"lab-{user}", "owner": user} | shared for user in ("alice", "carol")]
        return lab.ok("admin", "apply", *vms, batch="class")

    apply(1)
    if how == "transfer":
        lab.ok("alice", "transfer", "lab-alice", to="bob")
    elif how == "grow":
        lab.ok("alice", "configure", {"name": "lab-alice", "disk": "30G"})
    else:
        lab.set_site(quotas={"default": {"vms": 1}})
        lab.ok("alice", "delete", "lab-alice")
        lab.create("alice", "lab-alice" if how == "take the name" else "own", power="stopped")
    before = lab.row("lab-alice")
    assert apply(3).warnings[0].startswith("lab-alice is skipped")
    assert (lab.row("lab-alice"), lab.row("lab-carol").cores) == (before, 3)


def test_an_admins_filter_that_matches_only_others_names_all(lab):
    lab.create("alice", "web1", tags=["lab"], power="stopped")
    assert "1 VM of other people. Add --all" in lab.cli("stop", "--tag", "lab").stderr
    assert "--all" not in lab.cli("stop", "--tag", "lab", user="bob").stderr
    assert lab.audit(outcome="refused") == []


def test_another_ledgers_guest_is_adopted_only_by_its_vmid(lab):
    for name in ("theirs", "ours"):
        lab.create("alice", name, power="stopped")
        lab.ok("admin", "release", name)
    lab.cluster.set_config(8000, description=f"<!-- tenure:{'ab' * 16}:8000 -->")
    drift = lab.ok("admin", "reconcile").drift
    assert ["another ledger" in found["message"] for found in drift] == [True, False]
    assert "another ledger" in lab.cli("adopt", "--pool", "tenure", "--owner", "bob").stderr
    assert list(lab.rows()) == ["ours"]
    report = lab.ok("admin", "adopt", {"vmid": 8000, "owner": "bob"})
    assert "another ledger" in report.vms[0]["warnings"][0]


@BOTH_DATABASES
def test_a_query_refuses_what_is_not_text(lab):
    client = lab.client("admin")
    for text in ("caf\udce9", "a\0b"):
        for field in ("batch", "owner", "team", "tag"):
            with pytest.raises(InvalidError, match="not UTF-8"):
                client.list_vms(Filter(**{field: text}))
        with pytest.raises(InvalidError, match="not UTF-8"):
            client.ssh_config([text])


def test_the_gate_does_not_wait_for_input_for_ever(lab, monkeypatch, capsys):
    monkeypatch.setattr("tenure.cli.session.GATE_INPUT_SECONDS", 0.05)
    monkeypatch.setenv("SSH_ORIGINAL_COMMAND", "apply - --yes")
    reader, writer = os.pipe()
    with os.fdopen(reader) as silent, os.fdopen(writer, "w"), mock.patch("sys.stdin", silent):
        assert main.run(["gate", "alice", "--config", str(lab.config)]) == 2
    assert "The input did not end" in capsys.readouterr().err


def test_ssh_names_the_privilege_that_the_guest_agent_needs(lab):
    lab.create("alice", "web1", network="dev", ip="dhcp", agent=True)
    lab.cluster.revoke("VM.GuestAgent.Audit")
    result = lab.cli("ssh", "web1")
    assert (result.status, "VM.GuestAgent.Audit" in result.stderr) == (2, True)
