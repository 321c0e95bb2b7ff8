"""A file beside the ledger that remembers how far its audit chain has got.

It outlives the ledger, so it shows one that has vanished, or been replaced by an older copy.
"""

from contextlib import suppress
from pathlib import Path

from tenure.errors import InvalidError
from tenure.files import make_shared_file
from tenure.ledger.chain import Head
from tenure.ledger.ledger import Ledger
from tenure.ledger.verify import parse_checkpoint


class Stamp:
    def __init__(self, state_dir: Path) -> None:
        self._file = state_dir / "ledger-head"

    def shows_a_ledger(self) -> bool:
        """A site of the first release has no stamp, but it has artifacts."""
        with suppress(OSError):
            return self._file.exists() or any(self._file.with_name("artifacts").iterdir())
        return False

    def is_ahead_of(self, ledger: Ledger) -> bool:
        """Whether the chain has lost an entry that it once had."""
        try:
            seen = parse_checkpoint(self._file.read_text(errors="replace"))
        except (OSError, InvalidError):
            return False
        with ledger.read() as db:
            return seen.seq > 0 and db.audit.hash_at(seen.seq) != seen.hash

    def write(self, head: Head) -> None:
        # Under AWX there is no state folder, and none is made for this.
        with suppress(OSError, InvalidError):
            make_shared_file(self._file)
            self._file.write_text(f"{head}\n")
