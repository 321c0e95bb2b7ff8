"""Everything that is printed. Results go to stdout and the rest to stderr, and text stays text."""

import csv
import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from tenure.cli.gate.allowed import word_remedy
from tenure.errors import TenureError
from tenure.remedies import reword
from tenure.text import one_line, printable

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NARROWEST = 8


def say(text: str = "", file: TextIO | None = None) -> None:
    stream = file or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def note(text: str) -> None:
    """One line on stderr, folded at spaces if that is a terminal."""
    if sys.stderr.isatty() and "\n" not in text:
        width = shutil.get_terminal_size().columns
        text = textwrap.fill(
            text, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
    say(text, sys.stderr)


def envelope(**fields: Any) -> dict[str, Any]:
    """The keys that every `--json` object has."""
    return {"job": None, "status": "ok", "changed": False, "error": None, "vms": [], **fields}


def print_json(**fields: Any) -> None:
    print(json.dumps(envelope(**fields), indent=2 if sys.stdout.isatty() else None))


def print_error(error: TenureError, *, as_json: bool) -> None:
    error.hint = reword(error.hint, word_remedy)
    if as_json:
        print_json(status=error.status, error=error.as_json())
    note(f"tenure: {error}")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that `grep` and `awk` can read. A column that is all empty is left out."""
    cells = [["" if cell is None else one_line(cell) for cell in row] for row in rows]
    columns = [
        [header, *(cell or "-" for cell in column)]
        for header, *column in zip(headers, *cells, strict=True)
        if any(column)
    ]
    widths = [max(map(len, column)) for column in columns]
    if widths and sys.stdout.isatty():
        widths = _narrowed(widths, shutil.get_terminal_size().columns)
    for line in zip(*columns, strict=True):
        text, start = "", 0
        for cell, width in zip(line, widths, strict=True):
            if len(text) > start:
                # A cell that overflows ends its line, so that it does not fold every row.
                say(text.rstrip())
                text = ""
            text, start = f"{text.ljust(start)}{cell}  ", start + width + 2
        say(text.rstrip())


def _narrowed(widths: list[int], room: int) -> list[int]:
    excess, widest = sum(widths) + 2 * (len(widths) - 1) - room, widths.index(max(widths))
    longest_cell_ends = sum(widths[: widest + 1]) + 2 * widest
    if excess <= 0 or widths[widest] - excess < _NARROWEST or longest_cell_ends > room:
        return widths
    return [width - excess * (index == widest) for index, width in enumerate(widths)]


def print_pairs(pairs: Mapping[str, object]) -> None:
    shown = {key: value for key, value in pairs.items() if value not in (None, "")}
    width = max(map(len, shown), default=0) + 2
    for key, value in shown.items():
        say(key.ljust(width) + str(value).replace("\n", "\n" + " " * width))


def print_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        # A spreadsheet would run it as a formula.
        return printable(f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value)

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(headers)
    writer.writerows(map(cell, row) for row in rows)
