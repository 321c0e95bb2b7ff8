"""The command that sums up who uses what."""

import sys
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tenure.cli import lazy, output
from tenure.cli.declare import command
from tenure.cli.gate.allowed import command_line
from tenure.cli.options import Common, Text, option
from tenure.errors import FailedError, InvalidError, RefusedError
from tenure.text import printable

if TYPE_CHECKING:
    from tenure.api import Client
    from tenure.report.tables import Table

app = typer.Typer()

_MOST_ROWS = 10


@dataclass(frozen=True)
class _Form:
    """How the report is to be printed."""

    only: str | None
    csv: bool
    html: str | None
    common: Common


@command(
    app,
    "report",
    "report",
    "report --html report.html",
    "report --only idle --within 30d",
    "report --month 2027-01 --csv",
)
def report(
    *,
    only: Annotated[
        Literal["owners", "teams", "quotas", "expiring", "unowned", "orphaned", "idle", "vms"]
        | None,
        option(
            metavar="TABLE",
            help="One table: owners, teams, quotas, expiring, unowned, orphaned, idle or vms.",
        ),
    ] = None,
    within: Annotated[
        str, option(metavar="TIME", help="The period for expiring and idle VMs. Default: 14d.")
    ] = "14d",
    month: Annotated[
        Text, option(metavar="YYYY-MM", help="Show what was allocated in a month, and its cost.")
    ] = None,
    csv: Annotated[
        bool, option("--csv", help="Print CSV: one row for each guest, or the --only table.")
    ] = False,
    html: Annotated[
        Text, option(metavar="FILE", help="Write the report as a web page. - prints it.")
    ] = None,
    common: Common,
) -> None:
    """Show who uses what, and what expires soon.

    It also compares usage with quotas, and lists guests that have no owner. Admins see all VMs.
    Others see their own and their teams'.
    """
    # Idle VMs are in no other JSON, since finding them costs requests for each VM.
    as_table = csv or (only and not (only == "idle" and common.json))
    if sum(map(bool, (common.json, as_table, html))) > 1:
        hint = "Choose one of --json, --html, and --csv or --only."
        raise InvalidError("usage", "The report can have only one format.", hint)
    if month is not None and only not in (None, "owners", "teams"):
        raise InvalidError("usage", f"--month has no table {only}.", "Choose owners or teams.")
    form = _Form(only, csv, html, common)
    with lazy.session.open_session(common, "report") as session:
        if html not in (None, "-") and not session.at_shell:
            raise RefusedError("gate", "The gate cannot write files.", "Give --html -.")
        if month is not None:
            _report_month(session.client, month, form)
        elif only == "idle":
            _report_idle(session.client, _duration(within), form)
        else:
            _report_today(session.client, _duration(within), form)


def _report_today(client: "Client", within: timedelta, form: _Form) -> None:
    only = form.only
    figures = client.report(within, needs_unowned=only == "unowned")
    output.warn_of_all(figures.warnings, fold=form.common.folds)
    if only == "unowned" and figures.unowned is None:
        raise FailedError(
            "unreachable", "The list of unowned guests could not be read.", "Run `tenure doctor`."
        )
    if form.common.json:
        output.print_json(**figures.as_json())
    elif form.csv:
        output.print_csv(*lazy.report_tables.for_spreadsheets(figures, only))
    elif form.html:
        _write(form.html, lazy.report_page.render_page(figures, client.recent_days()), form.common)
    else:
        _print_tables(lazy.report_tables.for_people(figures), only)


def _report_month(client: "Client", name: str, form: _Form) -> None:
    month = client.month_usage(name)
    if form.common.json:
        output.print_json(**month.as_json())
    elif form.csv:
        output.print_csv(*lazy.usage_tables.month_spreadsheet(month, form.only))
    elif form.html:
        _write(form.html, lazy.report_page.render_month(month), form.common)
    else:
        _print_tables(lazy.usage_tables.month_tables(month), form.only, most_rows=None)


def _report_idle(client: "Client", within: timedelta, form: _Form) -> None:
    idle = client.idle_vms(within)
    output.warn_of_all(idle.warnings, fold=form.common.folds)
    if form.common.json:
        output.print_json(**idle.as_json())
    elif form.csv:
        output.print_csv(*lazy.usage_tables.idle_spreadsheet(idle))
    else:
        _print_tables({"idle": lazy.usage_tables.idle_table(idle)}, "idle")


def _duration(text: str) -> timedelta:
    try:
        return lazy.units.parse_duration(text)
    except ValueError as error:
        raise InvalidError("bad_value", f"--within: {error}.") from None


def _write(name: str, page: str, common: Common) -> None:
    # In ASCII, it comes through a pipe of any encoding unharmed.
    text = printable(page).encode("ascii", "xmlcharrefreplace").decode()
    if name == "-":
        return output.say(text)
    try:
        lazy.textfile.expand_home(name).write_text(text + "\n")
    except OSError as error:
        raise lazy.files.unwritable(lazy.textfile.expand_home(name), error) from None
    if sys.stdout.isatty() and not common.quiet:
        output.say(f"Wrote {name}. Open it in a browser.")
    return None


def _print_tables(
    tables: dict[str, "Table"], only: str | None, most_rows: int | None = _MOST_ROWS
) -> None:
    shown = (name for name, table in tables.items() if table.rows or not table.is_optional)
    names = [only] if only else [name for name in shown if name != "vms"]
    for name in names:
        table = tables[name]
        rows = table.rows if only else table.rows[:most_rows]
        if not only:
            output.say("\n" * (name != names[0]) + table.title)
        if rows:
            footer = [table.footer] if table.footer else []
            output.print_table([header.upper() for header in table.headers], [*rows, *footer])
        else:
            output.say(table.if_empty)
        if hidden := len(table.rows) - len(rows):
            output.say(f"{hidden} more: see `{command_line(['report', '--only', name])}`.")
        if table.remark:
            output.say(table.remark)
