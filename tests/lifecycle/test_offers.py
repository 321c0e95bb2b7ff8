"""Transfers that the receiver must accept."""

import os
from unittest import mock

import pytest

from tenure.model.variables import read_job_request
from tenure.policy import offers
from tests.faults.invariants import check_history
from tests.support.lab import public_key


@pytest.fixture(autouse=True)
def with_consent(lab):
    lab.set_site(transfers="accept")


@pytest.fixture
def sent():
    """The URL and the title of each notice."""
    notices = []

    def send(url, title, _body):
        notices.append((url, title))
        return True

    with mock.patch("tenure.lifecycle.notices._send", send):
        yield notices


def offer(lab, name="web1", **fields):
    lab.create("alice", name, **fields)
    return lab.ok("alice", "transfer", name, to="bob")


def listed(lab, user, *filters):
    return lab.cli("list", "--json", *filters, user=user).json["vms"]


def code(report):
    return report.error and report.error["code"]


def test_a_vm_changes_hands_only_when_its_receiver_accepts(lab):
    lab.create("alice", "web1")
    lab.ok("alice", "transfer", "web1", to="bob", dry_run=True)
    assert listed(lab, "bob") == []
    lab.ok("alice", "transfer", "web1", to="bob")
    assert not lab.ok("alice", "transfer", "web1", to="bob").changed
    for user in ("alice", "bob"):
        assert [(vm["owner"], vm["offered_to"]) for vm in listed(lab, user)] == [("alice", "bob")]
    assert code(lab.run("carol", "transfer", "web1", accept=True)) == "no_such_vm"
    for user in ("alice", "admin"):
        assert code(lab.run(user, "transfer", "web1", accept=True)) == "not_offered"
    lab.ok("bob", "transfer", "web1", accept=True, dry_run=True)
    assert lab.row("web1").owner == "alice"

    (vm,) = lab.ok("bob", "transfer", "web1", accept=True).vms

    assert (lab.row("web1").owner, lab.row("web1").offered_to) == ("bob", None)
    assert f"{public_key('alice').split()[1][-8:]} of alice" in " ".join(vm["warnings"])
    assert not lab.ok("bob", "transfer", "web1", accept=True).changed
    check_history(lab)


def test_an_offer_gives_no_other_right_and_shows_little(lab):
    offer(lab, team="web")
    address = lab.row("web1").ip
    for operation in ("stop", "delete", "renew", "configure"):
        assert code(lab.run("bob", operation, "web1")) == "no_such_vm"
    assert code(lab.run("bob", "transfer", "web1", to="carol")) == "no_such_vm"
    assert lab.cli("show", "web1", user="bob").status == 3
    assert listed(lab, "bob", "--state", "active") == []
    assert "transfer web1 --accept" in lab.cli("list", user="bob").stdout

    seen = [*listed(lab, "bob"), *lab.ok("bob", "transfer", "web1", decline=True).vms]

    assert [(vm["ip"], vm["login"], vm["team"]) for vm in seen] == [(None, None, None)] * 2
    assert (lab.row("web1").ip, lab.row("web1").offered_to) == (address, None)


@pytest.mark.parametrize(
    ("keys", "refusal"),
    [
        ({"quotas": {"users": {"bob": {"cores": 1}}}}, "over_quota"),
        ({"limits": {"cores": "1-1"}}, "over_limit"),
        ({"services": {"shop": ["alice"]}}, "service_not_allowed"),
        (
            {"networks": {"infra": {"bridge": "vmbr0", "vlan": 30, "allow": ["alice"]}}},
            "network_not_allowed",
        ),
    ],
)
def test_accepting_passes_the_checks_of_a_create_as_they_then_stand(lab, keys, refusal):
    offer(lab, cores=2, network="infra", meta={"service": "shop"})
    lab.set_site(**keys)
    assert code(lab.run("bob", "transfer", "web1", accept=True)) == refusal
    assert (lab.row("web1").owner, lab.row("web1").offered_to) == ("alice", "bob")


@pytest.mark.parametrize("end", ["withdrawn", "trashed", "by an admin", "giver left the team"])
def test_an_offer_ends(lab, end):
    lab.set_site(trash="1d")
    lab.create("alice", "web1", team="web")
    lab.ok("carol", "transfer", "web1", to="bob")
    if end == "withdrawn":
        lab.ok("alice", "transfer", "web1", decline=True)
    elif end == "trashed":
        lab.ok("alice", "delete", "web1")
        lab.ok("alice", "undelete", "web1")
    elif end == "by an admin":
        lab.ok("admin", "transfer", "web1", to="carol")
    else:
        lab.set_site(teams={"web": ["alice"]})

    assert code(lab.run("bob", "transfer", "web1", accept=True)) == "no_such_vm"
    assert listed(lab, "bob") == []
    assert [vm["offered_to"] for vm in listed(lab, lab.row("web1").owner)] == [None]


def test_open_offers_are_bounded_for_each_giver_and_in_all(lab, monkeypatch):
    monkeypatch.setattr(offers, "MAX_OFFERS_OF_ONE_GIVER", 1)
    monkeypatch.setattr(offers, "MAX_OFFERS", 2)
    offer(lab)
    for user, outcome in (
        ("alice", "too_many_offers"),
        ("carol", None),
        ("dave", "too_many_offers"),
    ):
        lab.create(user, f"of-{user}")
        assert code(lab.run(user, "transfer", f"of-{user}", to="bob")) == outcome
    assert len(listed(lab, "bob")) == 2


@pytest.mark.parametrize(
    ("transfers", "title"), [("accept", "web1 is offered to you"), (None, "web1 is now yours")]
)
def test_the_receiver_is_told_once(lab, sent, transfers, title):
    lab.set_site(transfers=transfers, notify={"default": "json://127.0.0.1/{user}"})
    offer(lab)
    for _ in range(2):
        lab.ok("admin", "reap")
    assert sent == [("json://127.0.0.1/bob", title)]


def test_an_offer_does_not_hold_up_the_reaper(lab, sent):
    lab.set_site(leases={"default": "1d", "grace": "1d"}, notify={"default": "json://127.0.0.1"})
    lab.create("alice", "web1")
    lab.clock.skip("2d")
    lab.ok("admin", "reap")
    lab.ok("alice", "transfer", "web1", to="bob")
    lab.clock.skip("25h")
    lab.ok("admin", "reap")
    assert lab.guests() == {}
    assert not any("offered" in title for _, title in sent)


def test_the_gate_passes_offers_and_answers(lab):
    lab.create("alice", "web1")
    for user, words, status in (
        ("alice", "--to bob", 0),
        ("bob", "--decline", 0),
        ("bob", "--accept", 3),
        ("alice", "--to bob", 0),
        ("bob", "--accept --decline", 2),
        ("bob", "--accept", 0),
    ):
        line = f"transfer web1 {words}"
        with mock.patch.dict(os.environ, SSH_ORIGINAL_COMMAND=line, SSH_CONNECTION="127.0.0.1"):
            assert lab.cli("gate", user, "--config", lab.config).status == status, line
    assert lab.row("web1").owner == "bob"


def test_a_survey_may_leave_the_new_name_empty():
    answers = {"vm_name": "web1", "tenure_new_name": ""}
    assert read_job_request({"operation": "undelete"}, answers).new_name is None
