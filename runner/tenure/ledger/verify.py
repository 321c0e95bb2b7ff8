"""Walks the audit chain and names the first row that is not as it was written."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tenure.errors import InvalidError
from tenure.ledger.chain import COLUMNS, GENESIS, Chain, Head, Search, link


@dataclass(frozen=True)
class Damage:
    message: str
    seq: int | None = None
    job: str | None = None


def parse_checkpoint(text: str) -> Head:
    if not (match := re.fullmatch(r"(\d{1,18}):([0-9a-f]{64})", text.strip().lower())):
        raise InvalidError(
            "bad_value", f"{text!r} is not a checkpoint.", "Pass what `tenure audit head` printed."
        )
    return Head(int(match[1]), match[2])


def verify_chain(
    chain: Chain, checkpoint: Head | None, visit: Callable[[dict[str, Any]], Damage | None]
) -> Damage | None:
    """`visit` sees each sound entry in order, and may find damage of its own."""
    seq, previous = 0, GENESIS
    for row in chain.rows(Search()):
        seq += 1
        if row.seq != seq:
            return Damage(f"Audit row {seq} is missing.", seq)
        previous = link(previous, str(row.body))
        entry = _parsed(row.body) if previous == row.hash else {}
        stored = row._mapping
        if any(stored[column] != entry.get(key) for column, key in COLUMNS.items()):
            return Damage(f"Audit row {seq} has been changed.", seq)
        if checkpoint and checkpoint.seq == seq and checkpoint.hash != previous:
            return Damage(f"The chain up to row {seq} is not the one in the checkpoint.", seq)
        if damage := visit(entry):
            return damage
    head = chain.head()
    if (expected := max(head.seq, checkpoint.seq if checkpoint else 0)) > seq:
        return Damage(f"Audit row {seq + 1} is missing: the chain reached row {expected}.", seq + 1)
    if head != Head(seq, previous):
        return Damage(f"Audit row {seq} is not the row that the ledger recorded as its last.", seq)
    return None


def _parsed(body: str) -> dict[str, Any]:
    try:
        entry = json.loads(body)
    except ValueError:
        return {}
    return entry if isinstance(entry, dict) else {}
