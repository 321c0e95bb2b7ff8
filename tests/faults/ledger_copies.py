"""A backup of a SQLite ledger by another tool, which cannot know that a job is under way."""

import shutil
import sqlite3
from contextlib import closing


def copy_ledger(lab):
    copy = lab.folder / "copy.db"
    with (
        closing(sqlite3.connect(lab.file.ledger_file)) as source,
        closing(sqlite3.connect(copy)) as target,
    ):
        source.backup(target)
    return copy


def restore_ledger(lab, copy, *, with_its_folder=True):
    """With its folder, nothing on this host shows that the ledger has gone back."""
    lab.close()
    for leftover in lab.file.ledger_file.parent.glob("ledger.db*"):
        leftover.unlink()
    shutil.copy(copy, lab.file.ledger_file)
    if with_its_folder:
        (lab.state_dir / "ledger-head").write_text("")
