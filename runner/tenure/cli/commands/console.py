"""The command that opens a VM's serial console."""

import sys
from typing import Annotated

import typer

from tenure.cli import lazy, output
from tenure.cli.arguments import OneVm
from tenure.cli.declare import command
from tenure.cli.options import Common, option
from tenure.errors import InvalidError

app = typer.Typer()


@command(app, "console", "console web1")
def console(
    *,
    vm: OneVm,
    dry_run: Annotated[bool, option("--dry-run", help="Check access, but do not connect.")] = False,
    common: Common,
) -> None:
    """Open a VM's serial console in this terminal.

    Press Ctrl-] to leave. The console works even if the VM's network or SSH does not. With --json
    the guest's output goes to stderr.
    """

    def tell(text: str) -> None:
        if not common.quiet:
            output.note(text)

    # The console audits its own end, so the command is not one block of `Client.checked`.
    with lazy.session.unchecked_session(common, changes=False) as session:
        found = session.client.open_console(vm, dry_run=dry_run)
        name, ended_by = found.vm.name, None
        if dry_run:
            tell(f"Would open the console of {name}.")
        elif not sys.stdin.isatty():
            hint = "Run it in one, without a pipe." if session.at_shell else "Connect with ssh -t."
            raise InvalidError("no_terminal", "A console needs a terminal.", hint)
        else:
            ended_by = lazy.raw_terminal.attach(
                found,
                (sys.stderr if common.json else sys.stdout).fileno(),
                lambda: tell(f"Connected to {name}. Press Enter for a prompt, Ctrl-] to leave."),
            )
            tell(f"Left {name}." if ended_by == "user" else f"The console of {name} has ended.")
    if common.json:
        output.print_json(console={"vm": name, "vmid": found.vm.vmid, "ended_by": ended_by})
