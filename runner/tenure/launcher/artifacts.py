"""Keeps a run's artifacts, seals them into the audit chain, and checks and prunes them later."""

import hashlib
import os
import shutil
import socket
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from tenure.errors import FailedError, InvalidError
from tenure.files import make_state_folder, unwritable
from tenure.launcher.channel import PROGRESS_FILE, Channel
from tenure.launcher.runfolder import RunFolder
from tenure.ledger.chain import Search
from tenure.ledger.database import DiskFullError
from tenure.ledger.entries import AuditOrigin
from tenure.ledger.jobs import Job
from tenure.ledger.ledger import LedgerSession
from tenure.ledger.verify import Damage
from tenure.lifecycle.context import Context

MANIFEST = "MANIFEST"


def artifacts_of(state_dir: Path, job_id: str) -> Path:
    return state_dir / "artifacts" / job_id


def job_output(state_dir: Path, job_id: str) -> str | None:
    """What the playbook printed, if its artifacts are here."""
    path = artifacts_of(state_dir, job_id) / "stdout"
    try:
        return None if path.is_symlink() else path.read_text(errors="replace")
    except OSError:
        return None


def job_progress(state_dir: Path, job_id: str) -> str:
    steps = Channel(artifacts_of(state_dir, job_id)).read_progress()
    return "".join(f"{step.vm}: {step.text}\n" for step in steps)


def seal(context: Context, folder: RunFolder, job: Job) -> None:
    """Call it once the worker is dead. It is safe to repeat."""
    kept = artifacts_of(folder.state_dir, job.id)
    try:
        make_state_folder(folder.state_dir, "artifacts")
        if not kept.exists():
            _gather(folder)
            folder.artifacts.rename(kept)
        manifest = "".join(_manifest_lines(kept)).encode(errors="surrogateescape")
        (kept / MANIFEST).unlink(missing_ok=True)
        (kept / MANIFEST).write_bytes(manifest)
    except (OSError, InvalidError) as error:
        # Not an InvalidError, which would promise that the job had changed nothing.
        cause = unwritable(kept, error) if isinstance(error, OSError) else error
        raise FailedError(
            "unsealed",
            f"Job {job.id} has ended, but its artifacts are not recorded in the audit. "
            f"{cause.message}",
            "Fix that, then run `tenure reconcile`.",
        ) from None
    entry = AuditOrigin.of(job).entry(
        context.clock.now(),
        "seal",
        manifest=hashlib.sha256(manifest).hexdigest(),
        host=socket.gethostname(),
        state_dir=str(folder.state_dir.resolve()),
    )
    with context.ledger.write() as db:
        if db.jobs.mark_sealed(job.id):
            db.audit.append(entry)


def check_seal(context: Context, db: LedgerSession, seal: dict[str, Any]) -> Damage | None:
    """Raises PermissionError for another account's artifacts, and LookupError for absent ones.

    Artifacts that are on another host, or pruned on record, are not damage.
    """
    job, state_dir = seal["job"], context.file.state_dir
    kept = artifacts_of(state_dir, job)

    def damage(name: str, what: str) -> Damage:
        return Damage(f"The artifact {kept / name} {what}.", seal["seq"], job)

    if was_pruned(db, job):
        raise LookupError(job)
    if not kept.exists():
        # A SQLite ledger travels with its artifacts, wherever the state directory is moved.
        here = str(state_dir.resolve())
        same_place = context.ledger.file is not None or seal["state_dir"] == here
        if same_place and seal["host"] == socket.gethostname():
            return damage("", "is missing")
        raise LookupError(job)
    if not (kept / MANIFEST).is_file():
        return damage(MANIFEST, "is missing")
    manifest = (kept / MANIFEST).read_bytes()
    if hashlib.sha256(manifest).hexdigest() != seal["manifest"]:
        return damage(MANIFEST, "has been changed")
    sealed = _by_name(manifest.decode(errors="surrogateescape").split("\n")[:-1])
    found = _by_name([line[:-1] for line in _manifest_lines(kept)])
    for name in sorted(sealed.keys() | found.keys()):
        if sealed.get(name) != found.get(name):
            changed = (
                "has been changed"
                if name in sealed
                else "was added after the job was recorded in the audit"
            )
            return damage(name, changed if name in found else "is missing")
    return None


def was_pruned(db: LedgerSession, job: str) -> bool:
    return any(db.audit.rows(Search(job=job, action="prune"), last=1))


def prune(context: Context, before: datetime, *, dry_run: bool) -> list[str]:
    """Remove the sealed artifacts of jobs older than `before`. Return those jobs."""
    pruned, unrecorded = [], []
    for kept in sorted(context.file.state_dir.glob("artifacts/[0-9]*")):
        with context.ledger.read() as db:
            job = db.jobs.get(kept.name)
        if not job or not job.sealed or job.created >= before or not os.access(kept, os.W_OK):
            continue
        if not dry_run:
            unrecorded.append(kept)
            try:
                _record_and_remove(context, unrecorded)
            except DiskFullError:
                # This makes room for the record. The empty folder lets a later prune write it.
                _remove(*kept.iterdir())
        pruned.append(job.id)
    if unrecorded:
        _record_and_remove(context, unrecorded)
    return pruned


def _record_and_remove(context: Context, folders: list[Path]) -> None:
    """Empties the list. The record is first: a kill must not leave what looks like damage."""
    with context.ledger.write() as db:
        for kept in folders:
            db.audit.append(context.origin.entry(context.clock.now(), "prune") | {"job": kept.name})
    _remove(*folders)
    folders.clear()


def _remove(*paths: Path) -> None:
    for path in paths:
        try:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
        except OSError as error:
            raise unwritable(path, error) from None


def _gather(folder: RunFolder) -> None:
    """Add the request and the progress to what runner kept, and drop its copy of its own code."""
    # A container could write all of this, so no link in it is followed.
    for path in (folder.artifacts.parent, folder.artifacts):
        if path.is_symlink():
            path.unlink()
    folder.write(folder.artifacts, {})
    folder.artifacts.chmod(0o700)
    shutil.rmtree(folder.artifacts / "callback", ignore_errors=True)
    for source in (folder.runner / "env" / "extravars", folder.runner / PROGRESS_FILE):
        if source.is_file() and not source.is_symlink() and not source.parent.is_symlink():
            source.rename(folder.artifacts / source.name)


def _manifest_lines(kept: Path) -> Iterator[str]:
    """In the format of `sha256sum`, so that a manifest can be checked without tenure."""
    for path in sorted(kept.rglob("*")):
        name = str(path.relative_to(kept)).replace("\n", "\\n")
        if path.is_symlink():
            yield f"{hashlib.sha256(os.fsencode(path.readlink())).hexdigest()}  {name}\n"
        elif path.is_file() and name != MANIFEST:
            with path.open("rb") as file:
                yield f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {name}\n"


def _by_name(lines: list[str]) -> dict[str, str]:
    return {name: digest for digest, _, name in (line.partition("  ") for line in lines)}
