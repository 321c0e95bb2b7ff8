"""A table of guests to adopt, as a spreadsheet saves it."""

import re

from tenure.errors import InvalidError
from tenure.model.csvfile import find_table
from tenure.model.job_request import MAX_VMS
from tenure.model.owners import check_owner
from tenure.model.request import VmRequest
from tenure.model.site import Site
from tenure.model.validation import suggest, validate

_COLUMNS = ("vmid", "owner", "team", "lease", "name")
# A number as a spreadsheet may format it: 8,000 or 8 000 or 8000.0.
_GROUPED = re.compile(r"\d{1,3}(?:[,.' \u00a0\u202f]\d{3})+")
_ZERO_FRACTION = re.compile(r"[.,]0{1,2}$")
_YEAR_FIRST = re.compile(r"^(\d{4})[/.](\d\d)[/.](\d\d)")


def read_adoptions(text: str, source: str, site: Site | None = None) -> list[VmRequest]:
    """Rows above the header and empty rows are skipped. Other columns are ignored.

    With `site`, each owner is checked against its users.
    """
    if (table := find_table(text, source, ["vmid"])) is None:
        raise InvalidError(
            "bad_value",
            f"{source} has no header row with a column called vmid.",
            f"Start it with: {','.join(_COLUMNS[:4])}",
        )
    columns = table.columns
    _check_columns(columns, f"{source}, line {table.header_line}")
    requests: list[VmRequest] = []
    for line, cells, problem in table.rows:
        where = f"{source}, line {line}"
        if problem:
            raise InvalidError("bad_value", f"{where}: {problem}.", "Check its quoting.")
        if len(requests) == MAX_VMS:
            raise InvalidError(
                "bad_value",
                f"{where}: the table exceeds the limit of {MAX_VMS:,} VMs in one job.",
                "Split it into several files.",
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


def _check_columns(columns: list[str], where: str) -> None:
    absent = [known for known in _COLUMNS[:4] if known not in columns]
    for column in dict.fromkeys(columns):
        if column in _COLUMNS and columns.count(column) > 1:
            raise InvalidError(
                "bad_value", f"{where}: the column {column} appears twice.", "Remove one of them."
            )
        # A misspelt `lease` must not quietly leave every guest without an end date.
        hint = suggest(column, absent)
        if column and column not in _COLUMNS and hint.startswith("Did you mean"):
            raise InvalidError("bad_value", f"{where}: {column} is not a known column.", hint)
