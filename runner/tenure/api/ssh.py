"""What a caller's own ssh needs in order to reach their VMs."""

import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from tenure.api.queries import find_vm
from tenure.errors import FailedError, InvalidError
from tenure.lifecycle.context import Context
from tenure.lifecycle.result import JobResult
from tenure.model.vm import Vm
from tenure.provision import hostkeys
from tenure.provision.endpoint import AddressForbiddenError, Endpoint
from tenure.provision.ssh_access import await_vms, client_options, reach, reach_all


@dataclass(frozen=True)
class SshConfig:
    hosts: dict[str, dict[str, str]]
    """ssh's options for each VM, by its name."""
    left_out: list[str]
    """Why each of the others has none."""


def endpoint(context: Context, name: str, *, forget_host_key: bool = False) -> Endpoint:
    (vm,) = _named(context, [name], forget=forget_host_key)
    try:
        return reach(context, vm)
    except AddressForbiddenError as error:
        raise InvalidError(error.code, error.message, error.hint) from None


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
    # Everyone who logs in relies on the kept host keys, so a share gives no right to drop them.
    vms = [find_vm(context, name, or_shared=not forget) for name in names]
    return [hostkeys.forget(context, vm) for vm in vms] if forget else vms


def _own(context: Context) -> tuple[list[Vm], list[str]]:
    """The VMs that get a block without being named, and why each of the others does not."""
    user = context.permissions.user
    with context.ledger.read() as db:
        vms = db.vms.of(user, context.permissions.teams, context.permissions.managed_teams)
    # A block for a team-mate's `git.example.org` would divert the reader's ssh from the real one.
    open_to_others = [vm for vm in vms if vm.owner != user or vm.team or vm.manager]
    hosts = _known_hosts(context, open_to_others) if open_to_others else set()
    doubts = {
        vm.name: f"{vm.name} {whose}, and its name could also be that of another machine. "
        "To get its SSH configuration, ask for it by name."
        for vm in open_to_others
        if ("." in vm.name or vm.name in hosts) and (whose := _chosen_by_another(context, vm))
    }
    return [vm for vm in vms if vm.name not in doubts], list(doubts.values())


def _chosen_by_another(context: Context, vm: Vm) -> str | None:
    """Words for a VM whose name is not the caller's own choice."""
    user = context.permissions.user
    if vm.owner != user:
        return f"is {vm.owner}'s"
    with context.ledger.read() as db:
        namer = db.audit.renamed_by(vm.name, vm.id) or vm.manager or user
    return None if namer == user else f"was named by {namer}"


def _known_hosts(context: Context, vms: list[Vm]) -> set[str]:
    """The short names of this host, the nodes, and the servers that the site file names."""
    site = context.site
    names = {"localhost", socket.gethostname(), *(site.proxmox.nodes or ())}
    names |= {vm.node for vm in vms}
    with suppress(FailedError):
        names |= context.proxmox.listing(only="node").nodes.keys()
    secrets = (site.ledger, site.proxmox.proxy, site.notify.default)
    for url in (*site.proxmox.url, *(secret.get_secret_value() for secret in secrets if secret)):
        with suppress(ValueError):
            names.add(urlsplit(url).hostname or "")
    return {name.lower().partition(".")[0] for name in names}
