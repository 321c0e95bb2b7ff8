"""Commands that reach into VMs over SSH."""

import shutil
import signal
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from tenure.cli import lazy, output
from tenure.cli.arguments import OneVm, VmsOrFilter, complete_vm
from tenure.cli.declare import command
from tenure.cli.fields import SshTimeout
from tenure.cli.options import Change, Common, Filters, Texts, argument, option, rare_option
from tenure.errors import EXIT_CODES, InvalidError

app = typer.Typer()

_SSH_FAILED = 255

Forget = Annotated[
    bool,
    option("--forget-host-key", help="Forget the VM's old host key, and trust its current one."),
]


@command(app, "ssh", "ssh web1", "ssh web1 -- sudo reboot", "ssh web1 -- -L 8080:localhost:80")
def ssh(
    *,
    vm: OneVm,
    words: Annotated[Texts, argument("[-- ARG...]", "Options and a command for ssh.")] = None,
    forget: Forget = False,
    common: Common,
) -> int:
    """Log in to a VM with SSH.

    Its host key is checked against the one that tenure has recorded.
    """
    with lazy.session.open_session(common, "ssh") as session:
        endpoint = session.client.ssh_endpoint(vm, forget_host_key=forget)
    options = lazy.endpoint.as_arguments(lazy.ssh_access.client_options(endpoint))
    command_line = ["ssh", *options, endpoint.vm.name, *(words or ())]
    if common.json:
        output.print_json(changed=forget, command=command_line)
        return 0
    status = _run_ssh(command_line)
    if status == _SSH_FAILED and lazy.hostkeys.have_changed(endpoint):
        output.print_error(lazy.hostkeys.HostKeyChangedError(endpoint), as_json=False)
    return status if status >= 0 else 128 - status


@command(app, "ssh-config", "ssh-config > ~/.ssh/tenure.conf", "ssh-config web1 --forget-host-key")
def ssh_config(
    *,
    vms: Annotated[
        Texts,
        argument(
            "[VM]...",
            "Names or VMIDs. Default: your VMs and your teams'.",
            autocompletion=complete_vm,
        ),
    ] = None,
    forget: Forget = False,
    common: Common,
) -> None:
    """Print SSH settings for ssh, scp, rsync and editors."""
    if forget and not vms:
        raise InvalidError("usage", "--forget-host-key needs the name of a VM.")
    with lazy.session.open_session(common, "ssh-config") as session:
        config = session.client.ssh_config(vms or (), forget_host_key=forget)
    if common.json:
        output.print_json(changed=forget, hosts=config.hosts, warnings=config.left_out)
    for name, options in () if common.json else config.hosts.items():
        lines = (f"  {key} {value}\n" for key, value in options.items())
        output.say(f"Host {name}\n{''.join(lines)}")
    output.warn_of_all([f"left out: {why}" for why in config.left_out], fold=common.folds)


@command(app, "sync-keys", "sync-keys web1", "sync-keys --team web")
def sync_keys(
    *,
    vms: VmsOrFilter = None,
    timeout: Annotated[
        int | None,
        rare_option(
            "--timeout",
            metavar="SECONDS",
            help="How long to wait for SSH, or for a clean shutdown (default: 60).",
        ),
    ] = None,
    filters: Filters,
    change: Change,
    common: Common,
) -> int:
    """Update the SSH keys in VMs to match who has access now.

    If the site has a provisioning key, this needs no restart. Otherwise it uses cloud-init, asks
    before the restart, and cannot remove old keys.
    """
    return lazy.changes.on_vms(
        "sync_keys", vms, filters, change, common, timeout=timeout, ssh_timeout=timeout
    )


@command(app, "play", "play site.yml", "play site.yml -- --limit svc_ldap --check")
def play(
    *,
    playbook: Annotated[
        Path,
        argument("PLAYBOOK", "The playbook. It can read its whole folder, but not write there."),
    ],
    words: Annotated[Texts, argument("[-- OPTION...]", "Options for ansible-playbook.")] = None,
    keys: Annotated[
        list[Path] | None,
        option(
            "--key", metavar="FILE", help="A private key. Default: ~/.ssh/id_*. Can be repeated."
        ),
    ] = None,
    change: Change,
    common: Common,
) -> int:
    """Run your own playbook on your VMs.

    It runs in the image, with your SSH agent or keys. For an admin it runs on every guest.
    --dry-run uses Ansible's check mode.
    """
    options = (*(words or ()), *(["--check"] if change.dry_run else ()))
    request = lazy.play.Play(playbook, options, tuple(keys or ()), common.verbose, common.quiet)
    # Even in check mode the playbook's own code runs, so it is a job on the record.
    with (
        lazy.session.open_session(common, "play", Change()) as session,
        redirect_stdout(sys.stderr if common.json else sys.stdout),
    ):
        result = session.client.play(session.isolation, request)
    if common.json:
        output.print_json(**result.as_json())
    lazy.results.print_problems(result, common)
    return EXIT_CODES[result.status]


@command(app, "provision", "provision web1 web2 --step zabbix")
def provision(
    *,
    vms: VmsOrFilter = None,
    steps: Annotated[
        Texts,
        option("--step", metavar="STEP", help="A step from `tenure catalog`. Can be repeated."),
    ] = None,
    timeout: SshTimeout = None,
    filters: Filters,
    change: Change,
    common: Common,
) -> int:
    """Run the site's provisioning steps on VMs.

    They run in the order given. If one fails, the VM keeps running, and you can run it again.
    """
    fields = {"provision": steps and ",".join(steps)}
    return lazy.changes.on_vms(
        "provision", vms, filters, change, common, fields, ssh_timeout=timeout
    )


def _run_ssh(command_line: list[str]) -> int:
    if not shutil.which("ssh"):
        raise InvalidError("no_ssh_client", "ssh is not installed.", "Install OpenSSH.")
    with subprocess.Popen(command_line) as ssh:
        earlier = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            return ssh.wait()
        except KeyboardInterrupt:
            ssh.terminate()
            raise
        finally:
            signal.signal(signal.SIGINT, earlier)
