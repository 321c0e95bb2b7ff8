"""What going into the trash, and coming out of it, does to a guest and its row."""

from datetime import datetime, timedelta
from typing import Any

from tenure.lifecycle.steps import SHUTDOWN_SECONDS, SetKeys, ShutDown, Step, TurnOffOnboot
from tenure.model.vm import State, Vm


def steps_into_trash(timeout: int | None = None) -> tuple[Step, ...]:
    """It may come back, so it gets a clean shutdown."""
    return ShutDown(timeout or SHUTDOWN_SECONDS), TurnOffOnboot()


def trashed_fields(keep_for: timedelta, now: datetime, *, had_onboot: bool) -> dict[str, Any]:
    return {
        "state": State.TRASHED,
        "trashed": now,
        "delete_after": now + keep_for,
        "had_onboot": had_onboot,
        "offered_to": None,
    }


def step_out_of_trash(vm: Vm, *, rename: bool) -> SetKeys:
    name = {"hostname" if vm.kind == "lxc" else "name": vm.name} if rename else {}
    return SetKeys(name | ({"onboot": "1"} if vm.had_onboot else {}))
