"""SQLite before 3.51.3 may lose data if a checkpoint runs beside a write, so none may."""

import sqlite3
from contextlib import closing

from tenure.ledger import checkpoint

MEGABYTE = "x" * 1024 * 1024


def write_megabytes(lab, count):
    for number in range(count):
        with lab.ledger.write() as db:
            db.key_values.set(f"filler{number}", MEGABYTE)


def log_megabytes(lab):
    return lab.ledger.file.with_name("ledger.db-wal").stat().st_size / len(MEGABYTE)


def test_sqlite_makes_no_checkpoint_of_its_own(lab, monkeypatch):
    monkeypatch.setattr(checkpoint, "LOG_LIMIT_BYTES", 2**30)
    size = lab.ledger.file.stat().st_size

    write_megabytes(lab, 6)

    assert lab.ledger.file.stat().st_size == size


def test_nobody_can_write_during_a_checkpoint_and_the_log_stays_small(lab, monkeypatch):
    could_write, connect = [], checkpoint._connect

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with closing(sqlite3.connect(lab.ledger.file, timeout=0)) as other:
                try:
                    other.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError:
                    could_write.append(False)
                else:
                    could_write.append(True)

    def watched(path):
        connection = connect(path)
        connection.set_trace_callback(try_to_write)
        return connection

    monkeypatch.setattr(checkpoint, "_connect", watched)

    write_megabytes(lab, 13)

    assert could_write == [False] * 3
    assert log_megabytes(lab) < 6


def test_a_long_read_holds_up_no_writer(lab):
    with lab.ledger.snapshot() as reader:
        assert reader.key_values.get("filler0") is None
        write_megabytes(lab, 6)
        assert reader.key_values.get("filler0") is None
    assert log_megabytes(lab) > 6

    lab.create("alice", "web1")

    assert log_megabytes(lab) <= 4
