"""What going into the trash, and coming out of it, does to a guest and its row."""

from datetime import datetime, timedelta
from typing import Any

from tenure.ledger.ledger import LedgerSession
from tenure.lifecycle.steps import SetKeys, ShutDown, Step, TurnOffOnboot, naming_step
from tenure.model.job_request import SHUTDOWN_SECONDS
from tenure.model.request import VmRequest
from tenure.model.vm import ENDED, State, Vm
from tenure.policy.access import Permissions


def candidates(db: LedgerSession, permissions: Permissions, request: VmRequest) -> list[Vm]:
    """The caller's VMs that a request could mean: the live one, then the trash, newest first."""
    return [
        vm
        for vm in db.vms.history(request.name or request.vmid or 0)
        if vm.state not in ENDED and permissions.may_use(vm) and request.vmid in (None, vm.vmid)
    ]


def steps_into_trash(timeout: int = SHUTDOWN_SECONDS) -> tuple[Step, ...]:
    """It may come back, so it gets a clean shutdown."""
    return ShutDown(timeout), TurnOffOnboot()


def trashed_fields(keep_for: timedelta, now: datetime, *, had_onboot: bool) -> dict[str, Any]:
    return {
        "state": State.TRASHED,
        "trashed": now,
        "delete_after": now + keep_for,
        "had_onboot": had_onboot,
        "offered_to": None,
        "offered_by": None,
    }


def step_out_of_trash(vm: Vm, *, rename: bool) -> SetKeys:
    name = dict(naming_step(vm).keys) if rename else {}
    return SetKeys(name | ({"onboot": "1"} if vm.had_onboot else {}))
