"""dana manages net101, whose members are alice and erin. bob is in net102, which gus manages."""

from types import SimpleNamespace

import pytest

from tenure.api import AuditFilter, Filter
from tenure.inventory.ownership import Ownership
from tenure.model.caller import Caller
from tenure.model.operations import OPERATIONS
from tests.api.test_callers import ANSWER, HERS, METHODS, call, world  # noqa: F401
from tests.people.conftest import refusal, row, set_people

CLASS = 'name: lab\nvms: [{name: "lab-{user}", for_each: "@net101"}]'
ROWS = row("alice", "net101"), row("bob", "net102"), row("dana"), row("gus")


@pytest.fixture
def lab(lab):
    managers = {"net101": ["dana"], "net102": ["gus"]}
    set_people(lab, *ROWS, row("erin", "net101"), managers=managers, trash="1d")
    return lab


def names(vms):
    return {vm.name for vm in vms}


@pytest.mark.parametrize("source", ["shell", "gate", "awx", "portal"])
def test_a_manager_makes_vms_for_members_only_and_looks_after_them(lab, source):
    dana = Caller("dana", source)
    vm = lab.create(dana, "lab1", owner="erin")
    assert (vm.owner, vm.manager, vm.managed_team) == ("erin", "dana", "net101")
    assert refusal(lab.run(dana, "create", {"name": "x", "owner": "bob"})) == "not_in_team"
    assert refusal(lab.run("erin", "create", {"name": "x", "owner": "alice"})) == "not_admin"
    lab.ok(dana, "configure", {"name": "lab1", "cores": 2})
    lab.ok(dana, "transfer", "lab1", to="alice")
    lab.ok(dana, "delete", "lab1", now=True)
    assert lab.guests() == {}


def test_no_method_shows_a_manager_a_members_private_vm(lab, world):  # noqa: F811
    for method in METHODS:
        answer, as_bob = (call(lab.client(user), method, world) for user in ("dana", "carol"))
        if method in ANSWER:
            assert not any(hers in repr(answer) for hers in (HERS, world.job)), method
        else:
            assert (answer.refused, method) == (as_bob.refused, method)


def test_no_method_lets_a_manager_act_as_a_member(lab, world):  # noqa: F811
    for method in set(METHODS) - {"record_error"}:
        answer = call(lab.client(Caller("dana", acting_as="alice")), method, world)
        assert answer == SimpleNamespace(refused="not_admin"), method


@pytest.mark.parametrize(
    ("maker", "owner", "caller"),
    [
        ("alice", "alice", Caller("dana")),
        ("gus", "bob", Caller("dana")),
        ("dana", "alice", Caller("dana", acting_as="alice")),
    ],
    ids=["private", "another team's", "--as"],
)
def test_no_operation_reaches_beyond_the_managed_vms(lab, maker, owner, caller):
    vm = lab.create(maker, "web1", owner=owner)
    writes = len(lab.cluster.writes)
    values = {"snapshot": "first", "batch": "lab", "new_name": "web2", "disk": "scsi1"}
    for name, operation in OPERATIONS.items():
        options = {option: values.get(option, "dana") for option in operation.needs}
        options |= {"to": "dana"} if name == "transfer" else {}
        for request in ({"name": "web1"}, {"name": "web1", "owner": owner}):
            result = lab.run(caller, name, request | {"vmid": vm.vmid}, **options)
            assert result.status == "refused" or name == "destroy", (name, result.error)
            assert result.vms == [], name
    assert (lab.rows(), len(lab.cluster.writes)) == ({"web1": vm}, writes)


def test_every_listing_has_the_managed_vms_and_no_others(lab):
    lab.create("alice", "lab1")
    lab.ok("alice", "delete", "lab1", now=True)
    managed = lab.create("dana", "lab1", owner="alice")
    lab.ok("alice", "stop", "lab1")
    lab.create("alice", "private")
    lab.create("gus", "other", owner="bob")
    dana = lab.client("dana")

    for chosen in (Filter(), Filter(owner="alice"), Filter(team="net101")):
        assert names(dana.list_vms(chosen).vms) == {"lab1"}
    assert [vm["name"] for vm in lab.cli("report", "--json", user="dana").json["vms"]] == ["lab1"]
    rows, context = list(lab.rows().values()), lab.context("dana")
    seen = Ownership.of(context.site, rows, lab.clock.now(), context.permissions)
    assert names(seen.holdings.values()) == {"lab1"}
    entries = [entry for entry in dana.audit_entries(AuditFilter()) if entry["vm"]]
    assert {entry["vm_id"] for entry in entries} == {managed.id}
    assert ("alice", "stop") in {(entry["actor"], entry["action"]) for entry in entries}


def test_the_owner_cannot_take_it_from_the_managers(lab):
    lab.create("dana", "lab1", owner="erin")
    lab.ok("dana", "snapshot", "lab1", snapshot="baseline")
    for name in ("baseline", "mine"):
        lab.ok("erin", "snapshot", "lab1", snapshot=name)
    for operation, options in (
        ("transfer", {"to": "alice"}),
        ("delete", {"now": True}),
        ("rebuild", {"discard_snapshots": True}),
        ("snapshot_delete", {"snapshot": "baseline"}),
    ):
        assert refusal(lab.run("erin", operation, "lab1", **options)) == "not_manager"
    lab.ok("erin", "snapshot_delete", "lab1", snapshot="mine")
    lab.ok("erin", "rollback", "lab1", snapshot="baseline")
    lab.ok("erin", "delete", "lab1")
    lab.ok("dana", "undelete", "lab1")
    assert names(lab.client("erin").list_snapshots("lab1")) == {"baseline"}

    lab.ok("dana", "snapshot_delete", "lab1", snapshot="baseline")
    lab.ok("erin", "snapshot", "lab1", snapshot="baseline")
    lab.ok("erin", "snapshot_delete", "lab1", snapshot="baseline")


def test_the_vms_stay_with_the_team_as_people_come_and_go(lab):
    lab.create("dana", "lab1", owner="erin")
    set_people(lab, *ROWS, row("erin"), managers={"net101": ["carol"]})
    assert refusal(lab.run("dana", "stop", "lab1")) == "no_such_vm"
    lab.ok("carol", "stop", "lab1")
    assert refusal(lab.run("carol", "create", {"name": "x", "owner": "erin"})) == "not_in_team"

    lab.ok("carol", "transfer", "lab1", to="bob")
    assert refusal(lab.run("carol", "start", "lab1")) == "no_such_vm"
    lab.ok("bob", "delete", "lab1", now=True)


def test_a_class_through_the_gate(lab, send):
    assert send("dana", "apply - --yes", stdin=CLASS).status == 0
    assert send("dana", "create extra --owner erin").status == 0
    assert send("dana", "stop --owner erin --yes").status == 0
    assert send("erin", "list --owner alice").status == 3
    assert send("dana", "list --as erin").status == 3
    power = {name: lab.guest(name).status for name in lab.rows()}
    assert power == {"lab-alice": "running", "lab-erin": "stopped", "extra": "stopped"}
