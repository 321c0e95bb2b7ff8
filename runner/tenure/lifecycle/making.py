"""Makes a new guest, and finds out what became of an attempt whose end was not seen."""

import time
from collections.abc import Callable
from datetime import timedelta

from tenure.errors import FailedError, RefusedError, TenureError
from tenure.ledger import facts
from tenure.ledger.entries import Origin
from tenure.ledger.intents import Intent
from tenure.lifecycle.driver import TASK_SECONDS, Driver, StaleLookError
from tenure.lifecycle.identity import LostError, UnclearError
from tenure.lifecycle.plan import Making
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


def make(driver: Driver, making: Making, origin: Origin) -> None:
    failure: TenureError = NoAnswerError(f"No answer came while {making.verb} {driver.vm.name}.")
    taken: set[int] = set()
    for _ in driver.backoff(_RETRY_SECONDS):
        while not driver.context.proxmox.vmid_is_free(driver.vm.vmid):
            if made_guest(driver):
                return  # An attempt that was given up has arrived after all.
            _give_way(driver, making, taken, origin)
        try:
            driver.send(making.verb, making.call(driver.vm), time.time())
        except StaleLookError:
            continue
        except NoAnswerError as error:
            failure = error
        except ProxmoxError as error:
            failure = error
            # A volume that is in the way is refused in the same words as a VMID that is taken.
            lost_race = error.vmid_taken and not driver.context.proxmox.vmid_is_free(driver.vm.vmid)
            if not (lost_race or error.worth_another_look):
                raise
        if made_guest(driver):
            return
        if driver.intents[-1].outcome == "ok":
            raise LostError(driver.vm)
    raise failure


def made_guest(driver: Driver) -> Seen | None:
    """The new guest, finished and fingerprinted, or None once it is certain that there is none."""
    if driver.vm.fingerprint is None and not _attempts(driver, lambda i: i.outcome != "refused"):
        return None
    if _attempts(driver, lambda intent: intent.outcome is None and bool(intent.task)):
        driver.await_open_tasks()
    for _ in driver.context.clock.polls(TASK_SECONDS):
        # Asked before the look, so that a task that ends in between cannot be missed.
        may_still_come = _may_still_come(driver)
        try:
            seen = driver.look()
        except LostError as lost:
            if lost.replaced or not may_still_come:
                return None
        except UnclearError:
            if not may_still_come:
                if _attempts(driver, lambda intent: intent.outcome != "refused"):
                    raise StuckError(driver.vm) from None
                return None
        else:
            # A container shows without a lock while its task still runs and has not pooled it.
            if may_still_come and driver.context.proxmox.has_running_task(
                seen.guest.ref.node, seen.guest.ref.vmid
            ):
                continue
            if seen.guest.text("lock") not in ("clone", "create"):
                driver.vm = driver.vm.but(fingerprint=seen.guest.fingerprint)
                return seen
            if not may_still_come:
                raise StuckError(driver.vm)
    raise NoAnswerError(f"It is still not known whether {driver.vm.name} was made.")


def _attempts(driver: Driver, which: Callable[[Intent], bool]) -> list[Intent]:
    return [
        intent
        for intent in driver.intents
        if intent.name in MAKING_VERBS and intent.vmid == driver.vm.vmid and which(intent)
    ]


def _may_still_come(driver: Driver) -> bool:
    vm, attempts = driver.vm, _attempts(driver, lambda intent: intent.outcome is None)
    if vm.fingerprint or not vm.pending or not attempts:
        return False
    if driver.context.clock.now() <= attempts[-1].sent + _IN_FLIGHT:
        return True
    node, vmid = vm.pending.source_node or vm.node, vm.pending.template or vm.vmid
    return driver.context.proxmox.has_running_task(node, vmid)


def _give_way(driver: Driver, making: Making, taken: set[int], origin: Origin) -> None:
    """Somebody outside tenure has the VMID. Their guest is never touched."""
    before = driver.vm
    if making.vmid_is_fixed:
        raise RefusedError("vmid_taken", f"VMID {before.vmid} is taken.", "Choose another.")
    taken.add(before.vmid)
    with driver.fenced() as books:
        previous = books.facts.get(facts.LAST_VMID)
        vmid = next_vmid(driver.context.site.proxmox.vmids, previous, books.vms.vmids() | taken)
        after = books.vms.save(before.but(vmid=vmid))
        books.facts.set(facts.LAST_VMID, vmid)
        now = driver.context.clock.now()
        books.audit.append(origin.entry(now, "reserve", vm=after, before=before))
    driver.vm = after
