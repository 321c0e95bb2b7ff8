"""What a command works with: the client and the terminal."""

import logging
import os
import signal
import sys
import termios
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tenure import sources
from tenure.api import Client, InProcess, OpenSite
from tenure.cli import folding, output, suggestions
from tenure.cli.gate.allowed import command_line, gate_user
from tenure.cli.image_build import build_for
from tenure.cli.options import Change, Common
from tenure.cli.progress import ProgressDisplay
from tenure.errors import InvalidError, RefusedError, TenureError
from tenure.launcher import container
from tenure.launcher.isolation import ImageError, Isolation, find_isolation
from tenure.launcher.launch import Launcher
from tenure.model import textfile
from tenure.model.caller import Caller, process_account
from tenure.model.sitefile import SiteFile, load_site
from tenure.text import printable

_LONGEST_ANSWER = 4096
GATE_INPUT_SECONDS = 300


class Session:
    def __init__(
        self, common: Common, site: OpenSite, caller: Caller, display: ProgressDisplay
    ) -> None:
        self.common = common
        self.display = display
        launcher = Launcher(self.isolation, verbosity=common.verbose)
        self.client = Client(site, caller, launcher, on_progress=display.show)

    @property
    def at_shell(self) -> bool:
        """Whether the caller is an account here, and may so name files on this host."""
        return self.client.caller.holds_token

    @property
    def interactive(self) -> bool:
        return sys.stdin.isatty() and sys.stderr.isatty()

    def read(self, name: str) -> str:
        """The text of a file, or of standard input for `-`."""
        if name == "-":
            with _input_deadline():
                data = sys.stdin.buffer.read(textfile.MAX_BYTES + 1)
            return textfile.decode(data, "standard input")
        if not self.at_shell:
            raise RefusedError(
                "gate",
                "The gate cannot read files.",
                "Give - as the name, and send the file as input.",
            )
        return textfile.read_text(textfile.expand_home(Path(name)))

    def agrees(self, question: str) -> bool:
        self.display.clear()
        print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
        return _read_answer().strip().lower() in ("y", "yes")

    def ask_password(self) -> str:
        if not self.interactive:
            raise InvalidError("usage", "--password needs a terminal.", "Use --password-file.")
        password = _read_hidden("Password for the VM: ")
        if _read_hidden("Again, to confirm: ") != password:
            raise InvalidError("bad_value", "The two passwords do not match.")
        return password

    def remind_of_leases(self) -> None:
        if sys.stderr.isatty() and not self.common.quiet and (soon := self.client.expiring_vms()):
            if len(soon) < folding.FEWEST:
                output.note(f"Expired or expiring soon. To keep: {command_line(['renew', *soon])}")
            else:
                output.note(f"Expired or expiring soon: {folding.label(soon)}.")
                output.note(f"To keep them: {command_line(['renew', '--expiring'])}")

    def isolation(self, file: SiteFile) -> Isolation:
        """What playbooks run in. On a terminal it offers to build an image that is missing."""
        try:
            return find_isolation(file.site.runner)
        except ImageError as error:
            may_ask = self.interactive and self.at_shell
            if not may_ask or not self.agrees(f"{error.message} Build it now?"):
                raise
            build_for(file, error.engine, None, quiet=self.common.quiet)
        return find_isolation(file.site.runner)


@contextmanager
def _input_deadline() -> Iterator[None]:
    """A client of the gate must not keep a process on this host by sending nothing."""

    def give_up(*_: object) -> None:
        message = f"The input did not end within the gate's limit of {GATE_INPUT_SECONDS} s."
        raise InvalidError("input_timeout", message, "Nothing was changed.")

    if not gate_user.get():
        yield
        return
    earlier = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, GATE_INPUT_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def _read_answer() -> str:
    """An SSH client sets the terminal's modes, and so can send a line that never ends."""
    with _input_deadline():
        answer = sys.stdin.readline(_LONGEST_ANSWER + 1).removesuffix("\n")
    if len(answer) > _LONGEST_ANSWER:
        message = f"The answer exceeds the limit of {_LONGEST_ANSWER:,} characters."
        raise InvalidError("too_large", message)
    return answer


def _read_hidden(prompt: str) -> str:
    """As `getpass` does, but that reads a line of any length."""
    usual, hidden = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    hidden[3] &= ~termios.ECHO  # The local modes.
    termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, hidden)
    try:
        print(prompt, end="", file=sys.stderr, flush=True)
        return _read_answer()
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, usual)
        print(file=sys.stderr)


@contextmanager
def open_session(common: Common, action: str, change: Change | None = None) -> Iterator[Session]:
    """Run a command, whose refusals the audit will call `action`."""
    dry_run = change is not None and change.dry_run
    with (
        unchecked_session(common, action, changes=change is not None and not dry_run) as session,
        session.client.checked(action, dry_run=dry_run),
    ):
        yield session


@contextmanager
def unchecked_session(
    common: Common, action: str = "identify", *, changes: bool
) -> Iterator[Session]:
    """It opens no ledger until the client needs one. The client's methods still check the caller.

    Only a real change creates a ledger. So does the gate, where every refusal is recorded.
    """
    file = load_site(common.config)
    try:
        caller = current_caller(common, file)
    except RefusedError as refusal:
        with closing(OpenSite(file, create=False)) as site:
            Client(site, container.unproven(os.environ), InProcess()).record_error(action, refusal)
        raise
    site = OpenSite(file, create=changes or caller.source == "gate")
    with progress_display(common) as display, closing(site):
        session = Session(common, site, caller, display)
        try:
            yield session
        except RefusedError as refusal:
            _suggest_a_vm(session.client, refusal, "trashed" if action == "undelete" else None)
            raise


def _suggest_a_vm(client: Client, refusal: RefusedError, state: str | None) -> None:
    """The refusal is in the audit by now, so nobody else reads these names there."""
    # A VM that is only shared with the caller has the same code, but another remedy.
    if refusal.code == "no_such_vm" and "`tenure list`" in refusal.hint and len(refusal.vms) == 1:
        with suppress(TenureError):
            guess = suggestions.for_vm(refusal.vms[0], client.vm_names(state))
            refusal.hint = f"{guess} {refusal.hint}".strip()


def current_caller(common: Common, file: SiteFile | None = None) -> Caller:
    """`file` is the site file, if it has been read already."""
    caller = None
    if _names_itself():
        container.claimed_caller(os.environ)  # This refusal needs no site file.
        file = file or load_site(common.config)
        caller = container.trusted_caller(file, os.environ, common.acting_as)
    if user := gate_user.get():
        return Caller(user, "gate", common.acting_as)
    return caller or Caller(process_account(), "shell", common.acting_as)


def first_admin(common: Common) -> Caller:
    """For `init`, when there is no site yet that could trust a name."""
    if _names_itself():
        return container.claimed_caller(os.environ, common.acting_as)
    return current_caller(common)


def _names_itself() -> bool:
    return sources.in_image() or container.claims_a_name(os.environ)


@contextmanager
def progress_display(common: Common) -> Iterator[ProgressDisplay]:
    display = ProgressDisplay(quiet=common.quiet, fold=common.folds)
    log = logging.getLogger("tenure")
    levels = (logging.WARNING, logging.INFO, logging.INFO, logging.INFO, logging.DEBUG)
    log.setLevel(levels[min(common.verbose, 4)])
    log.addHandler(display)
    try:
        yield display
    finally:
        display.clear()
        log.removeHandler(display)
