"""Progress on stderr: a live line for each VM on a terminal, plain lines elsewhere."""

import logging
import re
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from tenure.cli import colour, folding, output
from tenure.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

    from tenure.api import Progress

_WIDEST_LABEL = 36
_ENDED = ("done", "failed")
_STYLES = {"queued": "dim", "working": "", "done": "green", "failed": "red"}


class ProgressDisplay(logging.Handler):
    """It also prints the log, so that a message cannot tear the live lines."""

    def __init__(self, *, quiet: bool, fold: bool) -> None:
        super().__init__()
        self._quiet = quiet
        self._fold = fold
        self._said: set[str] = set()
        self._latest: dict[str, Progress] = {}
        self._live: Live | None = None
        self._guard = threading.RLock()

    def show(self, progress: "Progress") -> None:
        with self._writing():
            if self._quiet:
                return
            self._latest = self._latest | {progress.vm: progress}
            if colour.is_capable(sys.stderr):
                self._live = self._live or self._start()
            elif self._fold and len(self._latest) >= folding.FEWEST:
                self._note_once(progress)
            elif progress.state == "working":
                output.note(f"{progress.vm}: {progress.text}")

    def _note_once(self, progress: "Progress") -> None:
        """Each step for the first VM that takes it, and a count after each quarter of the VMs."""
        states, total = Counter(row.state for row in self._latest.values()), len(self._latest)
        if progress.state == "working":
            line, kind = f"{progress.vm}: {progress.text}", re.sub(r"\d+", "", progress.text)
        elif progress.state in _ENDED and (ended := states["done"] + states["failed"]) * 4 >= total:
            failed = f", {states['failed']} failed" if states["failed"] else ""
            line, kind = f"{states['done']} of {total} VMs done{failed}", str(ended * 4 // total)
        else:
            return
        if not self._said:
            output.note("There are many VMs, so each step is shown for the first VM only.")
        if kind not in self._said:
            self._said.add(kind)
            output.note(line)

    def emit(self, record: logging.LogRecord) -> None:
        with self._writing():
            if self._live:
                self._live.console.print(printable(record.getMessage()))
            else:
                output.note(record.getMessage())

    def clear(self) -> None:
        with self._writing():
            live, self._live, self._latest = self._live, None, {}
            self._said.clear()
            if live:
                live.stop()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A terminal that has hung up must not end the job in the middle of a change."""
        with self._guard, suppress(OSError):
            yield

    def _start(self) -> "Live":
        from rich.console import Console
        from rich.live import Live

        console = Console(
            stderr=True,
            markup=False,
            highlight=False,
            emoji=False,
            color_system="standard" if colour.is_wanted(sys.stderr) else None,
        )
        live = Live(
            console=console,
            get_renderable=lambda: self._render(console.height),
            transient=True,
            refresh_per_second=8,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        live.start(refresh=True)
        return live

    def _render(self, height: int) -> "RenderableType":
        from rich.spinner import Spinner
        from rich.table import Table
        from rich.text import Text

        rows = list(self._latest.values())
        is_many = self._fold and len(rows) >= folding.FEWEST
        groups = _by_step(rows) if is_many else [[row] for row in rows]
        table = Table.grid(padding=(0, 1))
        if len(groups) > height - 3:
            counts = ", ".join(
                f"{n} {state}" for state, n in Counter(r.state for r in rows).items()
            )
            table.add_row("", "", counts)
            groups = [group for group in groups if group[0].state not in _ENDED][: height - 3]
        for group in groups:
            row, spinner = group[0], Spinner("line")
            spinner.start_time = 0
            text = Text(printable(row.text), _STYLES[row.state], no_wrap=True)
            table.add_row(" " if row.state in _ENDED else spinner, Text(_label(group)), text)
        return table


def _by_step(rows: Sequence["Progress"]) -> list[list["Progress"]]:
    """However few are at a step, since the lines would otherwise jump as VMs move on."""
    groups: dict[tuple[str, str], list[Progress]] = {}
    for row in sorted(rows, key=lambda row: (list(_STYLES).index(row.state), row.text)):
        groups.setdefault((row.state, row.text), []).append(row)
    return list(groups.values())


def _label(group: Sequence["Progress"]) -> str:
    label = folding.label([row.vm for row in group])
    is_short = len(label) <= _WIDEST_LABEL or len(group) == 1
    return printable(label if is_short else f"{group[0].vm} and {len(group) - 1} more")
