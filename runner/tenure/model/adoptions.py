"""A table of guests to adopt, as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from tenure.errors import InvalidError
from tenure.model.job_request import MAX_VMS
from tenure.model.owners import check_owner
from tenure.model.request import VmRequest
from tenure.model.site import Site
from tenure.model.validation import suggest, validate

_COLUMNS = ("vmid", "owner", "team", "lease", "name")
_DELIMITERS = ",;\t|"
_MOST_ROWS_ABOVE_HEADER = 1000
_MOST_COLUMNS = 16_384  # The width of a spreadsheet, which may save all its empty columns.
# A number as a spreadsheet may format it: 8,000 or 8 000 or 8000.0.
_GROUPED = re.compile(r"\d{1,3}(?:[,.' \u00a0\u202f]\d{3})+")
_ZERO_FRACTION = re.compile(r"[.,]0{1,2}$")
_YEAR_FIRST = re.compile(r"^(\d{4})[/.](\d\d)[/.](\d\d)")

Row = tuple[int, list[str]]


def read_adoptions(text: str, source: str, site: Site | None = None) -> list[VmRequest]:
    """Rows above the header and empty rows are skipped. Other columns are ignored.

    With `site`, each owner is checked against its users.
    """
    columns, rows = _table(text, source)
    requests: list[VmRequest] = []
    for line, cells in rows:
        where = f"{source}, line {line}"
        # With its space, since a spreadsheet's #N/A is no comment.
        if not any(cells) or cells[0].startswith("# ") or _names(cells) == columns:
            continue
        if len(requests) == MAX_VMS:
            raise InvalidError(
                "bad_value",
                f"{where}: the table exceeds the limit of {MAX_VMS:,} VMs in one job.",
                "Split it into several files.",
            )
        if any(cells[len(columns) :]):
            raise InvalidError(
                "bad_value", f"{where}: there are more cells than columns.", "Check its quoting."
            )
        fields = {k: v for k, v in zip(columns, cells, strict=False) if k in _COLUMNS and v}
        fields["vmid"] = _vmid(fields.get("vmid", ""), where)
        if lease := fields.get("lease"):
            fields["lease"] = re.sub(r"[ T]00:00(?::00)?$", "", _YEAR_FIRST.sub(r"\1-\2-\3", lease))
        request = validate(VmRequest, fields, lambda _, where=where: where)  # type: ignore[misc]
        if site and request.owner:
            check_owner(site, request.owner, where)
        requests.append(request)
    if not requests:
        raise InvalidError("bad_value", f"{source} lists no guests.", "Add a row for each.")
    return requests


def _vmid(cell: str, where: str) -> str:
    digits = _ZERO_FRACTION.sub("", cell)
    if _GROUPED.fullmatch(digits):
        digits = re.sub(r"\D", "", digits)
    if digits.isascii() and digits.isdecimal():
        return digits
    # A form such as 1.1E+04 may have been rounded, and would then name another guest.
    raise InvalidError(
        "bad_value",
        f"{where}: vmid must be a whole number, and is {repr(cell[:40]) if cell else 'empty'}.",
        "Write it in plain digits, such as 104, or remove the row.",
    )


def _table(text: str, source: str) -> tuple[list[str], Iterator[Row]]:
    for delimiter in _DELIMITERS:
        rows = _rows(text, delimiter, source)
        for line, cells in islice(rows, _MOST_ROWS_ABOVE_HEADER + 1):
            if "vmid" in (columns := _names(cells)):
                _check_columns(columns, f"{source}, line {line}")
                return columns, rows
    raise InvalidError(
        "bad_value",
        f"{source} has no header row with a column vmid.",
        f"Start it with: {','.join(_COLUMNS[:4])}",
    )


def _rows(text: str, delimiter: str, source: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if len(cells) > _MOST_COLUMNS:
                raise csv.Error(f"the row exceeds the limit of {_MOST_COLUMNS:,} columns")
            if any(cells):
                yield reader.line_num, [cell.strip(" \t\n\u00a0\u200b\ufeff") for cell in cells]
    except csv.Error as error:
        where = f"{source}, line {reader.line_num}"
        raise InvalidError("bad_value", f"{where}: {error}.", "Save it as CSV again.") from None


def _names(cells: list[str]) -> list[str]:
    return [cell and re.sub(r"[\s_-]", "", cell).lower() for cell in cells]


def _check_columns(columns: list[str], where: str) -> None:
    absent = [known for known in _COLUMNS[:4] if known not in columns]
    for column in dict.fromkeys(columns):
        if column in _COLUMNS and columns.count(column) > 1:
            raise InvalidError("bad_value", f"{where}: {column} is repeated.", "Keep one.")
        # A misspelt `lease` must not quietly leave every guest without an end date.
        hint = suggest(column, absent)
        if column and column not in _COLUMNS and hint.startswith("Did you mean"):
            raise InvalidError("bad_value", f"{where}: {column} is not a known column.", hint)
