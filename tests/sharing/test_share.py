"""`share` and `unshare`, and how little a share allows."""

import pytest

from tenure.api import Filter
from tenure.errors import RefusedError
from tenure.lifecycle.operations.share import MAX_SHARES
from tenure.model.caller import Caller
from tenure.model.operations import OPERATIONS
from tests.api.test_callers import ANSWER, HERS, METHODS, call, world  # noqa: F401
from tests.faults.crashing import run_until
from tests.faults.invariants import check_history
from tests.sharing.conftest import ALICE, BOB, cloud_init_keys


@pytest.fixture
def shared(lab):
    lab.create("alice", HERS, tags="lab")
    lab.ok("alice", "share", HERS, with_user="bob")


@pytest.mark.parametrize(("operation", "after"), [("share", ("bob", "dan")), ("unshare", ())])
def test_it_changes_the_ledger_alone_and_once(lab, shared, operation, after):
    user, writes = "dan" if after else "bob", len(lab.cluster.writes)
    assert lab.run("mallory", operation, HERS, with_user=user).error["code"] == "no_such_vm"
    assert lab.ok("alice", operation, HERS, with_user=user, dry_run=True).changed
    assert lab.row(HERS).shared_with == ("bob",)

    (vm,) = lab.ok("alice", operation, HERS, with_user=user).vms

    assert (lab.row(HERS).shared_with, vm["shared_with"]) == (after, list(after))
    assert not lab.ok("alice", operation, HERS, with_user=user).changed
    assert len(lab.cluster.writes) == writes
    check_history(lab)


def test_a_killed_share_is_whole_or_absent(lab):
    lab.create("alice", "web1")
    moment = 0
    while run_until(lab, moment, "alice", "share", "web1", with_user="bob"):
        assert len(lab.row("web1").shared_with) == len(lab.audit(action="share"))
        assert lab.row("web1").pending is None
        moment += 1
    assert (moment > 2, lab.row("web1").shared_with) == (True, ("bob",))


def test_a_sharer_may_run_only_the_power_operations(lab, shared):
    options = {"snapshot": "first", "to": "bob", "batch": "lab", "with_user": "carol"}
    options["new_name"] = "other"
    allowed = set()
    for name, operation in OPERATIONS.items():
        needed = {option: options[option] for option in operation.needs}
        needed |= {"to": "bob"} if name == "transfer" else {}
        before = lab.rows(), len(lab.cluster.writes)
        result = lab.run("bob", name, {"name": HERS, "vmid": 8000}, **needed)
        if result.vms:
            assert result.status == "ok", name
            allowed.add(name)
        else:
            assert result.status == ("ok" if name == "destroy" else "refused"), name
            assert (lab.rows(), len(lab.cluster.writes)) == before, name
    assert allowed == {"start", "stop", "reboot"}


def test_a_sharer_gets_no_more_from_the_client_than_a_share_gives(lab, request):
    lab.ok("alice", "create", {"name": HERS, "lease": "1h"})
    lab.ok("alice", "share", HERS, with_user="bob")
    made = request.getfixturevalue("world")
    # Those that a share opens are tested below, and in the console's tests.
    opened = ("start", "show_vm", "glance", "overview")
    for method in (m for m in METHODS if m not in opened and "console" not in m):
        answer = call(lab.client("bob"), method, made)
        if method in ANSWER:
            assert HERS not in repr(answer), method
        else:
            assert hasattr(answer, "refused"), method


def test_it_is_listed_and_shown_but_in_no_filter_or_ssh_config(lab, shared):
    bob = lab.client("bob")
    assert [vm.name for vm in bob.list_vms(Filter()).vms] == [HERS]
    assert bob.show_vm(HERS).vms[0].shared_with == ["bob"]
    assert not bob.glance(HERS).may_change
    lab.ok("bob", "stop", HERS)
    for chosen in (Filter(), Filter(tag="lab"), Filter(state="stopped"), Filter(owner="alice")):
        assert bob.choose_vms(chosen) == []
    assert not lab.ok("bob", "start", HERS, filter={"tag": "lab"}).changed
    assert bob.ssh_config().hosts == {}
    assert list(bob.ssh_config([HERS]).hosts) == [HERS]
    with pytest.raises(RefusedError, match="only shared"):
        bob.ssh_config([HERS], forget_host_key=True)


def test_a_name_that_is_part_of_a_sharers_name_gets_nothing(lab, shared):
    assert [lab.client(user).list_vms(Filter()).vms for user in ("bo", "b_b", "Bob")] == [[]] * 3


@pytest.mark.parametrize("ending", ["unshare", "transfer", "offer", "trash"])
def test_what_ends_a_share(lab, shared, ending):
    if ending == "unshare":
        lab.ok("alice", "unshare", HERS, with_user="bob")
    elif ending == "trash":
        lab.set_site(trash="1d")
        lab.ok("alice", "delete", HERS)
    else:
        lab.set_site(transfers="accept" if ending == "offer" else None)
        lab.ok("alice", "transfer", HERS, to="carol")
        lab.ok("carol", "transfer", HERS, accept=True)
    assert lab.client("bob").list_vms(Filter()).vms == []
    assert "alice" not in str(lab.run("bob", "start", HERS).error)
    assert lab.run("bob", "start", HERS).status == "refused"


def test_shares_are_bounded(lab, shared):
    for number in range(MAX_SHARES - 1):
        lab.ok("alice", "share", HERS, with_user=f"user{number}")
    assert lab.run("alice", "share", HERS, with_user="carol").error["code"] == "too_many_shares"
    assert not lab.ok("alice", "share", HERS, with_user="bob").changed


def test_an_unknown_name_is_treated_as_by_transfer(lab, shared):
    gate = Caller("alice", source="gate")
    assert lab.run(gate, "share", HERS, with_user="bbo").error["code"] == "unknown_user"
    assert lab.run("alice", "share", HERS, with_user="Bob").status == "invalid"
    assert "typing mistake" in lab.ok("alice", "share", HERS, with_user="bbo").warnings[0]
    assert lab.ok(gate, "unshare", HERS, with_user="bbo").changed


def test_sync_keys_is_named_only_while_the_keys_are_out_of_date(lab):
    lab.create("alice", "web1")
    told = [
        "tenure sync-keys web1" in lab.cli(*words, user="alice").stderr
        for words in (
            ("share", "web1", "--with", "bob"),
            ("unshare", "web1", "--with", "bob"),
            ("transfer", "web1", "--to", "bob"),
        )
    ]
    assert told == [True, False, True]


def test_the_playbooks_share_sync_and_unshare(lab):
    lab.create("alice", "web1")
    for name, shared_with in (("share", ("bob",)), ("sync_keys", ("bob",)), ("unshare", ())):
        done = lab.playbook(f"tenure.pve.{name}", "-e", "vm_name=web1 tenure_with_user=bob")
        assert (done.status, lab.row("web1").shared_with) == (0, shared_with), done.stdout
    assert cloud_init_keys(lab) == {ALICE, BOB}
