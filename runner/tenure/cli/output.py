"""Everything that is printed. Results go to stdout and the rest to stderr, and text stays text."""

import csv
import json
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from tenure.cli import colour, folding
from tenure.cli.colour import Coloured
from tenure.cli.gate.allowed import word_remedy
from tenure.errors import TenureError
from tenure.remedies import reword
from tenure.text import one_line, printable

Line = str | Sequence[str]
"""Its text, or its parts, of which some may be `Coloured`."""

# A command and a range of names each stay on one line.
_UNBROKEN = re.compile(r"`[^`]{1,60}`| … ")
_STATE_COLUMNS = ("STATE", "STATUS", "OUTCOME")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NARROWEST = 8


def say(line: Line = "", file: TextIO | None = None) -> None:
    stream = file or sys.stdout
    text = "".join(_safe(part, stream) for part in ([line] if isinstance(line, str) else line))
    encoding = stream.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.replace("…", "...")
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def _safe(part: str, stream: TextIO) -> str:
    text = printable(part)
    if isinstance(part, Coloured) and part.colour and colour.is_wanted(stream):
        return f"\x1b[{part.colour}m{text}\x1b[0m"
    return text


def say_wrapped(text: str, file: TextIO | None = None, *, lead: str = "", indent: int = 2) -> None:
    """One line, broken at spaces on a terminal. `lead` stands before it, and may have a colour."""
    stream, text = file or sys.stdout, lead + text
    if stream.isatty() and "\n" not in text:
        text = textwrap.fill(
            _UNBROKEN.sub(lambda kept: kept[0].replace(" ", "\0"), printable(text)),
            shutil.get_terminal_size().columns,
            subsequent_indent=" " * indent,
            break_long_words=False,
            break_on_hyphens=False,
        ).replace("\0", " ")
    say((lead, text.removeprefix(lead)), stream)


def note(text: str) -> None:
    say_wrapped(text, sys.stderr)


def warn(text: str) -> None:
    say_wrapped(f" {text}", sys.stderr, lead=Coloured("warning:", colour.YELLOW))


def warn_of_all(texts: Sequence[str], *, fold: bool) -> None:
    for text in folding.sentences(texts, fold=fold):
        warn(text)


def complain(text: str) -> None:
    say_wrapped(f" {text}", sys.stderr, lead=Coloured("tenure:", colour.RED))


def envelope(**fields: Any) -> dict[str, Any]:
    """The keys that every `--json` object has."""
    return {"job": None, "status": "ok", "changed": False, "error": None, "vms": [], **fields}


def print_json(**fields: Any) -> None:
    print(json.dumps(envelope(**fields), indent=2 if sys.stdout.isatty() else None))


def print_error(error: TenureError, *, as_json: bool) -> None:
    error.hint = reword(error.hint, word_remedy)
    if as_json:
        print_json(status=error.status, error=error.as_json())
    with colour.switched_off(as_json):
        complain(str(error))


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
        parts: list[str] = []
        start = end = 0
        for cell, width, column in zip(line, widths, columns, strict=True):
            if parts and end + 2 > start:
                # A cell that overflows ends its line, so that it does not fold every row.
                say(parts)
                parts, end = [], 0
            is_state = column[0] in _STATE_COLUMNS
            parts += (" " * (start - end), colour.state(cell) if is_state else cell)
            start, end = start + width + 2, start + len(cell)
        say(parts)


def _narrowed(widths: list[int], room: int) -> list[int]:
    excess, widest = sum(widths) + 2 * (len(widths) - 1) - room, widths.index(max(widths))
    longest_cell_ends = sum(widths[: widest + 1]) + 2 * widest
    if excess <= 0 or widths[widest] - excess < _NARROWEST or longest_cell_ends > room:
        return widths
    return [width - excess * (index == widest) for index, width in enumerate(widths)]


def print_pairs(pairs: Mapping[str, object]) -> None:
    """A value that is a tuple holds the parts of a line."""
    shown = {key: value for key, value in pairs.items() if value not in (None, "")}
    width = max(map(len, shown), default=0) + 2
    for key, value in shown.items():
        parts = (
            value if isinstance(value, tuple) else [str(value).replace("\n", "\n" + " " * width)]
        )
        say((key.ljust(width), *parts))


def print_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        # A spreadsheet would run it as a formula.
        return printable(f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value)

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(headers)
    writer.writerows(map(cell, row) for row in rows)
