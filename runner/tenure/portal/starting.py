"""From a form to a running job, and to the page that follows it."""

import hashlib
import json
from contextlib import suppress

from starlette.responses import Response

from tenure.api import Consent, JobResult
from tenure.errors import FailedError
from tenure.model.job_request import JobRequest
from tenure.portal.visit import Visit, redirect

_LEDGER_JOB_SECONDS = 5


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def key_of(visit: Visit) -> str:
    """The same for a form that is sent twice."""
    return digest([visit.token, visit.request.url.path, visit.form])


def start_job(
    visit: Visit,
    request: JobRequest,
    consent: Consent,
    *,
    back_to: str | None = None,
    password_seed: str | None = None,
) -> Response:
    """A change to the ledger alone is over at once, and goes `back_to` where it came from."""
    job = visit.portal.jobs.start(key_of(visit), visit.site, visit.caller, request, consent)
    if job.id is None:
        raise _error_of(job.wait())
    if back_to and not request.definition.writes_to_cluster:
        with suppress(TimeoutError):
            if job.wait(_LEDGER_JOB_SECONDS).status == "ok":
                return redirect(back_to, done=job.id)
    return redirect(f"/jobs/{job.id}", login=password_seed)


def _error_of(result: JobResult) -> FailedError:
    """Of a job that ended before it was recorded, as when its image is missing."""
    if result.error is None:
        return FailedError("nothing_to_do", "There was nothing left to do.")
    return FailedError(**result.error.as_json())
