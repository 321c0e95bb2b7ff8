"""Takes one claimed VM through steps: look, record, send, wait, read back.

No other code sends a write to the cluster.
"""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from tenure.errors import FailedError, InvalidError, TenureError
from tenure.ledger.intents import Intent
from tenure.ledger.ledger import LedgerSession
from tenure.lifecycle import guest_match
from tenure.lifecycle.context import Context, Progress
from tenure.lifecycle.steps import Seen, Step, admin_tool
from tenure.model.vm import Vm
from tenure.proxmox.calls import Call
from tenure.proxmox.client import TaskEnd
from tenure.proxmox.errors import ForbiddenError, NoAnswerError, ProxmoxError, UnreachableError

RETRY_SECONDS = 60
TASK_SECONDS = 3600
_SILENCE_SECONDS = 20
_FRESH_SECONDS = 5


class CancelledError(FailedError):
    def __init__(self) -> None:
        super().__init__("cancelled", "The job was interrupted.", "Run the command again.")


class LockedError(FailedError):
    def __init__(self, vm: Vm, lock: str) -> None:
        super().__init__(
            "locked",
            f"{vm.name} is locked in Proxmox ({lock}).",
            "Try again when that task has ended. If none is running, an admin can run "
            f"`{admin_tool(vm)} unlock {vm.vmid}` on {vm.node}.",
        )


class HibernatedError(FailedError):
    def __init__(self, vm: Vm) -> None:
        hint = f"Run `tenure start {vm.name}` first."
        super().__init__("locked", f"{vm.name} is hibernated.", hint)


class StaleReadError(Exception):
    """So long has passed since the look that allowed a request that it must be made again."""


class _UnknownTaskError(NoAnswerError):
    """The node answers, but not about this task."""


def _is_recent(moment: float) -> bool:
    # Neither the context's clock nor a monotonic one, which stands still while a laptop sleeps.
    return abs(time.time() - moment) < _FRESH_SECONDS


class StepRunner:
    def __init__(self, context: Context, job: str, vm: Vm, intents: list[Intent]) -> None:
        self.context = context
        self.job = job
        self.vm = vm
        """Changes to it are stored with the next write to the ledger."""
        self.intents = intents
        self.warnings: list[str] = []
        self.heeds_cancel = True
        self.lock_patience: float = RETRY_SECONDS
        self._stored = vm
        self._stored_intents = list(intents)
        self._last_look: Seen | None = None

    @property
    def may_have_changed(self) -> bool:
        return any(intent.outcome != "refused" for intent in self.intents)

    def say(self, text: str) -> None:
        self.context.on_progress(Progress(self.vm.name, text))

    def read_guest(self) -> Seen:
        self._last_look = None
        started = time.time()
        try:
            guest = guest_match.find(self.context.proxmox, self.vm)
        except guest_match.RemainsError:
            tool, vmid = admin_tool(self.vm), self.vm.vmid
            self.warnings.append(
                f"Proxmox has left a locked stub under VMID {vmid}. An admin can run "
                f"`{tool} unlock {vmid}` and `{tool} destroy {vmid} --purge` on {self.vm.node}."
            )
            raise
        self.vm = self.vm.replace(node=guest.ref.node)
        self._last_look = Seen(self.context.proxmox, self.vm, guest, started)
        return self._last_look

    def seen(self) -> Seen:
        """The last look, if nothing has been sent or waited for since."""
        last = self._last_look
        return last if last and _is_recent(last.at) else self.read_guest()

    def take(self, step: Step) -> None:
        """Bring the guest to the step's goal, retrying wherever a repeat is safe."""
        failure: TenureError = NoAnswerError(f"The ledger was too slow for {step.verb}.")
        for waited in self.backoff(RETRY_SECONDS):
            seen = self.seen()
            if seen.guest.is_hibernated and not step.suits_hibernated:
                raise HibernatedError(self.vm)
            # Behind a lock, even a goal that looks reached may be half made.
            if (lock := seen.guest.text("lock")) and not seen.guest.is_hibernated:
                failure = LockedError(self.vm, lock)
                if waited >= self.lock_patience:
                    break
                continue
            if (call := step.call(seen)) is None:
                return None
            try:
                self.send(step.verb, call, seen.at)
            except StaleReadError:
                continue
            except NoAnswerError as error:
                if not step.repeatable:
                    raise
                failure = error
                self.await_open_tasks()
            except (ProxmoxError, ForbiddenError) as error:
                failure = error
                if isinstance(error, ForbiddenError) or not error.worth_another_look:
                    self.read_guest()  # A guest that has just vanished explains it better.
                    raise
            else:
                return self._read_back(step)
        raise failure

    def backoff(self, timeout: float) -> Iterator[float]:
        """Yield the seconds waited so far: at once, then after ever longer pauses."""
        clock, pause = self.context.clock, 0.2
        started = clock.monotonic()
        while True:
            if self.heeds_cancel and self.context.cancelled():
                raise CancelledError
            yield (waited := clock.monotonic() - started)
            self._last_look = None
            if waited >= timeout:
                return
            # Jitter, so that VMs that met on one lock do not meet again.
            clock.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, 5)

    def send(self, verb: str, call: Call, looked_at: float) -> None:
        """Record the intent, send the request once, and wait for its task."""
        request = f"{call.method} /{'/'.join(map(str, call.path))}"
        now, number = self.context.clock.now(), len(self.intents)
        self.intents.append(Intent(self.vm.id, number, self.job, verb, self.vm.vmid, request, now))
        self.store()
        self._last_look = None
        self.say(verb)
        if not _is_recent(looked_at):
            self._note(number, outcome="refused")
            raise StaleReadError
        try:
            task = self.context.proxmox.send(call)
        except (ProxmoxError, InvalidError, UnreachableError) as error:
            # An answer that is not Proxmox's says nothing of what became of the request.
            self._note(number, outcome=None if error.code == "not_proxmox" else "refused")
            self.store()
            raise
        if task is None:
            self._note(number, outcome="ok")
            return
        self._note(number, task=task)
        self.store()
        self._await(number, task)

    def await_open_tasks(self) -> None:
        """Wait out every request whose end was not seen."""
        self._last_look = None
        for intent in self.intents:
            if intent.task and intent.outcome is None:
                with suppress(ProxmoxError, _UnknownTaskError):
                    self._await(intent.number, intent.task)
        if any(intent.outcome is None for intent in self.intents):
            for _ in self.context.clock.polls(RETRY_SECONDS * 2):
                if not self.context.proxmox.has_running_task(self.vm.node, self.vm.vmid):
                    return

    @contextmanager
    def fenced(self) -> Iterator[LedgerSession]:
        """A write transaction that fails unless this job still holds the VM."""
        with self.context.ledger.write() as db:
            db.jobs.require_claim(self.job, self.vm.id)
            yield db

    @contextmanager
    def storing(self) -> Iterator[LedgerSession]:
        """A fenced transaction that ends by storing the VM and its intents."""
        with self.fenced() as db:
            yield db
            vm = self._store_in(db)
        self.vm = self._stored = vm
        self._stored_intents = list(self.intents)

    def store(self) -> None:
        with self.storing():
            pass

    def _store_in(self, db: LedgerSession) -> Vm:
        for intent in self.intents:
            if intent.number >= len(self._stored_intents):
                db.intents.add(intent)
            elif intent != self._stored_intents[intent.number]:
                db.intents.update(intent)
        return self.vm if self.vm == self._stored else db.vms.save(self.vm)

    def _note(self, number: int, **facts: str | None) -> None:
        self.intents[number] = replace(self.intents[number], **facts)  # type: ignore[arg-type]

    def _await(self, number: int, task: str) -> None:
        end = self._task_end(task)
        if end.warned:
            lines: list[str] = []
            with suppress(TenureError):
                lines = self.context.proxmox.task_warnings(task)
            text = "; ".join(lines) or end.exit_status
            self.warnings.append(f"Proxmox warned while {self.intents[number].name}: {text}")
        if end.succeeded:
            self._note(number, outcome="ok")
            return
        error = ProxmoxError(end.exit_status)
        self._note(number, outcome="refused" if error.did_nothing else "failed")
        raise error

    def _task_end(self, task: str) -> TaskEnd:
        clock = self.context.clock
        answered = clock.monotonic()
        for _ in clock.polls(TASK_SECONDS):
            try:
                if end := self.context.proxmox.task_end(task):
                    return end
                answered = clock.monotonic()
            except (ProxmoxError, ForbiddenError, NoAnswerError, UnreachableError) as error:
                if clock.monotonic() - answered > _SILENCE_SECONDS:
                    silent = isinstance(error, NoAnswerError | UnreachableError)
                    kind = NoAnswerError if silent else _UnknownTaskError
                    raise kind(f"Its task cannot be followed. {error.message}") from None
        raise NoAnswerError(f"The task {task} is still running after {TASK_SECONDS} s.")

    def _read_back(self, step: Step) -> None:
        for _ in self.context.clock.polls(step.patience()):
            if step.reached(self.read_guest()):
                return
        raise FailedError(
            "no_effect",
            f"Proxmox accepted {step.verb} for {self.vm.name}, but the guest does not show it.",
            "See the guest and its task log in Proxmox.",
        )
