"""Finds a VM's SSH server for a caller's own ssh, gives ssh's options, and waits for it."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tenure.errors import FailedError, RefusedError, TenureError
from tenure.lifecycle.context import Context, Progress
from tenure.lifecycle.guest_match import LostError, TemplateError
from tenure.lifecycle.planning.planning import resolve_vm
from tenure.lifecycle.result import ErrorInfo, JobResult, VmInfo
from tenure.model.request import VmRequest
from tenure.model.vm import State, Vm
from tenure.provision.after_create import with_vms
from tenure.provision.endpoint import Endpoint, host_key_options, known_hosts, locate
from tenure.provision.hostkeys import pin_on_first_contact
from tenure.provision.waiting import MOST_AT_ONCE, await_ssh

_PLAIN_LOGIN = re.compile(r"\w[\w.@-]*")


def client_options(endpoint: Endpoint) -> dict[str, str]:
    """They name no file, so they serve on any machine with OpenSSH 8.5 or later."""
    vm = endpoint.vm
    options = {"HostName": endpoint.address, "Port": str(vm.ssh_port)}
    # A login can come from Proxmox, and must not add a line to somebody's configuration.
    options |= {"User": vm.login} if vm.login and _PLAIN_LOGIN.fullmatch(vm.login) else {}
    options |= host_key_options(vm)
    if lines := known_hosts(vm):
        options |= {"KnownHostsCommand": f"/bin/echo {lines[0]}", "UpdateHostKeys": "no"}
    return options


def reach(context: Context, vm: Vm) -> Endpoint:
    return pin_on_first_contact(context, locate(context, vm))


def reach_all(context: Context, vms: Sequence[Vm]) -> tuple[list[Endpoint], list[str]]:
    """Return the endpoints, and for each VM that has none, why. A stopped VM keeps its address."""

    def attempt(vm: Vm) -> Endpoint | str:
        try:
            return reach(context, vm)
        except (LostError, TemplateError) as error:
            return error.message
        except (FailedError, RefusedError) as error:
            # Where the guest could not be checked, only a known host key keeps a stranger out.
            is_safe = error.code in ("not_running", "expired") or vm.host_keys
            if is_safe and vm.ip and vm.state is State.ACTIVE:
                return Endpoint(vm, vm.ip)
            error.name_subject(vm.name)
            return error.message

    with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
        found = list(pool.map(attempt, vms))
    return [e for e in found if isinstance(e, Endpoint)], [e for e in found if isinstance(e, str)]


def await_vms(context: Context, result: JobResult, seconds: int | None) -> JobResult:
    """Wait until SSH answers on the result's VMs. One that stays silent fails, and is kept."""

    def wait(entry: VmInfo) -> VmInfo:
        if entry.error:
            return entry
        try:
            with context.ledger.read() as db:
                vm = resolve_vm(
                    db, context.permissions, VmRequest(name=entry.name, vmid=entry.vmid)
                )
            endpoint = await_ssh(context, vm, seconds, partial(pin_on_first_contact, context))
        except TenureError as error:
            context.on_progress(Progress(entry.name, error.message, "failed"))
            hint = f"The VM is kept. {error.hint}"
            return entry.replace(error=ErrorInfo.of(error).replace(hint=hint))
        context.on_progress(Progress(vm.name, "SSH answers", "done"))
        return entry.replace(ip=endpoint.address)

    with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
        return with_vms(result, list(pool.map(wait, result.vms)))
