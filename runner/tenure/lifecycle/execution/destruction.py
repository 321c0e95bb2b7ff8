"""The one place that decides whether data may be destroyed.

The step runner calls `permit_destroy` before each request that destroys a guest or a disk's
contents, retries too. It says yes for three reasons only. Evidence that is missing counts as no.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Any

from tenure.clock import timestamp
from tenure.errors import FailedError
from tenure.ledger.intents import Intent
from tenure.ledger.stored import StepName
from tenure.lifecycle.disk_steps import read_spare
from tenure.lifecycle.guest_state import GuestState
from tenure.model.actions import Action
from tenure.model.vm import Pending
from tenure.proxmox import history
from tenure.proxmox.calls import Call
from tenure.proxmox.errors import ForbiddenError, ProxmoxError
from tenure.proxmox.history import PastTask

# How long after its intent was recorded a request's task may have begun.
_SEND_SECONDS = 120
_CLOCK_ROUNDING_SECONDS = 2
_USES = history.STARTS + history.RESTORES + history.OTHER_USES
_DELETE_STEPS = (StepName.FORCE_STOP, StepName.SHUT_DOWN, StepName.DESTROY)
_CONFIG_TASK = "qmconfig"
_CREATE_STEPS = (StepName.CLONE, StepName.CREATE)


class Reason(StrEnum):
    """The values are stored in the audit."""

    ASKED = "asked"
    DATE_PASSED = "date_passed"
    NEVER_RAN = "never_ran"


class KeptError(FailedError):
    """The destroy is not permitted, so the guest or its disk is kept."""

    def __init__(self, name: str, why: str) -> None:
        super().__init__(
            "kept",
            f"{name} was not destroyed: {why}.",
            "Check it, and delete it if it is no longer needed.",
        )
        self.why = why


class NotSentError(KeptError):
    """An earlier job's delete never reached the cluster, or nothing shows that it did."""


@dataclass(frozen=True)
class Case:
    """The evidence on which `permit_destroy` decides."""

    state: GuestState
    pending: Pending
    intents: Sequence[Intent]
    node: str
    """Where the ledger had the guest when this job claimed it."""
    is_own_job: bool
    """Whether the job that is asking also began the change, and has held its claim since."""
    now: datetime
    may_finish: bool = True
    """False for a harmless command, which only settles what another job left."""

    def kept(self, why: str) -> KeptError:
        return KeptError(self.state.vm.name, why)

    def sent(self, *names: StepName) -> list[Intent]:
        return [i for i in self.intents if i.name in names and i.outcome != "refused"]


def permit_destroy(case: Case, *, whole_guest: bool, call: Call | None = None) -> dict[str, Any]:
    """Return the reason and its evidence, for the audit. Raise KeptError if there is none."""
    action = case.pending.action
    if call and call.vmid != case.state.vm.vmid:
        if not whole_guest or call.vmid != case.pending.spare_vmid:
            raise case.kept("the request is for another guest")
        reason, evidence = Reason.NEVER_RAN, spare_never_ran(case)
    elif call and call.freed_keys:
        reason, evidence = Reason.ASKED, _volume_was_given_up(case, call.freed_keys)
    elif action is Action.CREATE:
        reason, evidence = Reason.NEVER_RAN, _never_ran(case)
    elif action is Action.REAP:
        reason, evidence = Reason.DATE_PASSED, _date_passed(case)
    elif action is Action.DELETE:
        reason, evidence = Reason.ASKED, delete_still_holds(case)
    elif case.is_own_job and not whole_guest:
        reason, evidence = Reason.ASKED, _request(case)
    else:
        raise case.kept("nobody asked to destroy it")
    return {"reason": reason.value, "evidence": evidence}


def delete_still_holds(case: Case) -> dict[str, Any]:
    """The right to the VM and its filter were checked at admission, and it is claimed since."""
    sent = case.sent(*_DELETE_STEPS)
    if not sent and not case.is_own_job:
        raise NotSentError(
            case.state.vm.name, "its interrupted delete had not sent any request yet"
        )
    # Before anything is sent, a task of the second in which the delete began came before it.
    since = _on_cluster_clock(case, case.pending.began) + (0 if sent else 1)
    tasks = _tasks(case, since)
    # A restore copies the fingerprint, so only the tasks tell it from the guest that was there.
    destroyed = any(intent.outcome == "ok" for intent in case.sent(StepName.DESTROY))
    if destroyed or _restored(tasks, after=since if case.is_own_job else since - 1):
        raise case.kept("it has been restored since its delete started")
    if case.is_own_job:
        return _request(case)

    # The ledger may be an old copy, in which a delete that was given up still seems under way.
    first = _first_task_of(case, sent, tasks)
    if first is None or not _sees_all_tasks(case):
        why = "Proxmox's task list does not show how its interrupted delete ended"
        raise NotSentError(case.state.vm.name, why)
    had_stopped = first.succeeded and first.type != "hastop"
    if any(task.type in _USES for task in tasks[tasks.index(first) :]) or (
        had_stopped and case.state.running
    ):
        raise case.kept("it has been used since its delete started")
    return _request(case) | {"unused_since_task": first.upid}


def _volume_was_given_up(case: Case, keys: list[str]) -> dict[str, Any]:
    """Only the volume that was recorded at admission, once this change has taken it out."""
    pending, guest = case.pending, case.state.guest
    if not pending.volume or keys != [guest.unused_key(pending.volume)]:
        raise case.kept("nobody asked to destroy that volume")
    evidence, slot = _request(case) | {"volume": pending.volume}, str(pending.slot)
    swaps = case.sent(StepName.REPLACE_DISK, StepName.DETACH_DISK)
    if not swaps and not (case.is_own_job and slot.startswith("unused")):
        raise case.kept("the ledger does not show that this change detached it")
    if pending.action is Action.REBUILD:
        new = case.state.proxmox.guest_in_force(guest.ref).disks.get(slot)
        if new is None or new.volume == pending.volume:
            raise case.kept("no new disk is attached")
        evidence |= {"replaced_by": new.volume}
    if case.is_own_job:
        return evidence
    if not case.may_finish:
        raise case.kept("this command does not destroy anything that another job left behind")

    # The ledger may be an old copy, and Proxmox gives a freed volume's name to the next new one.
    since = _on_cluster_clock(case, int(swaps[-1].sent.timestamp()))
    tasks, known = _tasks(case, since), {intent.task for intent in case.intents}
    unknown = (t for t in tasks if t.type == _CONFIG_TASK and t.upid not in known)
    swap = next((t for t in tasks if t.upid == swaps[-1].task), None)
    if swaps[-1].task is None:
        swap = next((t for t in unknown if t.started <= since + _SEND_SECONDS), None)
    if swap is None or not _sees_all_tasks(case):
        raise case.kept("Proxmox's task list does not show how the unfinished change ended")
    later = [task for task in tasks[tasks.index(swap) + 1 :] if task.upid not in known]
    if case.state.running or any(task.type in (*_USES, _CONFIG_TASK) for task in later):
        raise case.kept("the VM has been used since the unfinished change")
    return evidence | {"unused_since_task": swap.upid}


def spare_never_ran(case: Case) -> dict[str, Any]:
    """A rebuild's spare guest is judged like any create that is undone."""
    if (spare := read_spare(case.state)) is None:
        raise case.kept("the temporary copy of its template was not found")
    made = [
        replace(intent, name=StepName.CLONE, vmid=spare.vm.vmid)
        for intent in case.sent(StepName.MAKE_SPARE)
    ]
    return _never_ran(replace(case, state=spare, intents=made)) | {"spare_vmid": spare.vm.vmid}


def _request(case: Case) -> dict[str, Any]:
    return {"asked_by": case.pending.asked_by, "chosen_by": case.pending.chosen_by or "name"}


def _restored(tasks: list[PastTask], after: int) -> bool:
    ended = history.RESTORES + history.DESTROYS
    return any(task.type in ended and task.succeeded and task.started > after for task in tasks)


def _first_task_of(case: Case, sent: list[Intent], tasks: list[PastTask]) -> PastTask | None:
    """The delete's own first task. While the node lists it, it lists all that came later."""
    known = {intent.task for intent in sent}
    latest = _on_cluster_clock(case, int(sent[0].sent.timestamp())) + _SEND_SECONDS
    for task in tasks:
        fits = task.type in history.STOPS + history.DESTROYS and task.started <= latest
        if task.upid in known or (fits and sent[0].task is None):
            return task
    return None


def _date_passed(case: Case) -> dict[str, Any]:
    vm, state = case.state.vm, case.state
    stopped = vm.trashed or (vm.reaped if vm.expired(case.now) else None)
    if stopped is None or vm.delete_after is None:
        raise case.kept("no date has been set for its deletion")
    if (cluster_now := history.cluster_time(state.proxmox)) is None:
        raise case.kept("the cluster's clock cannot be read")
    if min(case.now, cluster_now) < vm.delete_after:
        raise case.kept(
            f"its owner was told that it would be kept until {timestamp(vm.delete_after)}"
        )
    if any(intent.outcome == "ok" for intent in case.sent(StepName.DESTROY)):
        raise case.kept("it has been restored since its delete started")
    if state.running or history.has_run_anywhere_since(state.proxmox, state.guest.ref, stopped):
        raise case.kept(f"it has run or been restored since {timestamp(stopped)}")
    return {
        "in_trash_since" if vm.trashed else "stopped_since": timestamp(stopped),
        "promised": timestamp(vm.delete_after),
        "cluster_time": timestamp(cluster_now),
    }


def _never_ran(case: Case) -> dict[str, Any]:
    state, made = case.state, _creation(case)
    if state.running or any(i.outcome != "failed" for i in case.sent(StepName.START)):
        raise case.kept("it may have run")
    if was_used(case):
        raise case.kept("it has been used since it was created")
    if made is None:
        raise case.kept("the ledger does not show how it was created")
    since = _created_at(case)
    if case.is_own_job:
        return {"claim_held": True}
    if not (_sees_all_tasks(case) and _reaches_back(case, made, since)):
        raise case.kept("Proxmox's task list does not show whether it has ever run")
    return {"no_start_in_tasks_since": since}


def _creation(case: Case) -> Intent | None:
    attempts = [i for i in case.sent(*_CREATE_STEPS) if i.vmid == case.state.vm.vmid]
    return next(iter(attempts), None)


def _created_at(case: Case) -> int:
    made = _creation(case)
    if made and made.task:
        return history.start_of(made.task)
    return _on_cluster_clock(case, int((made.sent if made else case.state.vm.created).timestamp()))


def was_used(case: Case) -> bool:
    """Whether Proxmox shows a snapshot of a new guest, or a start, a restore or a move."""
    if case.state.proxmox.snapshots(case.state.guest.ref):
        return True
    for task in reversed(_tasks(case, _created_at(case))):
        # What came before a destroy belongs to an earlier holder of the VMID.
        if task.type in history.DESTROYS and task.succeeded:
            return False
        if task.type in _USES and not (task.type in history.STARTS and task.failed):
            return True
    return False


def _reaches_back(case: Case, made: Intent, since: int) -> bool:
    """A node forgets its tasks in the order in which they ended."""
    state = case.state
    for task in history.tasks_until(state.proxmox, state.guest.ref.node, since + _SEND_SECONDS):
        is_ours = task.upid == made.task if made.task else task.type in history.CREATES
        if is_ours or (task.ended is not None and task.ended <= since):
            return True
    return False


def _sees_all_tasks(case: Case) -> bool:
    """Each node has a list of its own, so a guest that has moved may have run elsewhere."""
    node = case.state.guest.ref.node
    return node == case.node and history.shows_all_tasks(case.state.proxmox, node)


def _tasks(case: Case, since: int) -> list[PastTask]:
    try:
        return history.tasks_since(case.state.proxmox, case.state.guest.ref, since)
    except (ProxmoxError, ForbiddenError):
        if case.is_own_job:
            return []
        raise


def _on_cluster_clock(case: Case, moment: int) -> int:
    """A time of this host as the cluster would have dated it, or earlier."""
    cluster_now = case.state.proxmox.api.cluster_time or case.now
    behind = int((case.now - cluster_now).total_seconds())
    return moment - behind if behind > _CLOCK_ROUNDING_SECONDS else moment
