"""Makes a new guest, and finds out what became of an attempt whose end was not seen."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from tenure.errors import FailedError, RefusedError, TenureError
from tenure.ledger import key_values
from tenure.ledger.entries import AuditOrigin
from tenure.ledger.intents import Intent
from tenure.ledger.stored import StepName
from tenure.lifecycle.execution.step_runner import TASK_SECONDS, StaleReadError, StepRunner
from tenure.lifecycle.guest_match import LostError, UnclearError, find
from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.planning.plan import CreateCall
from tenure.lifecycle.steps import admin_tool
from tenure.model.vm import Vm
from tenure.policy.allocation import next_vmid
from tenure.proxmox.errors import NoAnswerError, ProxmoxError
from tenure.proxmox.guest import Guest
from tenure.proxmox.privileges import line_to_pool

_RETRY_SECONDS = 600
# How long a request that got no answer may still be on its way.
_IN_FLIGHT = timedelta(seconds=60)


class StuckError(FailedError):
    """No token can clear a lock."""

    def __init__(self, vm: Vm) -> None:
        tool = admin_tool(vm)
        super().__init__(
            "stuck",
            f"{vm.name} is stuck: VMID {vm.vmid} is locked or hidden, and no task runs on it.",
            f"An admin can check it with `{tool} config {vm.vmid}` on {vm.node}, then run "
            f"`{tool} unlock {vm.vmid}`, `{tool} destroy {vm.vmid}` and `tenure reconcile`.",
        )


class OutsidePoolError(StuckError):
    """The token can change nothing outside its pool."""

    def __init__(self, vm: Vm, pool: str | None, cause: str) -> None:
        super().__init__(vm)
        self.message = f"{vm.name} was left unfinished outside the pool, as VMID {vm.vmid}. {cause}"
        self.hint = (
            f"An admin can run `{admin_tool(vm)} destroy {vm.vmid}` on {vm.node}, or "
            f"`{line_to_pool(str(pool), [vm.vmid])}`, and then `tenure reconcile`."
        )


def create_guest(runner: StepRunner, create_call: CreateCall, origin: AuditOrigin) -> None:
    failure: TenureError = NoAnswerError(
        f"No answer came while {create_call.verb} {runner.vm.name}."
    )
    taken: set[int] = set()
    for _ in runner.backoff(_RETRY_SECONDS):
        while not runner.context.proxmox.vmid_is_free(runner.vm.vmid):
            if find_created_guest(runner):
                return  # An attempt that was given up has arrived after all.
            _take_next_vmid(runner, create_call, taken, origin)
        if create_call.copy_of:
            _check_source(runner, *create_call.copy_of)
        call = create_call.call(runner.vm)
        name = StepName.CLONE if call.path[-1] == "clone" else StepName.CREATE
        try:
            runner.send(name, create_call.verb, call, None)
        except StaleReadError as error:
            failure = error
            continue
        except NoAnswerError as error:
            failure = error
        except ProxmoxError as error:
            failure = error
            if not _may_try_again(runner, name, error):
                raise
        if find_created_guest(runner):
            return
        if runner.intents[-1].outcome == "ok":
            raise LostError(runner.vm)
    raise failure


def _check_source(runner: StepRunner, source: Vm, planned: Guest) -> None:
    """The source is not claimed, and while the copy waits, its VMID may even change hands."""
    proxmox, now = runner.context.proxmox, None
    with suppress(LostError):
        now = proxmox.guest_in_force(find(proxmox, source).ref)
    if now is None or _copied(now) != _copied(planned):
        message = f"{source.name} has changed since its copy was planned."
        raise FailedError("plan_changed", message, "Run the command again.")


def _copied(guest: Guest) -> object:
    """What the copy was admitted with."""
    return guest.ref, guest.cores, guest.sockets, guest.memory_mib, guest.disks, guest.addresses


def _may_try_again(runner: StepRunner, name: StepName, error: ProxmoxError) -> bool:
    is_free = runner.context.proxmox.vmid_is_free(runner.vm.vmid)
    if error.failed_to_join_pool:
        if not is_free:
            raise OutsidePoolError(runner.vm, runner.context.site.proxmox.pool, error.message)
        # A clone clears up after itself. A new VM leaves its disks.
        runner.report_volumes(error.new_volumes)
        return name is StepName.CLONE and error.worth_another_look
    if error.started_no_worker and name is StepName.CREATE and not is_free:
        runner.warn_of_stub()
    # A volume that is in the way is refused in the same words as a VMID that is taken.
    return (error.vmid_taken and not is_free) or error.worth_another_look


def find_created_guest(runner: StepRunner) -> GuestState | None:
    """The new guest, finished and fingerprinted, or None once it is certain that there is none."""
    # Another job's intents may be from an old copy of the ledger, so then the cluster is asked.
    may_exist = runner.vm.fingerprint or _attempts(runner, lambda i: i.outcome != "refused")
    if runner.is_own_job and not may_exist:
        return None
    if _attempts(runner, lambda intent: intent.outcome is None and bool(intent.task)):
        runner.await_open_tasks()
    for _ in runner.context.clock.polls(TASK_SECONDS):
        # Asked before the read, so that a task that ends in between cannot be missed.
        may_still_come = _may_still_come(runner)
        try:
            state = runner.read_guest()
        except LostError as lost:
            if lost.replaced or not may_still_come:
                return None
        except UnclearError:
            if not may_still_come:
                if _attempts(runner, lambda intent: intent.outcome != "refused"):
                    raise StuckError(runner.vm) from None
                return None
        else:
            # A container shows without a lock while its task still runs and has not pooled it.
            if may_still_come and runner.context.proxmox.has_running_task(
                state.guest.ref.node, state.guest.ref.vmid
            ):
                continue
            if not state.guest.is_being_made:
                runner.vm = runner.vm.replace(fingerprint=state.guest.fingerprint)
                return state
            if not may_still_come:
                raise StuckError(runner.vm)
    raise NoAnswerError(f"It is still not known whether {runner.vm.name} was created.")


def _attempts(runner: StepRunner, which: Callable[[Intent], bool]) -> list[Intent]:
    return [
        intent
        for intent in runner.intents
        if intent.name in (StepName.CLONE, StepName.CREATE)
        and intent.vmid == runner.vm.vmid
        and which(intent)
    ]


def _may_still_come(runner: StepRunner) -> bool:
    vm, attempts = runner.vm, _attempts(runner, lambda intent: intent.outcome is None)
    if vm.fingerprint or not vm.pending or not attempts:
        return False
    if runner.context.clock.now() <= attempts[-1].sent + _IN_FLIGHT:
        return True
    node, vmid = vm.pending.source_node or vm.node, vm.pending.template or vm.vmid
    return runner.context.proxmox.has_running_task(node, vmid)


def _take_next_vmid(
    runner: StepRunner, create_call: CreateCall, taken: set[int], origin: AuditOrigin
) -> None:
    """Somebody outside tenure has the VMID. Their guest is never touched."""
    before = runner.vm
    if create_call.vmid_is_fixed:
        raise RefusedError("vmid_taken", f"VMID {before.vmid} is taken.", "Choose another VMID.")
    taken.add(before.vmid)
    with runner.fenced() as db:
        previous = db.key_values.get(key_values.LAST_VMID)
        vmid = next_vmid(runner.context.site.proxmox.vmids, previous, db.vms.vmids() | taken)
        after = db.vms.save(before.replace(vmid=vmid))
        db.key_values.set(key_values.LAST_VMID, vmid)
        now = runner.context.clock.now()
        db.audit.append(origin.entry(now, "reserve", vm=after, before=before))
    runner.vm = after
