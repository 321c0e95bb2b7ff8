"""Reads the manual's pages, and follows one as its reader would."""

import os
import pty
import re
import shlex
import textwrap
from collections import deque
from contextlib import chdir
from pathlib import Path
from unittest import mock

from tenure.model.yamlfile import parse_yaml
from tests.support.lab import TENURE, public_key

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
MANUAL = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]

THROUGH_THE_GATE = re.compile(r"ssh (?:-t )?tenure@HOST ")
# These need a node's shell, root, a terminal, a registry or a guest that answers SSH. Here they
# are only parsed. tenure's own commands among them have tests of their own.
_NEEDS_MORE = re.compile(
    r"(tenure|ssh -t tenure@HOST) (init|ee|demo|ssh|console|play|--install-completion)\b"
    r"|tenure .*--(provision|exercise)|.*awxkit"
    r"|(apt|install|systemctl|make|pipx|podman|ansible-navigator) "
)
_FENCE = re.compile(r"^( *)(`{3,})(\w*)\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)


def blocks(page, sections=("",)):
    """The language and the text of each fenced block, in the sections that start so."""
    parts = page.read_text().split("\n## ")
    found = _FENCE.findall("\n".join(part for part in parts if part.startswith(sections)))
    return [(language, textwrap.dedent(text)) for _, _, language, text in found]


def prose(page):
    return _FENCE.sub("", page.read_text())


def shell_lines(text):
    lines = (line.strip() for line in text.replace("\\\n", " ").splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def with_real_keys(text):
    """A page shortens a key. It becomes that of the user whose name starts its line."""
    return re.sub(
        r"^( *(\w+).*)ssh-ed25519 AAAA\.\.\.",
        lambda found: found[1] + public_key(found[2]),
        text,
        flags=re.MULTILINE,
    )


class Reader:
    """Takes a page's blocks in order: edits the site file, saves files, and runs commands.

    `renames` replaces examples that must be real here, such as a database's URL. With `key_of`,
    the reader has that user's SSH key. With `only_gate`, they also have no shell.
    """

    def __init__(self, lab, page, *, sections=("",), renames=None, key_of="alice", only_gate=False):
        self.lab, self.key_of, self.only_gate = lab, key_of, only_gate
        self.left = deque()
        for language, text in blocks(DOCS / page, sections):
            for old, new in (renames or {}).items():
                text = text.replace(old, new)
            if language == "sh":
                self.left += [(language, line) for line in shell_lines(text)]
            elif language in ("yaml", "csv"):
                self.left.append((language, with_real_keys(text)))

    def until(self, words, exits=0):
        """Go on to the first command or file that has these words, and return its result."""
        while words not in self.left[0][1]:
            self._take()
        return self._take(exits)

    def finish(self):
        while self.left:
            self._take()

    def _take(self, exits=0):
        language, text = self.left.popleft()
        if language == "csv":
            (self.lab.folder / "people.csv").write_text(text)
        elif language == "yaml":
            self._save(text)
        elif not _NEEDS_MORE.match(text):
            stated = re.search(r"# exits (\d)", text)
            # No guest of the stand-in answers SSH.
            result = self._run(text.replace(" --wait", ""))
            assert result.status == (int(stated[1]) if stated else exits), (text, result)
            return result
        return None

    def _save(self, text):
        if not (name := re.match(r"# (\S+\.yml)\n", text)):
            return
        if name[1] == "tenure.yml":
            self.lab.set_site(**parse_yaml(text, name[1]).data)
        else:
            (self.lab.folder / name[1]).write_text(text)

    def _run(self, line):
        if self.only_gate:
            line = line.replace("tenure ", "ssh tenure@HOST ", 1)
        if gate := THROUGH_THE_GATE.match(line):
            return self._in_process(line[gate.end() :], self._send)
        if line.startswith("tenure ") and not re.search(r"[$&|]", line):
            return self._in_process(line.removeprefix("tenure "), self.lab.cli)
        return self._in_bash(line)

    def _in_process(self, line, run):
        """Much quicker than a shell, which would start Ansible for each change."""
        words, stdin, target = shlex.split(line, comments=True), "", None
        if "<" in words:
            *words, _, source = words
            stdin = (self.lab.folder / source.removeprefix("~/")).read_text()
        if ">" in words:
            *words, _, target = words
        with chdir(self.lab.folder):
            result = run(*words, stdin=stdin)
            # A page shows a person at a terminal, who would answer yes.
            if result.status == 2 and "--yes" in result.stderr:
                result = run(*words, "--yes", stdin=stdin)
        if target:
            (self.lab.folder / target).write_text(result.stdout)
        return result

    def _send(self, *words, stdin):
        with mock.patch.dict(os.environ, SSH_ORIGINAL_COMMAND=shlex.join(words)):
            return self.lab.cli("gate", self.key_of, "--listed", stdin=stdin)

    def _in_bash(self, line):
        """On a terminal, with a yes typed ahead."""
        environment = {
            "PATH": f"{TENURE.parent}:/usr/bin:/bin",
            "HOME": str(self.lab.folder),
            "TERM": "dumb",
        }
        line = re.sub(r"^jobs/", f"{ROOT}/jobs/", line)
        keyboard, terminal = pty.openpty()
        try:
            os.write(keyboard, b"y\n")
            result = self.lab.process(
                "-c", line, program="bash", env=environment, stdin=terminal, stderr=terminal
            )
            os.set_blocking(keyboard, False)
            result.stderr = os.read(keyboard, 65536).decode(errors="replace")
        finally:
            os.close(keyboard)
            os.close(terminal)
        return result
