"""Commands that reach into VMs over SSH."""

from pathlib import Path
from typing import Annotated

import typer

from tenure.cli.declare import command
from tenure.cli.fields import SshTimeout
from tenure.cli.options import Change, Common, OneVm, Texts, Vms, argument, complete_vm, option

app = typer.Typer()

Forget = Annotated[
    bool, option("--forget-host-key", help="Trust the host key that it has now, not the old one.")
]


@command(app, "ssh", "ssh web1", "ssh web1 -- sudo reboot", "ssh web1 -- -L 8080:localhost:80")
def ssh(
    *,
    vm: OneVm,
    words: Annotated[Texts, argument("[-- ARG...]", "Options and a command for ssh.")] = None,
    forget: Forget = False,
    common: Common,
) -> int:
    """Log in to a VM. Its host key is checked against the ledger's."""
    from tenure.cli.reaching import log_in

    return log_in(common, vm, words or [], forget=forget)


@command(app, "ssh-config", "ssh-config > ~/.ssh/tenure.conf", "ssh-config web1 --forget-host-key")
def ssh_config(
    *,
    vms: Annotated[
        Texts, argument("[VM]...", "Default: yours and your teams'.", autocompletion=complete_vm)
    ] = None,
    forget: Forget = False,
    common: Common,
) -> None:
    """Print Host blocks for ssh, scp, rsync and editors."""
    from tenure.cli.reaching import print_config

    print_config(common, vms or [], forget=forget)


@command(app, "play", "play site.yml", "play site.yml -- --limit svc_ldap --check")
def play(
    *,
    playbook: Annotated[Path, argument("PLAYBOOK", "Its whole folder is there, read-only.")],
    words: Annotated[Texts, argument("[-- OPTION...]", "Options for ansible-playbook.")] = None,
    keys: Annotated[
        list[Path] | None,
        option("--key", metavar="FILE", help="A private key. Default: ~/.ssh/id_*. Repeat."),
    ] = None,
    change: Change,
    common: Common,
) -> int:
    """Run your own playbook in the image, on your VMs, with your SSH agent or keys.

    An admin's runs on every guest. --dry-run is Ansible's check mode.
    """
    from tenure.cli.playing import run_play

    return run_play(common, change, playbook, words or [], keys or [])


@command(app, "provision", "provision web1 web2 --step zabbix")
def provision(
    *,
    vms: Vms,
    steps: Annotated[
        Texts, option("--step", metavar="STEP", help="A step from `tenure catalog`. Repeat.")
    ] = None,
    timeout: SshTimeout = None,
    change: Change,
    common: Common,
) -> int:
    """Run the site's provisioning steps on VMs, in the order given.

    A step that fails leaves the VM up, and can be run again.
    """
    from tenure.cli.changing import order_of
    from tenure.cli.provisioning import provision_vms
    from tenure.cli.session import open_session
    from tenure.model.request import naming

    with open_session(common, "provision", change) as session:
        requests = [naming(vm) | {"provision": steps and ",".join(steps)} for vm in vms]
        return provision_vms(session, change, order_of("provision", requests, ssh_timeout=timeout))
