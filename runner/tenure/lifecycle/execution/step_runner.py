"""Takes one claimed VM through steps: read, record, send, wait, read back.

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
from tenure.ledger.stored import StepName
from tenure.lifecycle import ipfilter
from tenure.lifecycle.context import CancelledError, Context, Progress
from tenure.lifecycle.execution.destruction import Case, KeptError, permit_destroy
from tenure.lifecycle.execution.storage_queue import StorageQueues
from tenure.lifecycle.guest_match import RemainsError
from tenure.lifecycle.guest_state import GuestState, read_state
from tenure.lifecycle.steps import HibernatedError, Step, admin_tool
from tenure.model.actions import Action
from tenure.model.vm import Pending, Vm
from tenure.proxmox.calls import Call
from tenure.proxmox.client import TaskEnd
from tenure.proxmox.errors import (
    ForbiddenError,
    NoAnswerError,
    ProxmoxError,
    UnreachableError,
    task_error,
    task_warnings,
    volumes_left,
)
from tenure.proxmox.guest import Guest

RETRY_SECONDS = 60
TASK_SECONDS = 3600
_SILENCE_SECONDS = 20
_FRESH_SECONDS = 5


class LockedError(FailedError):
    def __init__(self, vm: Vm, lock: str) -> None:
        super().__init__(
            "locked",
            f"{vm.name} is locked in Proxmox ({lock}).",
            "Try again when that task has ended. If none is running, an admin can run "
            f"`{admin_tool(vm)} unlock {vm.vmid}` on {vm.node}.",
        )


class StaleReadError(FailedError):
    """So long has passed since the read that allowed a request that it must be made again."""

    def __init__(self, slow: str, verb: str) -> None:
        message = (
            f"{slow} was too slow for {verb}: "
            f"tenure changes a guest only within {_FRESH_SECONDS} s of checking it."
        )
        super().__init__("no_answer", message, "Try again later.")


class _UnknownTaskError(NoAnswerError):
    """The node answers, but not about this task."""


def _is_recent(moment: float) -> bool:
    # Neither the context's clock nor a monotonic one, which stands still while a laptop sleeps.
    return abs(time.time() - moment) < _FRESH_SECONDS


class StepRunner:
    def __init__(
        self,
        context: Context,
        job: str,
        vm: Vm,
        queues: StorageQueues,
        earlier_intents: list[Intent] | None = None,
    ) -> None:
        """`earlier_intents` is for a change that another job began."""
        self.context = context
        self.job = job
        self.vm = vm
        """Changes to it are stored with the next write to the ledger."""
        self.queues = queues
        self.intents = earlier_intents or []
        self.is_own_job = earlier_intents is None
        self.warnings: list[str] = []
        self.volumes_left: list[str] = []
        self.heeds_cancel = True
        self.may_finish_destroy = True
        """False while a harmless command settles what another job left."""
        self.lock_patience: float = RETRY_SECONDS
        self._claimed_on = vm.node
        self._stored = vm
        self._stored_intents = list(self.intents)
        self._last_read: GuestState | None = None

    @property
    def pending(self) -> Pending:
        return self.vm.pending or Pending(Action.RESTORE)

    @property
    def is_queued_in_ledger(self) -> bool:
        """The end of a turn on a storage is stored only with the next write."""
        return bool(self._stored.pending and self._stored.pending.queues)

    def outcomes(self, *names: StepName) -> set[str | None]:
        """How the writes of these steps have ended."""
        return {intent.outcome for intent in self.intents if intent.name in names}

    def say(self, text: str) -> None:
        self.context.on_progress(Progress(self.vm.name, text))

    def read_guest(self) -> GuestState:
        self._last_read = None
        try:
            state = read_state(self.context.proxmox, self.vm)
        except RemainsError:
            self.warn_of_stub()
            raise
        self.vm, self._last_read = state.vm, state
        return state

    def state(self) -> GuestState:
        """The last read, if nothing has been sent or waited for since."""
        last = self._last_read
        return last if last and _is_recent(last.at) else self.read_guest()

    def case(self, state: GuestState) -> Case:
        """What `permit_destroy` needs to know."""
        now, state = self.context.clock.now(), replace(state, vm=self.vm)
        node, own, may_finish = self._claimed_on, self.is_own_job, self.may_finish_destroy
        return Case(state, self.pending, self.intents, node, own, now, may_finish)

    def warn_of_stub(self) -> None:
        tool, vmid = admin_tool(self.vm), self.vm.vmid
        self.warnings.append(
            f"Proxmox has left a locked, empty guest under VMID {vmid}. "
            f"An admin can check it with `{tool} config {vmid}` on {self.vm.node}, "
            f"then run `{tool} unlock {vmid}` and `{tool} destroy {vmid} --purge`."
        )

    def take(self, step: Step) -> None:
        """Bring the guest to the step's goal, retrying wherever a repeat is safe."""
        if step.boots:
            self.set_ip_filter()
        storages, copies_to = step.storages(self.state()), step.copies_to()
        with self.queues.to_free_disks(self, storages), self.queues.to_clone(self, copies_to):
            if storages or copies_to:
                self._last_read = None
            self._take(step)

    def set_ip_filter(self) -> None:
        guest, context = self.state().guest, self.context
        for step in ipfilter.needed_steps(context.proxmox, context.site, self.vm, guest):
            self._take(step)

    def _take(self, step: Step) -> None:
        failure: TenureError = StaleReadError("The cluster", step.verb)
        for waited in self.backoff(RETRY_SECONDS):
            state = self.state()
            if state.guest.is_hibernated and not step.suits_hibernated:
                raise HibernatedError(self.vm)
            # Behind a lock, even a goal that looks reached may be half made.
            lock = "" if state.guest.is_hibernated else state.guest.text("lock")
            if lock and not step.passes_lock(state):
                failure = LockedError(self.vm, lock)
                if waited >= self.lock_patience:
                    break
                continue
            if (call := step.call(state)) is None:
                return None
            if step.can_be_put_back:
                self._remember_old_values(state.guest, call)
            try:
                self.send(step.stored_as, step.verb, call, state)
            except StaleReadError as error:
                failure = error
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

    def _remember_old_values(self, guest: Guest, call: Call) -> None:
        if self.pending.action is Action.CREATE:
            return
        written = {key: value for key, value in call.params.items() if value is not None}
        written |= dict.fromkeys(str(written.pop("delete", "")).split(","), "")
        old = {
            key: guest.text(key) or None
            for key, value in written.items()
            if key not in ("", "digest") and guest.text(key) != str(value)
        }
        self.vm = self.vm.with_pending(old_config=old | self.pending.old_config)

    def backoff(self, timeout: float) -> Iterator[float]:
        """Yield the seconds waited so far: at once, then after ever longer pauses."""
        clock, pause = self.context.clock, 0.2
        started = clock.monotonic()
        while True:
            if self.heeds_cancel and self.context.cancelled():
                raise CancelledError
            yield (waited := clock.monotonic() - started)
            self._last_read = None
            if waited >= timeout:
                return
            # Jitter, so that VMs that met on one lock do not meet again.
            clock.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, 5)

    def send(self, name: StepName, verb: str, call: Call, state: GuestState | None) -> None:
        """Record the intent, send the request once, and wait for its task.

        `state` is the read that led to the request. A guest that is yet to be made has none.
        """
        if call.destroys_data:
            if state is None:
                raise KeptError(self.vm.name, "its guest was not checked")
            permit = permit_destroy(self.case(state), whole_guest=call.destroys_guest, call=call)
            self.vm = self.vm.with_pending(permit=permit)
        read_at = self._confirmed_at(state, verb) if state else time.time()
        request = f"{call.method} /{'/'.join(map(str, call.path))}"
        now, number = self.context.clock.now(), len(self.intents)
        self.intents.append(Intent(self.vm.id, number, self.job, name, self.vm.vmid, request, now))
        self.store()
        self._last_read = None
        self.say(verb)
        if not _is_recent(read_at):
            self._note(number, outcome="refused")
            raise StaleReadError("The ledger", verb)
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

    def _confirmed_at(self, state: GuestState, verb: str) -> float:
        """Status calls can queue for long behind a hung guest. A read of the config does not."""
        if time.time() - state.at < _FRESH_SECONDS / 2:
            return state.at
        again = self.read_guest()
        if again.guest != state.guest or not _is_recent(again.at):
            raise StaleReadError("The cluster", verb)
        return again.at

    def await_open_tasks(self) -> None:
        """Wait out every request whose end was not seen."""
        self._last_read = None
        for intent in self.intents:
            if intent.task and intent.outcome is None:
                with suppress(ProxmoxError, ForbiddenError, _UnknownTaskError):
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
        end, log = self._task_end(task), list[str]()
        if end.exit_status != "OK" or self.intents[number].request.startswith("DELETE"):
            with suppress(TenureError):
                log = self.context.proxmox.task_log(task)
        self.report_volumes(volumes_left(log))
        if end.warned and (task_warnings(log) or not volumes_left(log)):
            text = "; ".join(task_warnings(log)) or end.exit_status
            self.warnings.append(f"Proxmox warned: {text}")
        if end.succeeded:
            self._note(number, outcome="ok")
            return
        error = task_error(end.exit_status, log)
        did_nothing = isinstance(error, ForbiddenError) or error.did_nothing
        self._note(number, outcome="refused" if did_nothing else "failed")
        raise error

    def report_volumes(self, volumes: list[str]) -> None:
        """Once their guest is gone, the token can neither see nor free them."""
        self.volumes_left += volumes
        self.warnings += [
            f"Proxmox has left the disk {volume} behind. An admin can run `pvesm free {volume}` "
            f"on {self.vm.node}."
            for volume in volumes
        ]

    def _task_end(self, task: str) -> TaskEnd:
        clock = self.context.clock
        task_end = self.context.active_tasks.follow(self.context.proxmox, clock, task)
        answered = clock.monotonic()
        for _ in clock.polls(TASK_SECONDS):
            try:
                if end := task_end():
                    return end
                answered = clock.monotonic()
            except (ProxmoxError, ForbiddenError, NoAnswerError, UnreachableError) as error:
                if clock.monotonic() - answered > _SILENCE_SECONDS:
                    silent = isinstance(error, NoAnswerError | UnreachableError)
                    kind = NoAnswerError if silent else _UnknownTaskError
                    raise kind(
                        f"The status of its Proxmox task cannot be read. {error.message}"
                    ) from None
        raise NoAnswerError(f"The task {task} is still running after {TASK_SECONDS} s.")

    def _read_back(self, step: Step) -> None:
        for _ in self.context.clock.polls(step.patience()):
            if step.reached(self.read_guest()):
                return
        raise FailedError(
            "no_effect",
            f"Proxmox accepted {step.verb} for {self.vm.name}, but the guest does not show it.",
            "Try again, or ask an admin to check the guest in Proxmox.",
        )
