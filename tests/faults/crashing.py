"""A job that dies in this process, at an exact moment, as if by `kill -9`."""

import itertools
import threading
from contextlib import contextmanager, suppress

from tenure.ledger.ledger import Ledger
from tenure.lifecycle.context import Context
from tenure.model.caller import Caller


class Killed(BaseException):
    """No handler of tenure's catches it."""


class _MortalLedger(Ledger):
    def __init__(self, ledger, moment):
        super().__init__(ledger.database, ledger.file)
        self._moment = moment

    @contextmanager
    def write(self):
        # Renewals come by the clock, and would shift the count on a slow machine.
        counts = threading.current_thread().name != "renewal"
        with super().write() as db:
            yield db
            if counts:
                self._moment("before a commit")
        if counts:
            self._moment("after a commit")


def run_until(lab, last, user, operation, *vms, file=None, **options):
    """Run a job that dies at its moment number `last`, or at the first that contains that text.

    Moments lie before and after each commit and each API write. Return the one at which the job
    died, or None if it lived to its end.
    """
    numbers, deaths = itertools.count(), []

    def moment(name):
        if deaths or last == next(numbers) or (isinstance(last, str) and last in name):
            deaths.append(name)
            raise Killed

    context = Context(file or lab.file, _MortalLedger(lab.ledger, moment), Caller(user), lab.clock)
    send = context.proxmox.send

    def mortal_send(call):
        request = f"{call.method} {call.path[-1]}"
        moment(f"before {request}")
        task = send(call)
        moment(f"after {request}")
        return task

    context.proxmox.send = mortal_send
    with suppress(Killed):
        lab.run(context, operation, *vms, **options)
    context.proxmox.close()
    return next(iter(deaths), None)
