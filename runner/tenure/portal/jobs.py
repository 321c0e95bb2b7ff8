"""The jobs that this process has started. To what the ledger has, this adds live progress."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from tenure.api import Client, Consent, OpenSite, Runner, RunningJob
from tenure.model.caller import Caller
from tenure.model.job_request import JobRequest
from tenure.portal.limits import TooManyError

MOST_JOBS_OF_A_USER = 4
_MOST_REMEMBERED = 200


@dataclass
class _Entry:
    user: str
    started: Future[RunningJob] = field(default_factory=Future)
    job_id: str | None = None

    @property
    def is_running(self) -> bool:
        return not self.started.done() or not self.started.result().done


class JobBoard:
    def __init__(self, new_runner: Callable[[], Runner]) -> None:
        self._new_runner = new_runner
        self._lock = threading.Lock()
        self._entries: dict[str, _Entry] = {}

    def start(
        self, key: str, site: OpenSite, caller: Caller, request: JobRequest, consent: Consent
    ) -> RunningJob:
        """Start a job, unless this `key` has one: a double click sends the same form twice."""
        with self._lock:
            earlier = self._entries.get(key)
            if earlier is None:
                self._make_room(caller.user, site.file.site.portal.max_jobs)
                entry = self._entries[key] = _Entry(caller.user)
        if earlier:
            return earlier.started.result()
        # Connections of its own, so that no job waits behind the pages, or they behind it.
        own_site = OpenSite(site.file, clock=site.clock)
        try:
            job = Client(own_site, caller, self._new_runner()).start(request, consent)
        except BaseException as error:
            with self._lock:
                del self._entries[key]
            entry.started.set_exception(error)
            own_site.close()
            raise
        job.when_done(own_site.close)
        entry.job_id = job.id
        entry.started.set_result(job)
        return job

    def has_started(self, key: str) -> bool:
        return key in self._entries

    def find(self, job_id: str) -> RunningJob | None:
        with self._lock:
            found = [entry for entry in self._entries.values() if entry.job_id == job_id]
        return found[0].started.result() if found else None

    def running(self) -> list[RunningJob]:
        with self._lock:
            started = [entry.started for entry in self._entries.values() if entry.started.done()]
        return [job.result() for job in started if not job.result().done]

    def _make_room(self, user: str, in_all: int) -> None:
        ended = [key for key, entry in self._entries.items() if not entry.is_running]
        for key in ended[:-_MOST_REMEMBERED]:
            del self._entries[key]
        users = [entry.user for entry in self._entries.values() if entry.is_running]
        hint = "Try again when one has ended."
        if (theirs := users.count(user)) >= MOST_JOBS_OF_A_USER:
            raise TooManyError(f"You have {theirs} jobs running, which is the limit.", hint)
        if len(users) >= in_all:
            raise TooManyError("The portal is already running the maximum number of jobs.", hint)
