"""The terminal side of `init` and `doctor`."""

import getpass
import shutil
import sys
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tenure.cli import colour, output
from tenure.cli.options import Common
from tenure.errors import FailedError
from tenure.text import printable

if TYPE_CHECKING:
    from tenure.setup.findings import Finding

_MARKS = {"ok": "ok", "warning": "WARN", "failed": "FAIL"}
_MARGIN = " " * 19


class Terminal:
    """Lines for a node go to stdout, so that they can be piped there. The rest goes to stderr."""

    def __init__(self, common: Common) -> None:
        self.interactive = sys.stdin.isatty() and sys.stderr.isatty()
        self.commands: list[str] = []
        self._common = common

    def tell(self, text: str) -> None:
        if self.interactive or not self._common.quiet:
            output.note(text)

    def give_lines(self, heading: str, lines: Sequence[str]) -> None:
        self.commands += lines
        stream = sys.stderr if self._common.json else sys.stdout
        output.say("\n".join(("", f"# {heading}", *lines, "")), stream)
        stream.flush()

    def ask(self, question: str, default: str = "") -> str:
        if not self.interactive:
            return default
        prompt = f"{question} [{default}]" if default else question
        print(printable(prompt), end=" " if "[y/n]" in prompt.lower() else ": ", file=sys.stderr)
        sys.stderr.flush()
        if not (line := sys.stdin.readline()):
            raise FailedError("cancelled", "Interrupted.")
        return line.strip() or default

    def ask_secret(self, question: str) -> str:
        try:
            return getpass.getpass(f"{question}: ").strip() if self.interactive else ""
        except EOFError:
            return ""


def print_finding(finding: "Finding") -> None:
    """Prose is folded. A command stays on one line, so that it can be copied."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    mark = colour.Coloured(_MARKS[finding.status], colour.of_state(finding.status))
    label = f"{mark:<6}{finding.check} ".ljust(len(_MARGIN))
    for indent, text in ((label, finding.message), (_MARGIN, finding.hint)):
        lines = textwrap.wrap(
            text,
            width,
            initial_indent=indent,
            subsequent_indent=_MARGIN,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for line in lines:
            if indent is label and line is lines[0]:
                output.say((mark, line.removeprefix(mark)))
            else:
                output.say(line)
    for command in finding.commands:
        output.say(f"  {command}")
    sys.stdout.flush()
