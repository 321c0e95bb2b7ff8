"""What a caller's own ssh needs in order to reach their VMs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tenure.api.queries import find_vm
from tenure.lifecycle.context import Context
from tenure.lifecycle.result import JobResult
from tenure.model.vm import Vm
from tenure.provision import hostkeys
from tenure.provision.endpoint import Endpoint
from tenure.provision.ssh_access import await_vms, client_options, reach, reach_all


@dataclass(frozen=True)
class SshConfig:
    hosts: dict[str, dict[str, str]]
    """ssh's options for each VM, by its name."""
    left_out: list[str]
    """Why each of the others has none."""


def endpoint(context: Context, name: str, *, forget_host_key: bool = False) -> Endpoint:
    (vm,) = _named(context, [name], forget=forget_host_key)
    return reach(context, vm)


def config(
    context: Context, names: Sequence[str] = (), *, forget_host_key: bool = False
) -> SshConfig:
    """For the named VMs, or else for the caller's own and their teams'."""
    vms, doubtful = (_named(context, names, forget=forget_host_key), []) if names else _own(context)
    endpoints, unreachable = reach_all(context, vms)
    hosts = {found.vm.name: client_options(found) for found in endpoints}
    return SshConfig(hosts, [*doubtful, *unreachable])


def wait(
    context: Context, result: JobResult, seconds: int | None, cancelled: Callable[[], bool]
) -> JobResult:
    """Wait until SSH answers on a job's VMs. One that stays silent fails, and is kept."""
    return await_vms(replace(context, cancelled=cancelled), result, seconds)


def _named(context: Context, names: Sequence[str], *, forget: bool) -> list[Vm]:
    vms = [find_vm(context, name) for name in names]
    return [hostkeys.forget(context, vm) for vm in vms] if forget else vms


def _own(context: Context) -> tuple[list[Vm], list[str]]:
    """The VMs that get a block without being named, and why each of the others does not."""
    user = context.permissions.user
    with context.ledger.read() as db:
        vms = db.vms.of(user, context.permissions.teams)
    # A block for a team-mate's `git.example.org` would divert the reader's ssh from the real one.
    doubtful = [vm for vm in vms if vm.owner != user and ("." in vm.name or vm.name == "localhost")]
    return [vm for vm in vms if vm not in doubtful], [
        f"{vm.name} is {vm.owner}'s, and could be another machine's name. Name it to get its block."
        for vm in doubtful
    ]
