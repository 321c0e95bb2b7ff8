"""Verifies the whole audit trail: the chain, and the artifacts that it seals."""

from dataclasses import dataclass
from typing import Any

from tenure.launcher.artifacts import check_seal, was_pruned
from tenure.ledger.chain import Head
from tenure.ledger.verify import Damage, verify_chain
from tenure.lifecycle.context import Context


@dataclass
class Verdict:
    head: Head
    damage: Damage | None = None
    runs_checked: int = 0
    runs_unchecked: int = 0
    """Pruned, on another host, or another account's."""


def verify(context: Context, checkpoint: Head | None) -> Verdict:
    verdict = _verify_snapshot(context, checkpoint)
    if verdict.damage and (job := verdict.damage.job):
        with context.ledger.read() as db:
            is_outdated = db.audit.head() != verdict.head and was_pruned(db, job)
        if is_outdated:
            return verify(context, checkpoint)
    return verdict


def _verify_snapshot(context: Context, checkpoint: Head | None) -> Verdict:
    with context.ledger.snapshot() as db:
        verdict = Verdict(db.audit.head())

        def visit(entry: dict[str, Any]) -> Damage | None:
            if entry["action"] != "seal":
                return None
            try:
                damage = check_seal(context, db, entry)
            except (LookupError, PermissionError):
                verdict.runs_unchecked += 1
                return None
            except FileNotFoundError as error:
                return Damage(
                    f"The artifact {error.filename} is missing.", entry["seq"], entry["job"]
                )
            verdict.runs_checked += 1
            return damage

        verdict.damage = verify_chain(db.audit, checkpoint, visit)
    return verdict
