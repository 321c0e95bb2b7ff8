"""Leases, quotas and the catalog, where they differ from one person to the next."""

from datetime import timedelta

import pytest

from tests.people.conftest import refusal

LEASES = {"default": "14d", "max": "90d", "warn": "3d", "grace": "7d"}
CI = {"default": "2h", "max": "1d", "grace": "10m", "warn": "5m", "notices": False}


@pytest.fixture
def lab(lab):
    lab.set_site(leases=LEASES | {"users": {"bob": CI}, "teams": {"web": {"max": "5d"}}})
    return lab


def hours_left(lab, name):
    return round((lab.row(name).expires - lab.clock.now()) / timedelta(hours=1))


def test_a_vm_gets_the_lease_of_its_owner_or_else_of_its_team(lab):
    lab.create("alice", "own")
    lab.create("alice", "shared", team="web")
    lab.create("admin", "job", owner="bob")
    assert [hours_left(lab, name) for name in ("own", "shared", "job")] == [14 * 24, 5 * 24, 2]
    assert refusal(lab.run("bob", "renew", {"name": "job", "lease": "2d"})) == "lease_too_long"
    assert refusal(lab.run("carol", "renew", {"name": "shared", "lease": "6d"})) == "lease_too_long"
    assert lab.client("bob").catalog().limits == {"lease": "2h, at most 1d"}
    assert lab.client("alice").catalog().limits["lease for team web"] == "5d, at most 5d"


def test_the_reaper_keeps_to_each_owners_warning_and_grace(lab):
    lab.set_site(notify={"default": "json://127.0.0.1:1/"})
    lab.create("bob", "job")
    seen = []
    for wait in ("1h", "57min", "4min", "9min", "2min"):
        lab.clock.skip(wait)
        seen.append([vm["action"] for vm in lab.ok("admin", "reap").vms])
    assert seen == [[], ["warn"], ["expire"], [], ["delete"]]
    assert lab.guests() == {}


def test_a_new_owner_or_team_cuts_the_lease_only_where_the_maximum_differs(lab):
    for name in ("a", "b", "c"):
        lab.create("admin", name, owner="alice", lease="never")
    lab.ok("alice", "transfer", "a", to="carol")
    moved = lab.ok("alice", "transfer", "b", to="bob")
    lab.ok("alice", "configure", {"name": "c", "team": "web"})
    assert (lab.row("a").expires, hours_left(lab, "b"), hours_left(lab, "c")) == (None, 24, 120)
    assert "expires" in moved.vms[0]["changes"]


def test_a_shorter_grace_of_the_new_owner_does_not_move_a_promised_date(lab):
    lab.create("alice", "web1", lease="1h")
    lab.clock.skip("2h")
    lab.ok("admin", "reap")
    lab.ok("alice", "transfer", "web1", to="bob")
    for wait, guests in (("1h", 1), ("6d", 1), ("1d", 0)):
        lab.clock.skip(wait)
        lab.ok("admin", "reap")
        assert len(lab.guests()) == guests


def test_renewals_stop_at_the_limit_on_a_whole_life_and_say_so(lab):
    lab.set_site(leases={"max_total": "20d"})
    vm = lab.create("alice", "web1")
    lab.clock.skip("10d")
    for changed in (True, False):
        renewed = lab.ok("alice", "renew", "web1")
        assert (renewed.changed, lab.row("web1").expires) == (changed, vm.created + timedelta(20))
        assert "max_total" in renewed.vms[0]["warnings"][0]
    lab.clock.skip("11d")
    assert refusal(lab.run("alice", "renew", "web1")) == "lease_too_long"
    lab.ok("admin", "renew", {"name": "web1", "lease": "5d"})
    lab.ok("alice", "renew", {"name": "web1", "lease": "9d"})
    assert hours_left(lab, "web1") == 5 * 24


def test_a_quota_ends_with_its_last_day(lab):
    day = f"{lab.clock.now() + timedelta(days=2):%Y-%m-%d}"
    lab.set_site(quotas={"default": {"vms": 1}, "users": {"alice": {"vms": 3, "until": day}}})
    lab.create("alice", "a")
    lab.clock.skip("47h")
    lab.create("alice", "b")
    assert f"until {day}" in lab.cli("quota", user="alice").stdout
    lab.clock.skip("26h")
    assert refusal(lab.run("alice", "create", "c")) == "over_quota"
    assert lab.client("alice").quotas()[0].allowed.vms == 1


def test_allow_holds_on_every_way_to_get_an_image_or_a_size(lab):
    lab.set_site(trash="1d", transfers="accept")
    lab.create("bob", "plain", size="small")
    for name in ("earlier", "kept"):
        lab.create("bob", name, image="debian-local")
    lab.ok("bob", "delete", "earlier")
    lab.set_site(
        images={"debian-local": {"template": 9001, "allow": ["@web"]}},
        sizes={"large": {"cores": 4, "allow": ["alice"]}},
    )
    lab.create("alice", "big", size="large")
    lab.ok("alice", "transfer", "big", to="bob")
    before = lab.rows()

    for what, operation, request, options in (
        ("image", "create", {"name": "x", "image": "debian-local"}, {}),
        ("image", "create", {"name": "x", "image": "9001"}, {}),
        ("size", "create", {"name": "x", "size": "large"}, {}),
        ("size", "configure", {"name": "plain", "size": "large"}, {}),
        ("image", "rebuild", {"name": "plain", "image": "debian-local"}, {}),
        ("image", "clone", "kept", {"new_name": "x"}),
        ("image", "undelete", "earlier", {}),
        ("size", "transfer", "big", {"accept": True}),
    ):
        assert refusal(lab.run("bob", operation, request, **options)) == f"{what}_not_allowed"
    assert lab.rows() == before
    for user, offered in (("alice", True), ("bob", False)):
        catalog = lab.client(user).catalog()
        names = {choice.name for choice in (*catalog.images, *catalog.sizes)}
        assert ("large" in names, "debian-local" in names) == (offered, offered)
