"""Progress on stderr: a live line for each VM on a terminal, plain lines elsewhere."""

import logging
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from tenure.cli import output
from tenure.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

    from tenure.api import Progress

_ENDED = ("done", "failed")
_STYLES = {"queued": "dim", "working": "", "done": "green", "failed": "red"}


class ProgressDisplay(logging.Handler):
    """It also prints the log, so that a message cannot tear the live lines."""

    def __init__(self, *, quiet: bool) -> None:
        super().__init__()
        self._quiet = quiet
        self._latest: dict[str, Progress] = {}
        self._live: Live | None = None
        self._guard = threading.RLock()

    def show(self, progress: "Progress") -> None:
        with self._writing():
            if self._quiet:
                return
            if sys.stderr.isatty():
                self._latest = self._latest | {progress.vm: progress}
                self._live = self._live or self._start()
            elif progress.state == "working":
                output.note(f"{progress.vm}: {progress.text}")

    def emit(self, record: logging.LogRecord) -> None:
        with self._writing():
            if self._live:
                self._live.console.print(printable(record.getMessage()))
            else:
                output.note(record.getMessage())

    def clear(self) -> None:
        with self._writing():
            live, self._live, self._latest = self._live, None, {}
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

        console = Console(stderr=True, markup=False, highlight=False, emoji=False)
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
        table = Table.grid(padding=(0, 1))
        if len(rows) > height - 3:
            counts = ", ".join(
                f"{n} {state}" for state, n in Counter(r.state for r in rows).items()
            )
            table.add_row("", "", counts)
            rows = [row for row in rows if row.state not in _ENDED][: height - 3]
        for row in rows:
            spinner = Spinner("line")
            spinner.start_time = 0
            text = Text(printable(row.text), _STYLES[row.state], no_wrap=True)
            table.add_row(" " if row.state in _ENDED else spinner, Text(row.vm), text)
        return table
