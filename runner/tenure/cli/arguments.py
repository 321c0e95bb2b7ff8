"""Arguments and options that commands on VMs share, and the completion of VMs in a shell."""

from typing import Annotated

from tenure.cli import lazy
from tenure.cli.options import Common, Texts, argument, option
from tenure.errors import TenureError


def complete_vm(incomplete: str) -> list[str]:
    return _names(incomplete, None)


def complete_trashed(incomplete: str) -> list[str]:
    return _names(incomplete, "trashed")


def _names(incomplete: str, state: str | None) -> list[str]:
    try:
        with lazy.session.open_session(Common(quiet=True), "list") as session:
            names = session.client.vm_names(state)
    except TenureError:
        return []  # Completion must stay silent.
    return [name for name in names if name.startswith(incomplete)]


OneVm = Annotated[str, argument("VM", "A name or a VMID.", autocompletion=complete_vm)]
Vms = Annotated[list[str], argument("VM...", "Names or VMIDs.", autocompletion=complete_vm)]
TrashedVms = Annotated[
    list[str], argument("VM...", "Names or VMIDs.", autocompletion=complete_trashed)
]
VmsOrFilter = Annotated[
    Texts,
    argument("[VM]...", "Names or VMIDs. Or use filters instead.", autocompletion=complete_vm),
]
Now = Annotated[bool, option("--now", help="Delete permanently now, without the trash.")]
NoRestart = Annotated[
    bool, option("--no-restart", help="Do not restart. Changes apply at the next restart.")
]
