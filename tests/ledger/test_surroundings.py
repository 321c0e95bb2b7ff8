"""The ledger on a full disk, a server that is down, NFS, and beside an engine in a VM."""

import os
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tenure.ledger import database as databases
from tenure.ledger.connect import open_ledger
from tests.faults.invariants import check_history, reconcile_and_check
from tests.faults.workers import race
from tests.support.postgres import PASSWORD


@pytest.fixture
def small_disk(lab):
    lab.state_dir.mkdir(mode=0o700)
    command = ["mount", "-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", lab.state_dir]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    yield lab.state_dir / "filler"
    lab.close()
    subprocess.run(["umount", "--lazy", lab.state_dir], check=True)


def fill(filler):
    with suppress(OSError), filler.open("ab", buffering=0) as file:
        while file.write(bytes(4096)):
            pass


def test_a_disk_that_fills_in_mid_job_stops_it_with_that_cause(lab, small_disk):
    lab.cluster.after("POST", "*/clone", lambda _: fill(small_disk))
    report = lab.run("alice", "create", "web1")
    assert (report.status, "full" in report.error["message"]) == ("failed", True)
    assert len(lab.cluster.writes) == 1
    small_disk.unlink()
    reconcile_and_check(lab)
    assert lab.guests() == {}


@pytest.mark.parametrize(
    ("database", "when"), [("sqlite", "before"), ("postgresql", "before"), ("postgresql", "during")]
)
def test_a_command_on_a_full_disk_names_the_cause(lab, small_disk, when):
    lab.create("alice", "first")
    if when == "before":
        fill(small_disk)
    else:
        lab.cluster.after("POST", "*/clone", lambda _: fill(small_disk))
    result = lab.cli("create", "web1") if when == "before" else lab.process("create", "web1")
    assert result.status in ((1, 2) if when == "before" else (1,)), result.stderr
    assert "is full" in result.stderr or "No space left" in result.stderr
    assert "Traceback" not in result.stderr
    small_disk.unlink()
    assert lab.cli("reconcile").status == 0
    reconcile_and_check(lab)
    assert list(lab.state_dir.glob("runs/*")) == []


@pytest.mark.parametrize("database", ["postgresql"])
def test_a_server_that_goes_down_stops_the_job_and_admits_no_other(lab, postgres):
    lab.cluster.after("POST", "*/clone", lambda _: postgres.stop())
    try:
        report = lab.run("alice", "create", "web1")
        result = lab.cli("create", "web2", "--json")
    finally:
        postgres.start()
    assert report.error["code"] == result.json["error"]["code"] == "ledger_unavailable"
    assert (result.status, len(lab.cluster.writes)) == (1, 1)
    assert PASSWORD not in f"{report} {result}"
    reconcile_and_check(lab)
    assert lab.guests() == {}


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_writers_take_turns_so_that_none_acts_on_a_stale_sum(lab):
    def count():
        with closing(open_ledger(lab.file)) as ledger:
            for _ in range(25):
                with ledger.write() as db:
                    db.key_values.set("count", (db.key_values.get("count") or 0) + 1)

    lab.rows()
    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    with lab.ledger.read() as db:
        assert db.key_values.get("count") == 100


@pytest.mark.parametrize(("kind", "status"), [("nfs4", 2), ("cifs", 2), ("ext4", 0)])
def test_a_network_file_system_is_refused(lab, monkeypatch, kind, status):
    mounts = lab.folder / "mounts"
    mounts.write_text(f"a / nfs rw 0 0\nb {lab.folder.resolve()} {kind} rw 0 0\n")
    monkeypatch.setattr(databases._refuse_network_file_system, "__defaults__", (mounts,))
    result = lab.cli("create", "web1")
    assert (result.status, bool(lab.cluster.writes)) == (status, not status)
    assert ("local disk" in result.stderr) == bool(status)


def test_with_the_engine_in_a_vm_the_file_is_closed_between_turns_and_has_no_wal(lab):
    assert lab.cli("create", "first").status == 0
    lab.set_site(runner={"engine_in_vm": True})
    reports = race(lab, *(("alice", "create", f"web{number}") for number in range(3)))
    assert [report.status for report in reports] == ["ok"] * 3
    assert lab.cli("delete", "first", "--yes").status == 0
    check_history(lab)
    open_files = {path.resolve() for path in Path("/proc/self/fd").glob("*") if path.exists()}
    assert lab.ledger.file.resolve() not in open_files
    with closing(sqlite3.connect(lab.ledger.file)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_a_file_that_cannot_leave_wal_mode_is_not_lent(lab, monkeypatch):
    lab.create("alice", "first")
    lab.set_site(runner={"engine_in_vm": True})
    monkeypatch.setattr(databases, "_LOCK_WAIT_SECONDS", 0.1)
    result = lab.cli("create", "web1")
    assert (result.status, "journal mode" in result.stderr) == (1, True)


def test_a_ledger_stays_lent_after_its_launcher_died_until_the_container_falls_silent(lab, caplog):
    lab.set_site(runner={"engine_in_vm": True})
    lab.create("alice", "web1")
    lent = lab.ledger.file.with_name("lent")
    lent.touch()
    os.utime(lent, (2**32, 2**32))

    def fall_silent(_record):
        for file in (lent, lab.ledger.file):
            os.utime(file, (0, 0))
        return True

    caplog.handler.addFilter(fall_silent)
    try:
        assert list(lab.rows()) == ["web1"]
    finally:
        caplog.handler.removeFilter(fall_silent)
    assert ("Waiting" in caplog.text, lent.exists()) == (True, False)


def test_a_full_disk_is_named_and_reads_and_prune_still_work(lab, small_disk):
    assert lab.cli("create", "web1").status == 0
    lab.close()  # The last connection takes SQLite's index file with it.
    fill(small_disk)
    assert "web1" in lab.cli("list").stdout
    assert lab.cli("audit", "verify").status == 0
    assert "its disk is full" in lab.cli("renew", "web1", "--lease", "3d").stderr
    small_disk.unlink()
    (artifacts,) = lab.state_dir.glob("artifacts/*")
    (artifacts / "large").write_bytes(bytes(500_000))
    fill(small_disk)
    lab.clock.skip("2d")
    result = lab.cli("audit", "prune", "--older-than", "1d", "--yes")
    assert result.status == 0, result.stderr
    assert (artifacts.exists(), len(lab.audit(action="prune"))) == (False, 1)
