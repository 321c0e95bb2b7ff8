"""The command that sums up who uses what."""

import sys
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tenure.cli import lazy, output
from tenure.cli.declare import command
from tenure.cli.options import Common, Text, option
from tenure.errors import FailedError, InvalidError, RefusedError
from tenure.text import printable

if TYPE_CHECKING:
    from tenure.report.tables import Table

app = typer.Typer()

_MOST_ROWS = 10


@command(app, "report", "report", "report --html report.html", "report --csv --only owners")
def report(
    *,
    only: Annotated[
        Literal["owners", "quotas", "expiring", "unowned", "vms"] | None,
        option(metavar="TABLE", help="All of one: owners, quotas, expiring, unowned or vms."),
    ] = None,
    within: Annotated[str, option(metavar="TIME", help="What expires soon (14d).")] = "14d",
    csv: Annotated[bool, option("--csv", help="Print CSV: a row a guest, or one table.")] = False,
    html: Annotated[Text, option(metavar="FILE", help="Write one page; - prints it.")] = None,
    common: Common,
) -> None:
    """Show who uses what, use against quota, what expires soon and what has no owner.

    Admins see everything, and others their own VMs and their teams'.
    """
    if sum(map(bool, (common.json, csv or only, html))) > 1:
        hint = "Choose one of --json, --html, and --csv or --only."
        raise InvalidError("usage", "The report is asked for in two forms.", hint)
    with lazy.session.open_session(common, "report") as session:
        if html not in (None, "-") and not session.at_shell:
            raise RefusedError("gate", "A file on this host cannot be named.", "Give --html -.")
        figures = session.client.report(_duration(within), needs_unowned=only == "unowned")
    for warning in figures.warnings:
        output.note(f"warning: {warning}")
    if only == "unowned" and figures.unowned is None:
        raise FailedError("unreachable", "Unowned guests are not known.", "Run `tenure doctor`.")
    if common.json:
        output.print_json(**figures.as_json())
    elif csv:
        output.print_csv(*lazy.report_tables.for_spreadsheets(figures, only))
    elif html:
        _write(html, lazy.report_page.render_page(figures))
        if html != "-" and sys.stdout.isatty() and not common.quiet:
            output.say(f"Wrote {html}. Open it in a browser.")
    else:
        _print_tables(lazy.report_tables.for_people(figures), only)


def _duration(text: str) -> timedelta:
    try:
        return lazy.units.parse_duration(text)
    except ValueError as error:
        raise InvalidError("bad_value", f"--within: {error}.", "Correct it.") from None


def _write(name: str, page: str) -> None:
    # In ASCII, it comes through a pipe of any encoding unharmed.
    text = printable(page).encode("ascii", "xmlcharrefreplace").decode()
    if name == "-":
        return output.say(text)
    try:
        lazy.textfile.expand_home(name).write_text(text + "\n")
    except OSError as error:
        raise lazy.files.unwritable(lazy.textfile.expand_home(name), error) from None
    return None


def _print_tables(tables: dict[str, "Table"], only: str | None) -> None:
    names = [only] if only else [name for name in tables if name != "vms"]
    for name in names:
        table = tables[name]
        rows = table.rows if only else table.rows[:_MOST_ROWS]
        if not only:
            output.say("\n" * (name != names[0]) + table.title)
        if rows:
            footer = [table.footer] if table.footer else []
            output.print_table([header.upper() for header in table.headers], [*rows, *footer])
        else:
            output.say(table.if_empty)
        if hidden := len(table.rows) - len(rows):
            output.say(f"{hidden} more: see `tenure report --only {name}`.")
        if table.remark:
            output.say(table.remark)
