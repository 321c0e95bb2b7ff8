"""`audit verify`, `list`, `export` and `prune`."""

import csv
import hashlib
import io
import json
import shutil

import pytest

from tenure.launcher import artifacts
from tests.support.lab import BOTH_DATABASES


def verdict(lab, *options):
    result = lab.cli("audit", "verify", "--json", *options)
    assert result.status == (4 if result.json["damage"] else 0)
    return result.json


def tamper(lab, *statements):
    with lab.ledger.database.transaction() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def run_with_artifacts(lab, name):
    return lab.state_dir / "artifacts" / lab.cli("create", name, "--json").json["job"]


@BOTH_DATABASES
@pytest.mark.parametrize(
    ("statement", "seq"),
    [
        ("UPDATE audit SET body = replace(body, 'alice', 'bob') WHERE seq > 1", 2),
        ("UPDATE audit SET actor = 'bob' WHERE seq = 3", 3),
        ("DELETE FROM audit WHERE seq IN (2, 3)", 2),
        ("DELETE FROM audit WHERE seq = 4", 4),
        ("DELETE FROM head", 4),
    ],
)
def test_verify_names_the_first_damaged_row(lab, statement, seq):
    lab.create("alice", "web1")
    assert verdict(lab)["damage"] is None
    tamper(lab, statement)
    assert verdict(lab)["damage"]["seq"] == seq


@BOTH_DATABASES
def test_only_a_checkpoint_shows_a_chain_that_was_cut_and_regrown(lab):
    lab.create("alice", "web1")
    checkpoint = lab.cli("audit", "head").stdout.strip()
    tamper(
        lab,
        "DELETE FROM audit WHERE seq > 2",
        "UPDATE head SET seq = 2, hash = (SELECT hash FROM audit WHERE seq = 2)",
    )
    assert verdict(lab)["damage"] is None
    assert verdict(lab, "--head", checkpoint)["damage"]["seq"] == 3
    lab.create("bob", "web2")
    assert verdict(lab, "--head", checkpoint)["damage"]["seq"] == 4
    assert lab.cli("audit", "verify", "--head", "nonsense").status == 2


@pytest.mark.parametrize("body", ["{}", "[1]", "broken"])
def test_list_names_a_row_that_it_cannot_read(lab, body):
    lab.create("alice", "web1")
    tamper(lab, f"UPDATE audit SET body = '{body}' WHERE seq = 2")
    assert "Audit row 2 is damaged" in lab.cli("audit", "list").stderr


@pytest.mark.parametrize(
    "command", ["audit list --vm \udcff", "jobs \udcff", f"jobs --last {10**30}"]
)
def test_what_no_database_takes_is_bad_input(lab, command):
    assert lab.cli(*command.split()).status == 2


def test_nothing_is_done_on_a_chain_without_a_head(lab):
    lab.rows()
    tamper(lab, "DELETE FROM head")
    assert lab.cli("create", "web1", "--json").json["error"]["code"] == "audit_damaged"
    assert lab.cluster.writes == []


@BOTH_DATABASES
def test_verify_names_the_first_damaged_artifact(lab):
    first, second = (run_with_artifacts(lab, name) for name in ("web1", "web2"))
    assert (verdict(lab)["damage"], verdict(lab)["runs_checked"]) == (None, 2)
    saved = shutil.copytree(first, lab.folder / "saved")
    shutil.rmtree(second)
    for harm, words in (
        (lambda: (first / "progress.jsonl").write_text("x"), "progress.jsonl has been changed"),
        (lambda: (first / "progress.jsonl").unlink(), "progress.jsonl is missing"),
        (lambda: (first / "new").touch(), "new was added"),
        (lambda: (first / "MANIFEST").write_text(""), "MANIFEST has been changed"),
    ):
        harm()
        damage = verdict(lab)["damage"]
        assert (damage["job"], words in damage["message"]) == (first.name, True)
        shutil.rmtree(first)
        shutil.copytree(saved, first)
    assert verdict(lab)["damage"]["job"] == second.name


def test_artifacts_on_another_host_are_no_damage(lab, monkeypatch):
    shutil.rmtree(run_with_artifacts(lab, "web1"))
    monkeypatch.setattr("socket.gethostname", lambda: "another")
    assert (verdict(lab)["damage"], verdict(lab)["runs_unchecked"]) == (None, 1)


@BOTH_DATABASES
def test_prune_removes_old_artifacts_on_record(lab):
    old, new = (run_with_artifacts(lab, name) for name in ("web1", "web2"))
    tamper(lab, f"UPDATE jobs SET created = '2020-01-01T00:00:00Z' WHERE id = '{old.name}'")
    prune = "audit", "prune", "--older-than", "30d", "--json"
    assert lab.cli(*prune, user="alice").status == 3
    assert (lab.cli(*prune, "--dry-run").json["pruned"], old.exists()) == ([old.name], True)
    assert lab.cli(*prune).json["pruned"] == [old.name]
    assert (old.exists(), new.exists()) == (False, True)
    assert [entry["job"] for entry in lab.audit(action="prune", outcome="ok")] == [old.name]
    found = verdict(lab)
    assert (found["damage"], found["runs_checked"], found["runs_unchecked"]) == (None, 1, 1)


@BOTH_DATABASES
def test_list_filters_and_shows_users_only_their_own(lab):
    lab.clock.skipped = -10 * 86400
    vmid = lab.create("alice", "web1").vmid
    lab.clock.skipped = 0
    lab.create("bob", "web2")
    lab.run("bob", "delete", "web1")

    def listed(*options, user=None):
        entries = lab.cli("audit", "list", "--json", *options, user=user).json["entries"]
        return [(e["actor"], e["action"]) for e in entries if e["action"] in ("create", "delete")]

    hers, his, refused = ("alice", "create"), ("bob", "create"), ("bob", "delete")
    assert listed() == [hers, his, refused]
    assert listed("--vm", "WEB1") == listed("--vm", vmid) == [hers, refused]
    assert listed("--user", "bob") == listed("--since", "5d") == [his, refused]
    assert listed("--until", "5d") == listed(user="alice") == [hers]
    assert listed("--outcome", "refused") == listed("--last", 2) == [refused]
    assert listed("--user", "alice", user="bob") == []


@BOTH_DATABASES
def test_an_export_can_be_verified_without_tenure(lab):
    lab.create("alice", "web1")
    previous = "0" * 64
    for line in lab.cli("audit", "export").stdout.splitlines():
        entry = json.loads(line)
        stated, body = entry.pop("hash"), json.dumps(entry, separators=(",", ":"))
        previous = hashlib.sha256(f"{previous}\n{body}".encode()).hexdigest()
        assert previous == stated
    assert lab.cli("audit", "head").stdout.strip() == f"4:{previous}"
    rows = list(csv.DictReader(io.StringIO(lab.cli("audit", "export", "--csv").stdout)))
    assert [row["action"] for row in rows] == ["begin", "reserve", "create", "end"]
    assert json.loads(rows[2]["tasks"]) == [task.upid for task in lab.cluster.tasks()]


@BOTH_DATABASES
def test_a_prune_during_verify_is_no_damage(lab, monkeypatch):
    assert lab.cli("create", "web1").status == 0
    lab.clock.skip("1h")

    def check_seal(*arguments):
        artifacts.prune(lab.context("admin"), lab.clock.now(), dry_run=False)
        return artifacts.check_seal(*arguments)

    monkeypatch.setattr("tenure.launcher.verify.check_seal", check_seal)
    assert verdict(lab)["damage"] is None


@pytest.mark.parametrize("database", ["postgresql"])
def test_removed_artifacts_are_missed_however_the_site_file_was_named(lab):
    (lab.folder / "sub").mkdir()
    assert lab.cli("create", "web1", "--config", lab.folder / "sub/../tenure.yml").status == 0
    shutil.rmtree(lab.state_dir / "artifacts")
    assert "is missing" in verdict(lab)["damage"]["message"]
