"""How far a job has come, from the ledger alone. Any process on any host can so follow it."""

import json
from dataclasses import dataclass

from tenure.api.audit import JobInfo, show_job
from tenure.ledger.chain import Search
from tenure.ledger.ledger import LedgerSession
from tenure.lifecycle.context import Context, Progress
from tenure.lifecycle.result import JobResult

# A worker is started at once, so a job that has waited this long has lost its launcher.
_QUEUED_SECONDS = 120


@dataclass(frozen=True)
class JobProgress:
    job: JobInfo
    vms: list[Progress]
    result: JobResult | None
    """None until it has ended."""
    is_silent: bool
    """It has not ended, and nothing seems to be working on it."""


def job_progress(context: Context, job_id: str) -> JobProgress:
    info = show_job(context, job_id)
    with context.ledger.read() as db:
        job, vms = db.jobs.get(info.id), _progress(db, info.id)
        is_silent = any(silent.id == info.id for silent in db.jobs.silent(_QUEUED_SECONDS))
    result = JobResult.from_json(job.result) if job and job.result else None
    return JobProgress(info, vms, result, is_silent)


def _progress(db: LedgerSession, job_id: str) -> list[Progress]:
    latest: dict[str, Progress] = {}
    for row in list(db.audit.rows(Search(job=job_id))):
        entry = json.loads(row.body)
        name = entry["vm"]
        if entry["action"] == "begin":
            latest |= {
                vm: Progress(vm, "starting the job", "queued") for vm in entry.get("vms", ())
            }
        elif entry["action"] == "reserve":
            sent = [step.name for step in db.intents.of(entry["vm_id"]) if step.job == job_id]
            latest[name] = Progress(name, sent[-1].replace("_", " ") if sent else "getting ready")
        elif name and entry["error"]:
            latest[name] = Progress(name, entry["error"]["message"], "failed")
        elif name:
            latest[name] = Progress(name, "done", "done")
    return list(latest.values())
