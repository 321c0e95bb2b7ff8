"""What a command works with: the site, the caller, the ledger and the terminal."""

import getpass
import logging
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from tenure.cli.options import Change, Common
from tenure.cli.progress import ProgressDisplay
from tenure.errors import InvalidError, RefusedError, TenureError
from tenure.ledger.connect import open_ledger
from tenure.lifecycle.context import Context
from tenure.model import textfile
from tenure.model.caller import Caller, process_account
from tenure.model.sitefile import load_site
from tenure.model.sshkeys import local_public_keys
from tenure.text import printable

gate_user: ContextVar[str | None] = ContextVar("gate_user", default=None)
"""Set by `tenure gate` for the one command that it lets through."""


@dataclass(frozen=True)
class Session:
    common: Common
    context: Context
    display: ProgressDisplay
    action: str

    @property
    def at_shell(self) -> bool:
        """Whether the caller is an account here, and may so name files on this host."""
        return self.context.caller.source == "shell"

    @property
    def interactive(self) -> bool:
        return sys.stdin.isatty() and sys.stderr.isatty()

    def read(self, name: str) -> str:
        """The text of a file, or of standard input for `-`."""
        if name == "-":
            return textfile.decode(sys.stdin.buffer.read(textfile.MAX_BYTES + 1), "standard input")
        if not self.at_shell:
            raise RefusedError(
                "gate", "A file on this host cannot be named.", "Give - and send it as input."
            )
        return textfile.read_text(textfile.expand_home(Path(name)))

    def agrees(self, question: str) -> bool:
        self.display.clear()
        print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def ask_password(self) -> str:
        if not self.interactive:
            raise InvalidError("usage", "--password needs a terminal.", "Use --password-file.")
        password = getpass.getpass("Password for the VM: ")
        if getpass.getpass("Again: ") != password:
            raise InvalidError("bad_value", "The two passwords differ.", "Try again.")
        return password


@contextmanager
def open_session(common: Common, action: str, change: Change | None = None) -> Iterator[Session]:
    """Only a real change creates the ledger. Any refusal but a dry run's goes on the record.

    Behind the gate every refusal does, so there the ledger is always created.
    """
    caller = current_caller(common)
    file = load_site(common.config)
    gated = caller.source == "gate"
    rehearses = change is not None and change.dry_run
    writes = gated or (change is not None and not rehearses)
    with progress_display(common) as display, closing(open_ledger(file, create=writes)) as ledger:
        keys = local_public_keys() if caller.source == "shell" else ()
        context = Context(file, ledger, caller, local_keys=keys, on_progress=display.show)
        try:
            context.permissions.check_caller(action)
            yield Session(common, context, display, action)
        except RefusedError as refusal:
            if gated or not rehearses:
                context.audit_refusal(action, refusal)
            raise


def current_caller(common: Common) -> Caller:
    if user := gate_user.get():
        return Caller(user, "gate", common.acting_as)
    return Caller(process_account(), "shell", common.acting_as)


@contextmanager
def progress_display(common: Common) -> Iterator[ProgressDisplay]:
    display, log = ProgressDisplay(quiet=common.quiet), logging.getLogger("tenure")
    levels = (logging.WARNING, logging.INFO, logging.INFO, logging.INFO, logging.DEBUG)
    log.setLevel(levels[min(common.verbose, 4)])
    log.addHandler(display)
    try:
        yield display
    finally:
        display.clear()
        log.removeHandler(display)


def own_vm_names() -> list[str]:
    """For shell completion, which must stay silent."""
    try:
        with open_session(Common(quiet=True), "list") as session:
            permissions = session.context.permissions
            with session.context.ledger.read() as db:
                vms = (
                    db.vms.all()
                    if permissions.is_admin
                    else db.vms.of(permissions.user, permissions.teams)
                )
    except TenureError:
        return []
    return [vm.name for vm in vms]
