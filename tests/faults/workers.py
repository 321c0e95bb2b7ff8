"""Real processes that call the core directly. They are forked, so each costs milliseconds."""

import multiprocessing
import os
from contextlib import ExitStack, closing

from tenure.api import Client, Consent, InProcess, JobResult, OpenSite
from tenure.errors import TenureError
from tenure.model.caller import Caller
from tenure.model.sitefile import load_site
from tests.support.lab import Report, order_of

# From a server with no threads, since the test's own process runs the cluster in one.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [__name__, "alembic.command", "sqlalchemy.dialects.postgresql", "sqlalchemy.dialects.sqlite"]
)
_PATIENCE_SECONDS = 600


class Worker:
    def __init__(self):
        self._pipe, theirs = _PROCESSES.Pipe()
        self._process = _PROCESSES.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        self._pipe.recv()

    def begin(self, config, user, operation, *vms, **options):
        self._pipe.send((config, user, operation, vms, options))

    def has_ended(self, within):
        return self._pipe.poll(within)

    def report(self):
        assert self.has_ended(_PATIENCE_SECONDS), "the job hangs"
        return self._pipe.recv()

    def signal(self, number):
        os.kill(self._process.pid, number)

    def close(self):
        """Also the way to `kill -9` it."""
        self._process.kill()
        self._process.join()
        self._pipe.close()


def race(lab, *orders):
    """Run each (user, operation, VM...) in a process of its own, all at once."""
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker())) for _ in orders]
        for worker, order in zip(workers, orders, strict=True):
            worker.begin(lab.config, *order)
        return [worker.report() for worker in workers]


def _serve(pipe):
    pipe.send("ready")
    while True:
        try:
            request = pipe.recv()
        except EOFError:
            return
        pipe.send(_run(*request))


def _run(config, user, operation, vms, options):
    try:
        file, order = load_site(config, {}), order_of(operation, *vms, **options)
        with closing(OpenSite(file)) as site:
            return Report.of(Client(site, Caller(user), InProcess()).run(order, Consent(yes=True)))
    except TenureError as error:
        return Report.of(JobResult.of_error(error))
