"""Makes a new guest, and finds out what became of an attempt whose end was not seen."""

import time
from collections.abc import Callable
from datetime import timedelta

from tenure.errors import FailedError, RefusedError, TenureError
from tenure.ledger import key_values
from tenure.ledger.entries import AuditOrigin
from tenure.ledger.intents import Intent
from tenure.lifecycle.execution.step_runner import TASK_SECONDS, StaleReadError, StepRunner
from tenure.lifecycle.guest_match import LostError, UnclearError
from tenure.lifecycle.planning.plan import CreateCall
from tenure.lifecycle.steps import Seen, admin_tool
from tenure.model.vm import Vm
from tenure.policy.allocation import next_vmid
from tenure.proxmox.errors import NoAnswerError, ProxmoxError

MAKING_VERBS = ("cloning", "creating")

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
        try:
            runner.send(create_call.verb, create_call.call(runner.vm), time.time())
        except StaleReadError:
            continue
        except NoAnswerError as error:
            failure = error
        except ProxmoxError as error:
            failure = error
            # A volume that is in the way is refused in the same words as a VMID that is taken.
            lost_race = error.vmid_taken and not runner.context.proxmox.vmid_is_free(runner.vm.vmid)
            if not (lost_race or error.worth_another_look):
                raise
        if find_created_guest(runner):
            return
        if runner.intents[-1].outcome == "ok":
            raise LostError(runner.vm)
    raise failure


def find_created_guest(runner: StepRunner) -> Seen | None:
    """The new guest, finished and fingerprinted, or None once it is certain that there is none."""
    if runner.vm.fingerprint is None and not _attempts(runner, lambda i: i.outcome != "refused"):
        return None
    if _attempts(runner, lambda intent: intent.outcome is None and bool(intent.task)):
        runner.await_open_tasks()
    for _ in runner.context.clock.polls(TASK_SECONDS):
        # Asked before the look, so that a task that ends in between cannot be missed.
        may_still_come = _may_still_come(runner)
        try:
            seen = runner.read_guest()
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
                seen.guest.ref.node, seen.guest.ref.vmid
            ):
                continue
            if seen.guest.text("lock") not in ("clone", "create"):
                runner.vm = runner.vm.replace(fingerprint=seen.guest.fingerprint)
                return seen
            if not may_still_come:
                raise StuckError(runner.vm)
    raise NoAnswerError(f"It is still not known whether {runner.vm.name} was made.")


def _attempts(runner: StepRunner, which: Callable[[Intent], bool]) -> list[Intent]:
    return [
        intent
        for intent in runner.intents
        if intent.name in MAKING_VERBS and intent.vmid == runner.vm.vmid and which(intent)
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
        raise RefusedError("vmid_taken", f"VMID {before.vmid} is taken.", "Choose another.")
    taken.add(before.vmid)
    with runner.fenced() as db:
        previous = db.key_values.get(key_values.LAST_VMID)
        vmid = next_vmid(runner.context.site.proxmox.vmids, previous, db.vms.vmids() | taken)
        after = db.vms.save(before.replace(vmid=vmid))
        db.key_values.set(key_values.LAST_VMID, vmid)
        now = runner.context.clock.now()
        db.audit.append(origin.entry(now, "reserve", vm=after, before=before))
    runner.vm = after
