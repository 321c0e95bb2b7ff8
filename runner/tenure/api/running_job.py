"""A job that runs in a thread of its own, so that a web request need not wait for it."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from tenure.errors import TenureError
from tenure.lifecycle.context import Progress
from tenure.lifecycle.result import JobResult


class RunningJob:
    def __init__(self, work: Callable[["RunningJob"], JobResult]) -> None:
        self.progress: dict[str, Progress] = {}
        """The latest progress of each VM. It is replaced whole, so any thread may read it."""
        self._id: str | None = None
        self._id_is_known = threading.Event()
        self._cancel = threading.Event()
        self._telling = threading.Lock()
        pool = ThreadPoolExecutor(1, thread_name_prefix="job")
        self._result = pool.submit(self._run, work)
        pool.shutdown(wait=False)

    @property
    def id(self) -> str | None:
        """Waits until the job is in the ledger. None if it ended without a record."""
        self._id_is_known.wait()
        return self._id

    @property
    def done(self) -> bool:
        return self._result.done()

    def wait(self, timeout: float | None = None) -> JobResult:
        """Raises TimeoutError if the job still runs after that many seconds."""
        return self._result.result(timeout)

    def when_done(self, then: Callable[[], None]) -> None:
        self._result.add_done_callback(lambda _: then())

    def cancel(self) -> None:
        """Start nothing new, and undo unfinished creates, as a first Ctrl-C does."""
        self._cancel.set()

    def is_cancelled(self) -> bool:
        return self._cancel.is_set()

    def begun(self, job_id: str) -> None:
        self._id = job_id
        self._id_is_known.set()

    def tell(self, progress: Progress) -> None:
        with self._telling:
            self.progress = self.progress | {progress.vm: progress}

    def _run(self, work: Callable[["RunningJob"], JobResult]) -> JobResult:
        try:
            return work(self)
        except TenureError as error:
            return JobResult.of_error(error, self._id)
        finally:
            self._id_is_known.set()
