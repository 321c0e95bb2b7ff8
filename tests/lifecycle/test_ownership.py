"""Whose VM it is, in the ledger and on the cluster."""

import pytest

from tenure.model.vm import State
from tests.support.lab import ME

ON_ONE_VM = [
    ["configure", "--cores", "2", "--yes"],
    ["start"],
    ["stop"],
    ["reboot"],
    ["delete", "--yes"],
    ["show"],
    ["renew"],
    ["release"],
    ["transfer", "--to", "bob"],
    ["snapshot create", "s1"],
    ["snapshot list"],
    ["snapshot rollback", "s1", "--yes"],
    ["snapshot delete", "s1"],
]


def writes(requests):
    return [request for request in requests if request.is_write]


@pytest.mark.parametrize("words", ON_ONE_VM, ids=lambda words: words[0])
def test_anothers_vm_is_refused_like_an_unknown_one_and_audited(lab, monkeypatch, words):
    before = lab.create("alice", "web1")
    monkeypatch.setenv("USER", "alice")
    monkeypatch.setenv("LOGNAME", "alice")
    messages = set()
    with lab.cluster.recording() as requests:
        for vm in ("web1", str(before.vmid), "nosuch"):
            result = lab.cli(*words[0].split(), vm, *words[1:], "--json", user="bob")
            assert (result.status, result.json["status"]) == (3, "refused")
            messages.add(result.json["error"]["message"].replace(vm, "VM"))
            entry = lab.audit()[-1]
            assert (entry["actor"], entry["as"], entry["vm"]) == (ME, "bob", vm)
            assert entry["outcome"] == "refused"
    assert len(messages) == 1
    assert requests == []
    assert lab.row("web1") == before


def test_a_team_shares_only_the_vms_given_to_it(lab):
    lab.create("alice", "shared", team="web")
    lab.create("alice", "private")
    lab.ok("carol", "stop", "shared")
    assert lab.run("carol", "stop", "private").status == "refused"
    assert [vm["name"] for vm in lab.cli("list", "--json", user="carol").json["vms"]] == ["shared"]
    assert (lab.guest("shared").status, lab.guest("private").status) == ("stopped", "running")


@pytest.mark.parametrize(
    "fields",
    [
        {"owner": "alice"},
        {"team": "web"},
        {"network": "dmz"},
        {"vmid": 500},
        {"ip": "127.60.0.7"},
        {"gateway": "127.60.0.2"},
        {"options": {"cpu": "host"}},
        {"notes": '```ansible\n{"service": "ldap"}\n```'},
        {"notes": "<!-- tenure:00:8000 -->"},
    ],
    ids=str,
)
def test_what_is_not_a_users_to_ask_is_refused(lab, fields):
    assert lab.run("bob", "create", {"name": "web1", **fields}).status == "refused"
    assert (lab.cluster.writes, lab.rows()) == ([], {})


def test_an_admin_creates_for_another_with_their_keys_and_quota(lab):
    lab.set_site(quotas={"users": {"bob": {"vms": 1}}})
    assert lab.create("admin", "one", owner="bob", vmid=500, ip="127.60.0.7").owner == "bob"
    assert (
        lab.site["users"]["bob"]["ssh_keys"][0].split()[1][:30]
        in lab.guest("one").config["sshkeys"]
    )
    assert lab.run("admin", "create", {"name": "two", "owner": "bob"}).error["code"] == "over_quota"


def test_only_an_admin_may_act_as_another(lab):
    lab.create("alice", "web1")
    lab.set_site(admins=["admin"])
    for words in (["delete", "web1", "--yes"], ["list"], ["audit", "list"]):
        assert lab.cli(*words, user="alice").status == 3
    assert lab.guest("web1").status == "running"


@pytest.mark.parametrize("operation", ["start", "stop", "reboot", "configure", "delete"])
@pytest.mark.parametrize("newcomer", ["vm", "container", "clone of ours"])
def test_a_newcomer_under_our_vmid_gets_no_write(lab, operation, newcomer):
    vmid = lab.create("alice", "web1").vmid
    lab.cluster.clone(vmid, 700)
    lab.cluster.delete(vmid)
    if newcomer == "vm":
        lab.cluster.add_vm(vmid, "web1", status="running", pool="tenure")
    elif newcomer == "container":
        lab.cluster.add_container(vmid, "web1", status="running", pool="tenure")
    else:
        lab.cluster.clone(700, vmid)
    with lab.cluster.recording() as requests:
        report = lab.run("admin", operation, {"name": "web1", "cores": 2})
    assert writes(requests) == []
    expected = ("ok", State.DELETED) if operation == "delete" else ("failed", State.LOST)
    assert (report.status, lab.row("web1").state) == expected


def test_a_lost_vm_keeps_its_name_and_address_and_frees_its_quota(lab):
    lab.set_site(quotas={"default": {"vms": 1}})
    lost = lab.create("alice", "web1")
    lab.cluster.delete(lost.vmid)
    assert lab.cli("list", "--json", user="alice").json["vms"][0]["state"] == "lost"
    for fields in ({"name": "web1"}, {"ip": lost.ip}, {"vmid": lost.vmid}):
        assert lab.run("bob", "create", {"name": "other", **fields}).status == "refused"
    lab.create("alice", "web2")


def test_a_vm_that_the_token_cannot_see_is_not_lost(lab):
    vmid = lab.create("alice", "web1").vmid
    lab.cluster.revoke("VM.Audit", "/vms")
    lab.cluster.set_pool(vmid, None)
    assert lab.run("alice", "delete", "web1").error["code"] == "unclear"
    assert lab.row("web1").state is State.ACTIVE


def test_a_vm_that_became_a_template_is_never_touched(lab):
    vmid = lab.create("alice", "web1", power="stopped").vmid
    lab.cluster.set_config(vmid, template=1)
    with lab.cluster.recording() as requests:
        assert lab.run("admin", "delete", "web1").error["code"] == "template"
    assert writes(requests) == []


def test_a_guest_that_tenure_never_made_is_skipped_and_out_of_reach(lab):
    lab.cluster.add_vm(8000, "theirs", pool="tenure", ipconfig0="ip=127.60.0.50/24")
    lab.cluster.add_container(300, "ct", net0="name=eth0,bridge=vmbr0,ip=127.60.0.51/24")
    vm = lab.create("alice", "web1")
    assert (vm.vmid, vm.ip) == (8001, "127.60.0.52")
    for fields in ({"name": "theirs"}, {"vmid": 8000}, {"ip": "127.60.0.50"}):
        assert lab.run("admin", "create", {"name": "other", **fields}).status == "refused"
    for label in ("theirs", 8000):
        assert lab.run("admin", "delete", label).status == "refused"
    assert not any(request.vmid == 8000 for request in lab.cluster.writes)


def test_a_newcomer_that_nobody_has_noticed_keeps_its_name_and_address(lab):
    lab.cluster.delete(lab.create("alice", "web1").vmid)
    lab.cluster.add_vm(8000, "theirs", ipconfig0="ip=127.60.0.51/24")
    assert lab.run("bob", "create", "theirs").error["code"] == "name_taken"
    assert lab.create("bob", "web2").ip == "127.60.0.52"


def test_an_outsiders_address_is_remembered_while_its_node_is_down(lab):
    lab.cluster.add_vm(300, "theirs", node="pve3", ipconfig0="ip=127.60.0.51/24")
    lab.create("alice", "web1")
    lab.cluster.set_online("pve3", False)
    assert lab.create("alice", "web2").ip == "127.60.0.52"


def test_a_vm_migrated_by_hand_is_found_and_left_there(lab):
    vmid = lab.create("alice", "web1", node="pve1").vmid
    lab.cluster.migrate(vmid, "pve3")
    lab.ok("alice", "stop", "web1")
    assert not lab.ok("alice", "create", {"name": "web1", "node": "pve1"}).changed
    assert (lab.guest("web1").node, lab.row("web1").node) == ("pve3", "pve3")


def test_transfer_checks_the_receivers_quota_and_network(lab):
    lab.set_site(quotas={"users": {"bob": {"cores": 2}}})
    lab.create("alice", "big", cores=4)
    lab.create("alice", "exposed", network="dmz")
    lab.create("alice", "small", team="web")
    assert lab.run("alice", "transfer", "big", to="bob").error["code"] == "over_quota"
    assert lab.run("alice", "transfer", "exposed", to="bob").error["code"] == "network_not_allowed"
    lab.ok("alice", "transfer", "small", to="bob")
    assert (lab.row("small").owner, lab.row("small").team) == ("bob", None)
    assert lab.run("alice", "stop", "small").status == "refused"


def test_a_transfer_to_a_name_that_nobody_knows_is_made_with_a_warning(lab):
    for name in ("web1", "web2", "web3"):
        lab.create("alice", name)
    assert lab.ok("alice", "transfer", "web1", to="bob").warnings == []
    assert (
        "bbo is not in the site file" in lab.ok("alice", "transfer", "web2", to="bbo").warnings[0]
    )
    assert lab.ok("alice", "transfer", "web3", to="bbo").warnings == []
    assert [vm.owner for vm in lab.rows().values()] == ["bob", "bbo", "bbo"]


def test_adopting_records_a_guest_over_quota_and_changes_nothing_in_it(lab):
    lab.set_site(quotas={"default": {"cores": 1}}, leases={"default": "7d"})
    config = {"cores": 4, "memory": 4096, "ipconfig0": "ip=127.60.0.60/24"}
    lab.cluster.add_vm(104, "Legacy", status="running", pool="tenure", **config)
    assert lab.run("bob", "adopt", {"vmid": 104, "owner": "bob"}).status == "refused"
    report = lab.ok("admin", "adopt", {"vmid": 104, "owner": "bob"})
    vm = lab.row("legacy")
    assert (vm.owner, vm.cores, vm.memory_mib, vm.ip) == ("bob", 4, 4096, "127.60.0.60")
    assert (vm.expires, report.vms[0]["warnings"], lab.cluster.writes) == (None, [], [])
    assert not lab.ok("admin", "adopt", {"vmid": 104, "owner": "bob"}).changed
    assert lab.run("admin", "adopt", {"vmid": 104, "owner": "alice"}).status == "refused"
    assert lab.run("bob", "create", "more").error["code"] == "over_quota"
    lab.ok("bob", "configure", {"name": "legacy", "cores": 2})
    lab.ok("bob", "delete", "legacy")
    assert lab.guests() == {}


def test_adopting_outside_the_pool_names_the_missing_line(lab):
    lab.cluster.add_vm(104, "legacy")
    report = lab.ok("admin", "adopt", {"vmid": 104, "owner": "bob"})
    assert "\n  pveum pool modify tenure --vms 104" in report.vms[0]["warnings"][0]


def test_adopting_refuses_a_name_that_the_ledger_holds(lab):
    lab.create("alice", "web1")
    lab.cluster.add_vm(104, "web1", pool="tenure")
    assert lab.run("admin", "adopt", {"vmid": 104, "owner": "bob"}).error["code"] == "name_taken"
    lab.ok("admin", "adopt", {"vmid": 104, "owner": "bob", "name": "old-web1"})
    lab.ok("alice", "delete", "web1")
    assert list(lab.guests()) == [104]


@pytest.mark.parametrize("new_vmid", [8000, 600])
def test_adopting_rebinds_a_lost_row(lab, new_vmid):
    lost = lab.create("alice", "web1")
    lab.cluster.delete(lost.vmid)
    lab.cluster.add_vm(new_vmid, "web1", status="running", pool="tenure")
    lab.ok("admin", "adopt", {"vmid": new_vmid, "owner": "alice"})
    assert (lab.row("web1").id, lab.row("web1").vmid) == (lost.id, new_vmid)
    lab.ok("alice", "stop", "web1")
    assert lab.cluster.guest(new_vmid).status == "stopped"


def test_adopting_by_pool_tag_and_table(lab):
    lab.cluster.add_pool("old")
    lab.cluster.grant("/pool/old", "Pool.Audit")
    lab.cluster.add_vm(101, "pooled", pool="old")
    lab.cluster.add_vm(102, "tagged", tags="Lab;x")
    lab.cluster.add_vm(103, "listed")
    lab.cluster.add_vm(104, "left")
    table = "\ufeffGuests\r\n\r\nVM ID;Owner;Team;Lease\r\n103;alice;web;30d\r\n;;;\r\n"
    assert lab.cli("adopt", "--pool", "old", "--owner", "bob").status == 0
    assert lab.cli("adopt", "--tag", "lab", "--owner", "carol").status == 0
    assert lab.cli("adopt", "--csv", "-", stdin=table).status == 0
    owners = {name: (vm.owner, vm.team, bool(vm.expires)) for name, vm in lab.rows().items()}
    assert owners == {
        "pooled": ("bob", None, False),
        "tagged": ("carol", None, False),
        "listed": ("alice", "web", True),
    }


def test_a_released_guest_stays_and_keeps_its_address_even_unseen(lab):
    vm = lab.create("alice", "web1")
    assert lab.run("alice", "release", "web1").status == "refused"
    lab.ok("admin", "release", "web1")
    assert lab.run("admin", "delete", "web1").status == "refused"
    lab.cluster.revoke("VM.Audit", "/vms")
    lab.cluster.set_pool(vm.vmid, None)
    assert lab.run("bob", "create", {"name": "web2", "ip": vm.ip}).error["code"] == "address_taken"
    assert lab.cluster.guest(vm.vmid).status == "running"


def test_every_address_of_an_adopted_guest_is_held(lab):
    lab.cluster.add_vm(104, "legacy", ipconfig0="ip=127.9.0.2/24", ipconfig1="ip=127.60.0.50/24")
    lab.ok("admin", "adopt", {"vmid": 104, "owner": "bob"})
    assert lab.create("alice", "web1").ip == "127.60.0.51"


def test_two_guests_cannot_both_take_over_one_lost_row(lab):
    lab.cluster.delete(lab.create("alice", "web1").vmid)
    lab.cluster.add_vm(8000, "newcomer")
    lab.cluster.add_vm(200, "web1")
    both = [{"vmid": vmid, "owner": "alice"} for vmid in (8000, 200)]
    assert lab.run("admin", "adopt", *both).status == "refused"
    for request in reversed(both):
        lab.ok("admin", "adopt", request)
    assert {name: vm.vmid for name, vm in lab.rows().items()} == {"newcomer": 8000, "web1": 200}


def test_a_reserved_service_cannot_be_reached_through_a_transfer(lab):
    lab.set_site(services={"ldap": ["@web"]})
    lab.create("alice", "web1", meta={"service": "ldap"})
    assert lab.run("alice", "transfer", "web1", to="bob").error["code"] == "service_not_allowed"
    lab.ok("admin", "transfer", "web1", to="bob")
    promoted = lab.run("bob", "configure", {"name": "web1", "meta": {"instance": "prod"}})
    assert promoted.error["code"] == "service_not_allowed"


@pytest.mark.parametrize("is_the_same", [True, False])
def test_only_a_lost_vms_own_guest_inherits_its_batch_and_team(lab, is_the_same):
    lab.ok("alice", "apply", {"name": "lab-1", "team": "web"}, batch="lab")
    backup = lab.guest("lab-1")
    lab.cluster.delete(backup.vmid)
    if is_the_same:
        lab.cluster.restore(backup, vmid=600, pool="tenure")
    else:
        lab.cluster.add_vm(backup.vmid, "payroll", pool="tenure")
    (vmid,) = lab.guests()

    adopted = lab.ok("admin", "adopt", {"vmid": vmid, "owner": "alice"}).vms[0]
    lab.ok("alice", "destroy", batch="lab")

    expected = ("web", 0, []) if is_the_same else (None, 1, [vmid])
    assert (adopted["team"], len(adopted["warnings"]), list(lab.guests())) == expected


def test_a_guest_released_in_mid_change_keeps_both_its_addresses(lab):
    old = lab.create("alice", "web1", node="pve2")
    lab.cluster.after("PUT", "*/config", lambda _: lab.cluster.set_online("pve2", online=False))
    assert lab.run("alice", "configure", {"name": "web1", "ip": "127.60.0.51"}).status == "failed"
    lab.ok("admin", "release", "web1")
    for address in (old.ip, "127.60.0.51"):
        assert lab.run("bob", "create", {"name": "web2", "ip": address}).status == "refused"


def test_a_vm_can_be_kept_from_a_team_and_taken_out_of_one(lab):
    lab.set_site(defaults={"team": "web"}, quotas={"default": {"vms": 2}, "teams": {"web": {}}})
    assert lab.create("alice", "own", team="none").team is None
    assert [lab.create("alice", name).team for name in ("web1", "web2")] == ["web", "web"]
    lab.ok("alice", "configure", {"name": "web1", "team": "none"})
    assert lab.run("carol", "stop", "web1").status == "refused"
    beyond = lab.run("alice", "configure", {"name": "web2", "team": "none"})
    assert (beyond.error["code"], lab.row("web2").team) == ("over_quota", "web")


def test_a_released_guest_holds_its_old_address_until_it_has_stopped(lab):
    old = lab.create("alice", "web1")
    lab.ok("alice", "configure", {"name": "web1", "ip": "127.60.0.99"}, restart=False)
    lab.ok("admin", "release", "web1")
    lab.create("bob", "other")
    assert lab.run("bob", "create", {"name": "web2", "ip": old.ip}).status == "refused"
    lab.cluster.stop(old.vmid)
    assert lab.create("bob", "web2", ip=old.ip).ip == old.ip


def test_a_failed_change_never_takes_a_vm_back_to_a_quota_that_has_filled(lab):
    lab.set_site(quotas={"default": {"vms": 1}, "teams": {"web": {"vms": 5}}})
    lab.cluster.lock(lab.create("alice", "web1").vmid)
    lab.run("alice", "configure", {"name": "web1", "team": "web", "cores": 2})
    assert lab.row("web1").team == "web"
