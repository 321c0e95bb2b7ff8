"""A ledger belongs to one cluster, and is never begun again in silence."""

import shutil

import pytest
import sqlalchemy as sa

from tenure.ledger import key_values, tables
from tenure_demo.cluster import running_cluster
from tests.faults.crashing import run_until
from tests.support.lab import BOTH_DATABASES
from tests.support.postgres import PASSWORD


@pytest.fixture
def elsewhere(lab):
    """Points the site at another cluster, or back."""
    with running_cluster() as other:
        other.add_token(lab.cluster.token_id, lab.cluster.token_secret)
        other.follow_clock(lab.clock.now)
        yield lambda there=True: lab.set_site(
            proxmox={"url": (other if there else lab.cluster).url}
        )
        assert other.writes == []


def known_cluster(lab):
    with lab.ledger.read() as db:
        return db.key_values.get(key_values.CLUSTER)


def as_of_the_first_release(lab):
    with lab.ledger.write() as db:
        db.connection.execute(
            sa.delete(tables.facts).where(tables.facts.c.name == key_values.CLUSTER)
        )


@pytest.mark.parametrize("is_old", [False, True])
def test_against_another_cluster_every_command_on_a_vm_refuses(lab, elsewhere, is_old):
    lab.create("alice", "web1", lease="1h")
    if is_old:
        as_of_the_first_release(lab)
    rows = lab.rows()
    elsewhere()
    for line in (
        *("list --all", "show web1", "delete web1 --yes", "stop web1", "create web2", "reconcile"),
        *("reap", "snapshot list web1", "report", "adopt 9000 --owner bob", "ssh web1"),
    ):
        result = lab.cli(*line.split(), "--json")
        assert (result.status, result.json["error"]["code"]) == (2, "wrong_cluster"), line
    assert lab.rows() == rows
    assert known_cluster(lab) == (None if is_old else lab.cluster.identity())

    elsewhere(False)
    lab.ok("alice", "stop", "web1")
    assert known_cluster(lab) == lab.cluster.identity()


def test_a_killed_create_is_not_settled_against_another_cluster(lab, elsewhere):
    assert run_until(lab, "after POST clone", "alice", "create", "web1")
    lab.lapse_claims()
    lab.clock.skip("5m")
    elsewhere()
    assert lab.cli("create", "web1", user="alice").status == 2
    assert lab.row("web1").state == "creating"


def test_an_admin_accepts_a_new_identity_after_being_asked(lab):
    lab.create("alice", "web1")
    lab.cluster.set_identity()
    assert lab.cli("ledger", "rebind", "--yes", user="alice").status == 3
    assert lab.cli("ledger", "rebind").status == 2
    assert lab.cli("ledger", "rebind", "--dry-run").status == 0
    assert lab.cli("show", "web1").status == 2

    assert lab.cli("ledger", "rebind", "--yes", "--json").json["changed"]

    assert lab.cli("show", "web1").status == 0
    assert lab.audit(action="rebind")[-1]["cluster"] == lab.cluster.identity()
    assert not lab.cli("ledger", "rebind", "--json").json["changed"]


def test_a_cluster_whose_identity_cannot_be_read_is_not_refused(lab):
    lab.create("alice", "web1")
    lab.cluster.set_identity(readable=False)
    lab.ok("alice", "stop", "web1")
    assert lab.guest("web1").status == "stopped"


@pytest.mark.parametrize("how", ["removed", "emptied", "of the first release"])
def test_a_vanished_ledger_stops_every_command_until_an_admin_begins_again(lab, how):
    assert lab.cli("create", "web1").status == 0
    lab.close()
    shutil.rmtree(lab.file.ledger_file.parent)
    if how == "emptied":
        lab.file.ledger_file.parent.mkdir()
        lab.file.ledger_file.touch()
    elif how == "of the first release":
        (lab.state_dir / "ledger-head").unlink()

    for line in ("list", "create web2", "reap", "audit verify", "ledger upgrade", "quota"):
        result = lab.cli(*line.split(), "--json")
        assert (result.status, result.json["error"]["code"]) == (2, "ledger_missing"), line
        assert "tenure ledger init" in result.stderr
    assert lab.cli("ledger", "init", "--yes", user="alice").status == 3
    assert lab.cli("ledger", "init").status == 2
    assert lab.cli("list").status == 2

    assert lab.cli("ledger", "init", "--yes").status == 0

    assert [entry["action"] for entry in lab.audit()] == ["init"]
    assert lab.cli("create", "web2").status == lab.cli("audit", "verify").status == 0
    assert not lab.cli("ledger", "init", "--yes", "--json").json["changed"]
    assert list(lab.rows()) == ["web2"]


def test_a_site_that_is_pointed_at_an_empty_database_refuses(lab, postgres):
    lab.create("alice", "web1")
    (lab.folder / "password").write_text(PASSWORD)
    lab.set_site(ledger=postgres.new_database(), ledger_password_file="password")
    assert lab.cli("create", "web2", "--json").json["error"]["code"] == "ledger_missing"


@BOTH_DATABASES
def test_a_claim_that_was_renewed_in_the_future_lapses(lab):
    lab.create("alice", "web1")
    assert run_until(lab, "before POST shutdown", "alice", "stop", "web1")
    with lab.ledger.write() as db:
        db.connection.execute(sa.update(tables.jobs).values(renewed=tables.jobs.c.renewed + 86400))
    lab.ok("alice", "stop", "web1")
    assert lab.guest("web1").status == "stopped"
