"""Generated passwords. They are made in the front's process, and added only to its own result.

So they reach a worker as any typed password does, and no stored result holds one.
"""

import secrets
from dataclasses import replace

from pydantic import SecretStr

from tenure.errors import RefusedError
from tenure.lifecycle.result import JobResult, VmInfo
from tenure.model.caller import Caller
from tenure.model.job_request import JobRequest

# For typing at a console: no look-alikes, and no letters that common keyboard layouts swap.
_ALPHABET = "bcdefghjknprstuvxBCDEFGHJKLNPRSTUVX23456789"
_LENGTH = 20


def generate() -> str:
    """It has both cases and a digit, which Windows asks of a password."""
    while True:
        password = "".join(secrets.choice(_ALPHABET) for _ in range(_LENGTH))
        if all(any(map(kind, password)) for kind in (str.islower, str.isupper, str.isdigit)):
            return password


def with_generated(caller: Caller, request: JobRequest) -> JobRequest:
    made = {vm.label: SecretStr(generate()) for vm in request.vms if vm.generate_password}
    if not made:
        return request
    if caller.source in ("awx", "scheduler"):
        raise RefusedError(
            "not_under_awx",
            "An AWX job cannot generate a password, because AWX stores all of a job's output.",
            "Use SSH keys, or give a password of your own.",
        )
    vms = (
        vm.model_copy(update={"password": made[vm.label]}) if vm.label in made else vm
        for vm in request.vms
    )
    return request.model_copy(update={"vms": tuple(vms)})


def revealed(request: JobRequest, result: JobResult) -> JobResult:
    """Add each generated password that the job has really set."""

    def reveal(vm: VmInfo) -> VmInfo:
        if vm.error or "password" not in vm.changes:
            return vm
        # Where a VM is named twice, the planner also takes the first.
        asked = next(
            (r for r in request.vms if r.name == vm.name or (not r.name and r.vmid == vm.vmid)),
            None,
        )
        if asked is None or not (asked.generate_password and asked.password):
            return vm
        return vm.replace(password=asked.password.get_secret_value())

    return replace(result, vms=[reveal(vm) for vm in result.vms])
