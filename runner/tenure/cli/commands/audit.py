"""Commands that read and check the record: jobs and the audit trail."""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tenure.cli import lazy, output
from tenure.cli.declare import command, group
from tenure.cli.options import Change, Common, Text, argument, option
from tenure.errors import EXIT_FOUND_SOMETHING, InvalidError
from tenure.text import counted

if TYPE_CHECKING:
    from tenure.api import Client

app = typer.Typer()
audit = group("List, verify, export and prune the audit trail.")
app.add_typer(audit, name="audit")

Last = Annotated[
    int | None,
    option("--last", "--limit", metavar="N", min=1, max=10**9, help="Show only the newest N."),
]

_CSV_COLUMNS = (
    *("seq", "time", "actor", "as", "source", "awx_job", "job", "action", "vm", "vmid", "owner"),
    *("team", "outcome", "error", "changes", "before", "after", "tasks", "isolation"),
    *("image_digest", "site_hash", "hash"),
)


@dataclass(frozen=True)
class AuditFilters:
    vm: Annotated[Text, option("--vm", metavar="VM", help="Entries about this VM.")] = None
    user: Annotated[
        Text,
        option("--user", metavar="USER", help="Entries by this user, or made with --as this user."),
    ] = None
    job: Annotated[Text, option("--job", metavar="JOB", help="Entries of this job.")] = None
    since: Annotated[
        Text, option(metavar="TIME", help="From this date, time or age, such as 7d.")
    ] = None
    until: Annotated[Text, option(metavar="TIME", help="Up to this date, time or age.")] = None
    outcome: Annotated[
        Literal["ok", "failed", "invalid", "refused"] | None,
        option(metavar="OUTCOME", help="One of ok, failed, invalid or refused."),
    ] = None

    def entries(self, client: "Client", last: int | None = None) -> Iterator[dict[str, Any]]:
        since = _moment(client, "--since", self.since, time.min)
        until = _moment(client, "--until", self.until, time(23, 59, 59))
        chosen = lazy.api.AuditFilter(self.vm, self.user, self.job, self.outcome, since, until)
        return client.audit_entries(chosen, last)


@command(app, "jobs", "jobs", "jobs 20270105-101500-3f9a2c")
def jobs(
    *,
    job: Annotated[Text, argument("[JOB]", "Show this job's output.")] = None,
    last: Last = 50,
    common: Common,
) -> None:
    """List past jobs, or show the output of one."""
    with lazy.session.open_session(common, "jobs") as session:
        client = session.client
        listed = [client.show_job(job)] if job else client.list_jobs(last or 50)
        text = job and client.job_output(job)
    found = [info.as_json() for info in listed]
    if common.json:
        output.print_json(job=job, jobs=found, **{"output": text} if job else {})
    elif job:
        error = found[0]["error"]
        facts = found[0] | {"vms": ", ".join(found[0]["vms"]), "error": error and error["message"]}
        output.print_pairs(facts)
        output.say(text.rstrip() if text else "There is no output of this job on this host.")
    elif found:
        rows = ((j["id"], _who(j), j["operation"], j["status"], _few(j["vms"])) for j in found)
        output.print_table(("JOB", "BY", "OPERATION", "STATUS", "VMS"), rows)
    elif not common.quiet:
        output.note("No jobs yet.")


@command(audit, "list", "audit list --vm web1", "audit list --outcome refused --since 7d")
def list_entries(filters: AuditFilters, common: Common, last: Last = None) -> None:
    """List audit entries, oldest first.

    With -v it also lists the internal entries, such as the start and end of each job.
    """
    with lazy.session.open_session(common, "audit") as session:
        entries = list(filters.entries(session.client, last))
    if common.json:
        return output.print_json(entries=entries)
    shown = [
        e for e in entries if common.verbose or last or e["action"] not in lazy.api.BOOKKEEPING
    ]
    return output.print_table(
        ("SEQ", "TIME (UTC)", "BY", "SOURCE", "ACTION", "VM", "OUTCOME"),
        (
            (
                e["seq"],
                lazy.render.short_time(e["time"]),
                _who(e),
                e["source"],
                e["action"],
                e["vm"],
                e["outcome"],
            )
            for e in shown
        ),
    )


@command(audit, "export", "audit export > audit.jsonl", "audit export --csv --since 30d")
def export(
    filters: AuditFilters,
    common: Common,
    *,
    csv: Annotated[bool, option("--csv", help="Print CSV.")] = False,
    last: Last = None,
) -> None:
    """Print complete audit entries, as JSON Lines or CSV."""

    def cell(value: Any) -> Any:
        return json.dumps(value) if isinstance(value, dict | list) else value

    with lazy.session.open_session(common, "audit") as session:
        entries = filters.entries(session.client, last)
        if common.json:
            output.print_json(entries=list(entries))
        elif csv:
            rows = ([cell(entry.get(column)) for column in _CSV_COLUMNS] for entry in entries)
            output.print_csv(_CSV_COLUMNS, rows)
        else:
            for entry in entries:
                print(json.dumps(entry, separators=(",", ":")))


@command(audit, "verify", "audit verify", 'audit verify --head "$(cat checkpoint)"')
def verify(
    common: Common,
    head: Annotated[
        Text,
        option(metavar="CHECKPOINT", help="A checkpoint that you saved from `tenure audit head`."),
    ] = None,
) -> int:
    """Check that the audit trail and job artifacts are unchanged.

    The exit code is 4 if anything is damaged.
    """
    with lazy.session.open_session(common, "audit") as session:
        verdict = session.client.verify_audit(head)
    if common.json:
        damage = verdict.damage and vars(verdict.damage)
        output.print_json(**vars(verdict) | {"head": str(verdict.head), "damage": damage})
    elif verdict.damage:
        output.say(f"Damaged. {verdict.damage.message}")
    elif not common.quiet:
        rows, runs = counted(verdict.head.seq, "row"), counted(verdict.runs_checked, "run")
        output.say(f"Intact: {rows}, and the artifacts of {runs}.")
        if verdict.runs_unchecked:
            output.say(
                f"Not checked: {verdict.runs_unchecked} more, whose artifacts are pruned, "
                "on another host or not yours."
            )
    return EXIT_FOUND_SOMETHING if verdict.damage else 0


@command(audit, "head", "audit head > checkpoint")
def print_head(common: Common) -> None:
    """Print a checkpoint of the audit trail.

    Save it on another machine. With it, `tenure audit verify --head` can detect that entries were
    removed or rewritten.
    """
    with lazy.session.open_session(common, "audit") as session:
        head = session.client.audit_head()
    if common.json:
        output.print_json(head=head)
    else:
        output.say(head)


@command(audit, "prune", "audit prune --older-than 180d")
def prune(
    older_than: Annotated[str, option(metavar="TIME", help="An age such as 180d, or a date.")],
    change: Change,
    common: Common,
) -> None:
    """Remove the artifacts of old jobs.

    For admins. The removal is recorded. Audit entries are never removed.
    """
    with lazy.session.open_session(common, "prune", change) as session:
        client = session.client
        before = _moment(client, "--older-than", older_than, time.min) or client.site.clock.now()
        pruned = client.prune_artifacts(before, dry_run=change.dry_run)
    if common.json:
        output.print_json(changed=bool(pruned), pruned=pruned)
    elif not common.quiet and (pruned or change.dry_run or sys.stdout.isatty()):
        # Cron mails whatever is printed, so there it does not say that it did nothing.
        verb = "Would prune" if change.dry_run else "Pruned"
        output.say(f"{verb} the artifacts of {counted(len(pruned), 'run')}.")


def _moment(client: "Client", flag: str, text: str | None, day_at: time) -> datetime | None:
    if text is None:
        return None
    try:
        if "-" in text:
            return lazy.units.parse_moment(text, day_at=day_at)
        return client.site.clock.now() - lazy.units.parse_duration(text)
    except ValueError as error:
        raise InvalidError("bad_value", f"{flag}: {error}.", "Give an age or a date.") from None


def _who(entry: dict[str, Any]) -> str:
    return f"{entry['actor']} as {entry['as']}" if entry["as"] else str(entry["actor"])


def _few(names: list[str]) -> str:
    return " ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} more"
