"""`tenure ssh` and `tenure ssh-config`."""

import shutil
import signal
import subprocess

from tenure.api.queries import find_vm
from tenure.cli import output
from tenure.cli.options import Common
from tenure.cli.session import open_session
from tenure.errors import InvalidError
from tenure.lifecycle.context import Context
from tenure.model.request import request_for
from tenure.model.vm import Vm
from tenure.provision import hostkeys
from tenure.provision.client import client_options, reach, reach_all
from tenure.provision.endpoint import as_arguments


def log_in(common: Common, name: str, words: list[str], *, forget: bool) -> int:
    """Return ssh's own exit status. With --json, print the command instead of running it."""
    with open_session(common, "ssh") as session:
        (vm,) = _named(session.context, [name], forget=forget)
        endpoint = reach(session.context, vm)
    options = client_options(endpoint)
    command = ["ssh", *as_arguments(options), vm.name, *words]
    if common.json:
        output.print_json(changed=forget, command=command)
        return 0
    if not shutil.which("ssh"):
        raise InvalidError("no_ssh_client", "ssh is not installed.", "Install OpenSSH.")
    with subprocess.Popen(command) as client:
        earlier = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            status = client.wait()
        except KeyboardInterrupt:
            client.terminate()
            raise
        finally:
            signal.signal(signal.SIGINT, earlier)
    if status == 255 and hostkeys.have_changed(endpoint):
        output.print_error(hostkeys.HostKeyChangedError(endpoint), as_json=False)
    return status if status >= 0 else 128 - status


def print_config(common: Common, names: list[str], *, forget: bool) -> None:
    if forget and not names:
        raise InvalidError("usage", "--forget-host-key needs a VM.", "Name one.")
    with open_session(common, "ssh-config") as session:
        context = session.context
        vms, doubtful = _named(context, names, forget=forget), list[str]()
        if not names:
            vms, doubtful = _unasked(context)
        endpoints, unreachable = reach_all(context, vms)
    left_out = [*doubtful, *unreachable]
    blocks = {endpoint.vm.name: client_options(endpoint) for endpoint in endpoints}
    if common.json:
        output.print_json(changed=forget, hosts=blocks, warnings=left_out)
    for name, options in () if common.json else blocks.items():
        lines = (f"  {key} {value}\n" for key, value in options.items())
        output.say(f"Host {name}\n{''.join(lines)}")
    for why in left_out:
        output.note(f"warning: left out: {why}")


def _named(context: Context, names: list[str], *, forget: bool) -> list[Vm]:
    vms = [find_vm(context, request_for(name)) for name in names]
    return [hostkeys.forget(context, vm) for vm in vms] if forget else vms


def _unasked(context: Context) -> tuple[list[Vm], list[str]]:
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
