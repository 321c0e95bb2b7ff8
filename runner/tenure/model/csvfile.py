"""Reads a table as a spreadsheet or an export saves it."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from tenure.errors import InvalidError

_DELIMITERS = ",;\t|"
_MOST_ROWS_ABOVE_HEADER = 1000
_MOST_COLUMNS = 16_384  # The width of a spreadsheet, which may save all its empty columns.
_TOO_WIDE = f"the row exceeds the limit of {_MOST_COLUMNS:,} columns"
_PADDING = " \t\n\u00a0\u200b\ufeff"


class Row(NamedTuple):
    line: int
    cells: list[str]
    problem: str | None = None
    """Why it is not CSV. The rows after it are still read."""


@dataclass(frozen=True)
class Table:
    header_line: int
    columns: list[str]
    """In lower case, without spaces, hyphens and underscores."""
    rows: Iterator[Row]
    """Without empty rows, comments and repeats of the header."""


def find_table(text: str, source: str, key_columns: Collection[str]) -> Table | None:
    """The header is the first row that has one of `key_columns`. Rows above it are skipped."""
    lines = [f"{line}\n" for line in text.split("\n")]
    too_wide = None
    for delimiter in _DELIMITERS:
        rows = _rows(lines, delimiter)
        for row in islice(rows, _MOST_ROWS_ABOVE_HEADER + 1):
            columns = [column_name(cell) for cell in row.cells]
            if any(column in key_columns for column in columns):
                return Table(row.line, columns, _below_header(rows, columns))
            if row.problem == _TOO_WIDE:
                too_wide = too_wide or row
    if too_wide:
        raise InvalidError("bad_value", f"{source}, line {too_wide.line}: {_TOO_WIDE}.")
    return None


def column_name(cell: str) -> str:
    return cell and re.sub(r"[\s_-]", "", cell).lower()


def _below_header(rows: Iterator[Row], columns: list[str]) -> Iterator[Row]:
    for row in rows:
        first = row.cells[0] if row.cells else ""
        is_header = column_name(first) == columns[0] and [*map(column_name, row.cells)] == columns
        # With its space, since a spreadsheet's #N/A is no comment.
        if is_header or first.startswith("# "):
            continue
        if not row.problem and any(row.cells[len(columns) :]):
            yield row._replace(problem="there are more cells than columns")
        else:
            yield row


def _rows(lines: list[str], delimiter: str) -> Iterator[Row]:
    def reader(start: int, *, strict: bool = False) -> Any:
        rest = map(lines.__getitem__, range(start, len(lines)))
        return csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=strict)

    start = 0
    while start < len(lines):
        records, problem = reader(start), None
        try:
            cells = next(records)
            if records.line_num > 1:
                # A cell may hold line breaks, but a stray quote must not swallow the rows below.
                next(reader(start, strict=True))
        except csv.Error as error:
            cells = []
            problem = "a quote is not closed" if records.line_num > 1 else str(error)
        if len(cells) > _MOST_COLUMNS:
            cells, problem = [], _TOO_WIDE
        cells = [cell.strip(_PADDING) for cell in cells]
        if problem or any(cells):
            yield Row(start + 1, cells, problem)
        start += 1 if problem else records.line_num
