"""`report --month`: what was allocated, replayed from the audit."""

import csv
import io
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests.faults.crashing import run_until
from tests.frozen import release
from tests.support.lab import BOTH_DATABASES

START = datetime(2091, 4, 1, tzinfo=UTC)
HOURS = ("core_hours", "memory_gib_hours", "disk_gib_hours")


@pytest.fixture
def at(lab):
    """Holds the clock at an hour of April 2091, so that no job takes any time."""

    def move(hour):
        lab.clock.now = lambda: START + timedelta(hours=hour)

    move(0)
    return move


def usage(lab, user="admin", month="2091-04"):
    report = lab.client(user).month_usage(month).as_json()
    rows = {row["name"]: row for row in report["usage"]} | {"total": report["total"]}
    return {
        name: tuple(row[key] for key in (*HOURS, "cost") if key in row)
        for name, row in rows.items()
    }


def vm(name, cores, gib, **fields):
    return {"name": name, "cores": cores, "memory": f"{gib}G", "disk": "10G", **fields}


@pytest.fixture
def april(lab, at):
    lab.set_site(
        prices={"core_hour": 0.01, "memory_gib_hour": 0.004, "disk_gib_month": 0.072}
        | {"currency": "EUR"}
    )
    at(-100)
    lab.ok("alice", "create", vm("a", 2, 4))
    at(100)
    lab.ok("alice", "configure", {"name": "a", "cores": 4, "memory": "8G", "disk": "20G"})
    at(200)
    lab.ok("carol", "create", vm("c", 1, 2, team="web"))
    at(300)
    lab.ok("alice", "transfer", "a", to="bob")
    at(350)
    lab.ok("bob", "delete", "a")
    at(800)
    lab.ok("carol", "delete", "c")
    return lab


@BOTH_DATABASES
def test_a_month_worked_out_on_paper(april, database):
    # April has 720 hours, so a GiB of disk costs 0.0001 an hour.
    # alice: 100 h of 2 cores, 4 GiB and 10 GiB, then 200 h of 4, 8 and 20. Cost: 10 + 8 + 0.5.
    # bob:   50 h of 4, 8 and 20. Cost: 2 + 1.6 + 0.1.
    # carol: 520 h of 1, 2 and 10, for her team. Cost: 5.2 + 4.16 + 0.52.
    assert usage(april) == {
        "alice": (1000, 2000, 5000, 18.5),
        "bob": (200, 400, 1000, 3.7),
        "carol": (520, 1040, 5200, 9.88),
        "web": (520, 1040, 5200, 9.88),
        "total": (1720, 3440, 11200, 32.08),
    }
    assert usage(april, month="2091-03")["alice"][:3] == (200, 400, 1000)
    assert usage(april, month="2091-05")["total"][:3] == (80, 160, 800)
    assert usage(april, "alice").keys() == {"alice", "web", "total"}
    assert usage(april, "bob") == dict.fromkeys(("bob", "total"), (200, 400, 1000, 3.7))


def test_each_form_has_the_figures(april):
    def printed(*flags):
        result = april.cli("report", "--month", "2091-04", *flags)
        assert result.status == 0, result.stderr
        return result.stdout

    assert "(all)  1720.00" in printed()
    assert '"cost": 32.08' in printed("--json")
    rows = list(csv.DictReader(io.StringIO(printed("--csv", "--only", "teams"))))
    assert [(r["name"], r["cost"], r["currency"]) for r in rows] == [("web", "9.88", "EUR")]
    page = printed("--html", "-")
    assert "<dd>32.08</dd>" in page
    assert 'title="2091-04-10: 5.0"' in page
    assert "Cores allocated, by day" in april.cli("report", "--html", "-").stdout


@pytest.mark.parametrize("month", ["2091-13", "April", "2091-4", "", "9999-12"])
def test_a_bad_month_is_refused(lab, month):
    assert lab.cli("report", "--month", month, "--json").json["error"]["code"] == "bad_value"


def test_the_trash_counts_its_disk_and_a_lost_vm_nothing(lab, at):
    lab.set_site(trash="30d")
    lab.ok("alice", "create", vm("a", 1, 1))
    lab.ok("bob", "create", vm("b", 1, 1))
    at(10)
    lab.ok("alice", "delete", "a")
    lab.cluster.delete(lab.row("b").vmid)
    lab.ok("admin", "reconcile")
    at(30)
    lab.ok("alice", "undelete", "a")
    lab.ok("alice", "configure", {"name": "a", "team": "web"})
    at(35)
    found = usage(lab)
    assert (found["alice"], found["web"], found["bob"]) == (
        (15, 15, 350),
        (5, 5, 50),
        (10, 10, 100),
    )


def test_only_what_came_of_a_killed_job_counts(lab, at):
    lab.ok("alice", "create", vm("a", 1, 1, power="stopped"))
    lab.ok("carol", "create", vm("c", 1, 1, power="stopped"))
    assert run_until(lab, "after POST clone", "bob", "create", vm("b", 8, 8))
    assert run_until(lab, "before PUT config", "alice", "configure", {"name": "a", "cores": 4})
    assert run_until(lab, "after PUT config", "carol", "configure", {"name": "c", "cores": 4})
    at(10)
    lab.lapse_claims()
    lab.run("admin", "reconcile")
    at(20)
    assert (lab.row("a").cores, lab.row("c").cores) == (1, 4)
    assert {name: row[0] for name, row in usage(lab).items()} == {
        "alice": 20,
        "carol": 10 + 40,
        "total": 70,
    }


def test_a_resize_that_fails_never_counts(lab, at):
    lab.ok("alice", "create", vm("a", 1, 1))
    lab.cluster.revoke("VM.Config.CPU")
    assert lab.run("alice", "configure", {"name": "a", "cores": 4}).error
    at(10)
    lab.ok("alice", "stop", "a")
    at(20)
    assert usage(lab)["alice"] == (20, 20, 200)


def test_a_month_of_the_first_release(lab):
    release.restore(lab)
    end = datetime(2024, 4, 1, tzinfo=UTC)

    def hours(since, until=end):
        return (until - datetime.fromisoformat(f"2024-03-04T{since}Z")) / timedelta(hours=1)

    found = usage(lab, month="2024-03")
    web1, ldap = hours("09:01:00"), hours("09:03:01")
    assert found["web"] == pytest.approx((web1, web1, 6 * web1), abs=0.005)
    assert found["alice"][0] == pytest.approx(web1 + 2 * ldap, abs=0.005)
    # `gone` was deleted after 61 s, and `vanished` was lost after 301 s.
    bobs = hours("09:05:02") + hours("09:06:02") + (61 + 301) / 3600
    assert found["bob"][0] == pytest.approx(bobs, abs=0.005)
    # `legacy` was adopted. Two creates and a resize of hers never finished.
    carols = hours("09:04:01") + 2 * hours("09:10:03") + hours("09:12:03")
    assert found["carol"][0] == pytest.approx(carols, abs=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_owners_hours_add_up_to_what_the_ledger_held_in_each_hour(lab, at, seed):
    rng, owners, expected = random.Random(seed), ("alice", "bob", "carol"), Counter()
    lab.set_site(trash="90d")
    hour = -50
    while hour < 720:
        at(hour)
        name, cores = rng.choice("abc"), rng.randint(1, 4)
        row = lab.row(name)
        if row is None or row.state == "deleted":
            lab.ok(rng.choice(owners), "create", vm(name, cores, cores, power="stopped"))
        elif row.state == "trashed":
            lab.ok("admin", "undelete", name)
        else:
            operation, fields, options = rng.choice(
                [
                    ("configure", {"cores": cores, "memory": f"{rng.randint(1, 8)}G"}, {}),
                    ("transfer", {}, {"to": rng.choice(owners)}),
                    ("delete", {}, {"now": rng.random() < 0.5}),
                ]
            )
            lab.ok("admin", operation, {"name": name} | fields, **options)
        later = hour + rng.randint(1, 90)
        hours = max(0, min(later, 720) - max(hour, 0))
        with lab.ledger.read() as db:
            for held in (*db.vms.all(), *db.vms.in_trash()):
                _, *amounts = held.resources.values()
                for key, amount, unit in zip(HOURS, amounts, (1, 1024, 1024), strict=True):
                    expected[held.owner, key] += amount / unit * hours
        hour = later
    at(hour)
    found = usage(lab)
    total = found.pop("total")
    assert total == tuple(sum(expected[owner, key] for owner in owners) for key in HOURS)
    for owner in owners:
        assert found.get(owner, (0, 0, 0)) == tuple(expected[owner, key] for key in HOURS)
