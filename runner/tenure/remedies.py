"""Lets each front word a remedy for its own way in.

A hint or a warning names a remedy as a command in backticks: "Run `tenure renew web1` first."
That is right at a shell, and it is what the ledger stores. Another front passes the text through
`reword`, and the user reads `ssh HOST renew web1`, or the name of a workflow.
"""

import re
from collections.abc import Callable, Sequence

Wording = Callable[[Sequence[str]], str | None]
"""From a command's words, such as ["renew", "web1"]. None where the front does not offer it."""

_REMEDY = re.compile(r"`tenure ([^`]+)`")


def reword(text: str, wording: Wording) -> str:
    return _REMEDY.sub(lambda remedy: wording(remedy[1].split()) or remedy[0], text)
