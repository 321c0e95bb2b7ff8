"""Migrations, backups, and the move to PostgreSQL."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from tenure.ledger import backup as backups
from tenure.ledger import migrations, tables
from tenure.ledger.connect import stored_revision
from tenure.ledger.database import Database
from tenure.ledger.jobs import FencedError
from tests.faults.crashing import run_until
from tests.faults.invariants import check_history, reconcile_and_check
from tests.support.lab import BOTH_DATABASES
from tests.support.postgres import PASSWORD

NEXT = f"{int(tables.REVISION) + 1:04}"
CURRENT = tables.REVISION
MIGRATION = f"""
import sqlalchemy as sa
from alembic import op

revision, down_revision = "{NEXT}", "{CURRENT}"

def upgrade():
    op.add_column("vms", sa.Column("colour", sa.Text))
"""


def contents(database):
    with database.connect() as connection:
        return {
            table.name: connection.execute(sa.select(table).order_by(*table.primary_key)).all()
            for table in tables.metadata.sorted_tables
        }


def format_of(lab):
    with lab.ledger.read() as db:
        columns = {column["name"] for column in sa.inspect(db.connection).get_columns("vms")}
        return stored_revision(db.connection), "colour" in columns


@pytest.fixture
def next_release(lab, monkeypatch):
    """Call it to become a tenure that has one migration more."""

    def install(migration=MIGRATION):
        folder = shutil.copytree(Path(migrations.__file__).parent, lab.folder / "migrations")
        (folder / "versions" / f"{NEXT}_colour.py").write_text(migration)
        monkeypatch.setattr(migrations, "__file__", str(folder / "__init__.py"))
        monkeypatch.setattr(tables, "REVISION", NEXT)

    return install


@pytest.fixture
def target(lab, postgres):
    (lab.folder / "ledger-password").touch(mode=0o600)
    (lab.folder / "ledger-password").write_text(PASSWORD)
    lab.set_site(ledger_password_file="ledger-password")
    return postgres.new_database()


@BOTH_DATABASES
def test_the_migrations_make_the_tables_that_the_code_expects(lab):
    assert ScriptDirectory(Path(migrations.__file__).parent).get_heads() == [tables.REVISION]
    with lab.ledger.read() as db:
        differences = compare_metadata(MigrationContext.configure(db.connection), tables.metadata)
    extra = {(kind, index.name, index.unique) for kind, index in differences}
    assert extra == {
        ("remove_index", "live_name", True),
        ("remove_index", "live_vmid", True),
        ("remove_index", "shared_vms", False),
    }


@BOTH_DATABASES
def test_a_ledger_from_a_newer_release_is_refused_untouched(lab):
    lab.create("alice", "web1")
    with lab.ledger.write() as db:
        db.connection.exec_driver_sql(f"UPDATE alembic_version SET version_num = '{NEXT}'")
    before = contents(lab.ledger.database), len(lab.cluster.requests)
    for command in ("list", "delete web1 --yes", "ledger upgrade", "reconcile"):
        result = lab.cli(*command.split(), "--json")
        assert (result.status, result.json["error"]["code"]) == (2, "ledger_too_new")
    assert (contents(lab.ledger.database), len(lab.cluster.requests)) == before
    assert format_of(lab) == (NEXT, False)


def test_sqlite_migrates_itself_after_a_backup_once_no_job_is_live(lab, next_release):
    assert run_until(lab, "after POST clone", "alice", "create", "web1")
    next_release()
    assert lab.cli("list", "--json").json["error"]["code"] == "ledger_busy"
    lab.lapse_claims()
    before = contents(lab.ledger.database)
    assert lab.cli("list").status == 0
    assert (format_of(lab), contents(lab.ledger.database)) == ((NEXT, True), before)
    backup = lab.ledger.file.with_name(f"ledger-{CURRENT}.backup.db")
    with closing(Database.single_file(backup)) as copy, copy.connect() as connection:
        assert stored_revision(connection) == CURRENT
    with closing(Database.single_file(backup)) as copy:
        assert contents(copy) == before
    reconcile_and_check(lab)


@pytest.mark.parametrize("database", ["postgresql"])
def test_a_shared_ledger_migrates_only_when_an_admin_asks(lab, next_release):
    lab.create("alice", "web1")
    next_release()
    assert lab.cli("list", "--json").json["error"]["code"] == "ledger_too_old"
    assert lab.cli("ledger", "upgrade", user="alice").status == 3
    assert lab.cli("ledger", "upgrade", "--dry-run").status == 0
    assert format_of(lab) == (CURRENT, False)
    assert lab.cli("ledger", "upgrade").status == 0
    assert format_of(lab) == (NEXT, True)
    check_history(lab)


@BOTH_DATABASES
def test_a_migration_that_fails_halfway_changes_nothing(lab, next_release):
    lab.create("alice", "web1")
    next_release(MIGRATION + "    op.execute('SELECT * FROM nowhere')\n")
    assert lab.cli("ledger", "upgrade").status == 1
    assert format_of(lab) == (CURRENT, False)


def restore(lab, backup):
    lab.close()
    lab.set_site(ledger=None, ledger_password_file=None)
    shutil.rmtree(lab.state_dir / "ledger", ignore_errors=True)
    (lab.state_dir / "ledger").mkdir(parents=True)
    backup.replace(lab.state_dir / "ledger" / "ledger.db")


@BOTH_DATABASES
def test_a_backup_taken_in_mid_job_is_whole_and_can_be_restored(lab):
    web1 = lab.create("alice", "web1")
    assert run_until(lab, "after POST start", "alice", "create", "web2")
    web2 = lab.row("web2")
    backup = lab.folder / "backup.db"
    assert lab.cli("ledger", "backup", backup, user="alice").status == 3
    assert lab.cli("ledger", "backup", backup).status == 0
    assert lab.cli("ledger", "backup", backup, "--json").json["error"]["code"] == "file_exists"
    assert backup.stat().st_mode & 0o077 == 0
    with closing(Database.single_file(backup)) as copy:
        copied = contents(copy)
    copied["facts"].remove(("from-backup", True))
    assert copied | {"vms": None} == contents(lab.ledger.database) | {"vms": None}
    restore(lab, backup)
    marked = web2.replace(
        pending=replace(web2.pending, from_backup=True), revision=web2.revision + 1
    )
    assert lab.rows() == {"web1": web1, "web2": marked}
    reconcile_and_check(lab)
    assert (sorted(lab.rows()), lab.row("web1")) == (["web1", "web2"], web1)


@pytest.mark.parametrize("moment", ["*/clone", "*/status/stop"])
def test_a_restored_ledger_removes_no_vm_whose_change_has_since_ended(lab, moment):
    backup = lab.folder / "backup.db"
    lab.cluster.after("POST", moment, lambda _: backups.back_up(lab.ledger, backup))
    lab.create("alice", "web1")
    lab.cluster.fail("DELETE", "*", 500, "no")
    assert lab.run("alice", "delete", "web1").status == "failed"
    lab.ok("alice", "stop", "web1")
    restore(lab, backup)

    report = reconcile_and_check(lab)

    assert (lab.guest("web1").status, lab.row("web1").state) == ("stopped", "active")
    assert "check this VM" in report.vms[0]["warnings"][0]


def test_a_backup_overwrites_no_file_that_appears_meanwhile(lab, monkeypatch):
    lab.create("alice", "web1")
    backup = lab.folder / "backup.db"
    monkeypatch.setattr(backups, "_copy", lambda *_: backup.write_text("another's"))
    assert lab.cli("ledger", "backup", backup, "--json").json["error"]["code"] == "file_exists"
    assert backup.read_text() == "another's"


def test_a_backup_has_no_name_until_it_is_whole(lab, monkeypatch):
    lab.create("alice", "web1")
    backup, copy, there_meanwhile = lab.folder / "backup.db", backups._copy, []
    monkeypatch.setattr(
        backups, "_copy", lambda *db: (copy(*db), there_meanwhile.append(backup.exists()))
    )
    assert lab.cli("ledger", "backup", backup).status == 0
    assert (there_meanwhile, list(lab.folder.glob("*backup*"))) == ([False], [backup])


def test_copy_moves_everything_with_its_chain_and_retires_the_file(lab, target, monkeypatch):
    monkeypatch.setattr("tenure.ledger.backup._PAGE_ROWS", 2)
    assert lab.cli("create", "web1").status == 0
    assert run_until(lab, "after PUT config", "alice", "create", "web2")
    assert lab.cli("ledger", "copy", target, "--json").json["error"]["code"] == "ledger_busy"
    lab.lapse_claims()
    checkpoint, rows = lab.cli("audit", "head").stdout.strip(), lab.rows()
    assert lab.cli("ledger", "copy", target).status == 0
    for command in ("list", "create web3"):
        assert lab.cli(*command.split(), "--json").json["error"]["code"] == "ledger_retired"
    with lab.ledger.write() as db, pytest.raises(FencedError):
        db.jobs.require_claim(db.intents.of(rows["web2"].id)[0].job, rows["web2"].id)
    lab.close()
    lab.set_site(ledger=target)
    assert lab.rows() == rows
    verdict = lab.cli("audit", "verify", "--head", checkpoint, "--json").json
    assert (verdict["damage"], verdict["runs_checked"]) == (None, 1)
    reconcile_and_check(lab)


def test_copy_refuses_a_database_that_holds_a_ledger(lab, target):
    lab.set_site(ledger=target)
    lab.create("bob", "theirs")
    lab.close()
    lab.set_site(ledger=None)
    lab.create("alice", "web1")
    assert lab.cli("ledger", "copy", target, "--json").json["error"]["code"] == "ledger_not_empty"
    assert lab.cli("list").status == 0
    with closing(Database.postgresql(target, PASSWORD)) as theirs:
        assert [row.name for row in contents(theirs)["vms"]] == ["theirs"]


def test_a_copy_that_died_before_retiring_the_file_can_be_repeated(lab, target):
    lab.create("alice", "web1")
    lab.close()
    file = lab.state_dir / "ledger" / "ledger.db"
    unretired = file.read_bytes()
    assert lab.cli("ledger", "copy", target).status == 0
    file.write_bytes(unretired)
    assert lab.cli("create", "web2").status == 0
    assert lab.cli("ledger", "copy", target).status == 0
    lab.set_site(ledger=target)
    assert sorted(lab.rows()) == ["web1", "web2"]
    check_history(lab)


def test_a_damaged_chain_is_not_moved(lab, target):
    lab.create("alice", "web1")
    with closing(sqlite3.connect(lab.ledger.file)) as connection, connection:
        connection.execute("DELETE FROM audit WHERE seq = 2")
    assert lab.cli("ledger", "copy", target, "--json").json["error"]["code"] == "audit_damaged"
    assert lab.cli("list").status == 0
