"""What one connection can make the gate read, and repeat."""

import io
import os
import pty
import termios
import tty
from unittest import mock

import pytest

from tenure.cli import main
from tenure.model.textfile import MAX_BYTES
from tests.support.lab import finished


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("create web1 --notes " + "a" * 65_536, "limit of 65,536 characters"),
        ("create" + " a" * 2000, "limit of 2,000 words"),
        ("create web1 --memory " + "9" * 60_000, "is not a size"),
        ("list --" + "a" * 60_000, "No such option"),
        ("jobs --last " + "a" * 60_000, "valid integer"),
    ],
    ids=["characters", "words", "echo of a field", "echo of an option", "echo of a number"],
)
def test_a_long_command_is_refused_in_few_words(lab, monkeypatch, line, words):
    monkeypatch.setenv("SSH_ORIGINAL_COMMAND", line)
    result = lab.cli("gate", "alice")
    assert result.status == 2
    assert words in result.stderr
    assert len(result.stderr) < 4200
    assert lab.guests() == {}


@pytest.mark.parametrize(
    "line", ["apply - --yes", "create web1 --ssh-key -", "create web1 --password-file -"]
)
def test_input_is_not_read_past_its_limit(lab, capsys, line):
    sent = io.BytesIO(b"a" * 3 * MAX_BYTES)
    with (
        mock.patch.dict(os.environ, SSH_ORIGINAL_COMMAND=line),
        mock.patch("sys.stdin", io.TextIOWrapper(sent)),
    ):
        assert main.run(["gate", "alice", "--config", str(lab.config)]) == 2
        assert sent.tell() <= MAX_BYTES + 1
    assert "limit of 1 MiB" in capsys.readouterr().err


@pytest.mark.parametrize("command", [b"list", b"stop"])
def test_a_batch_name_that_is_not_utf_8_is_refused(lab, monkeypatch, command):
    monkeypatch.setitem(os.environb, b"SSH_ORIGINAL_COMMAND", command + b" --batch caf\xe9")
    result = lab.cli("gate", "alice")
    assert result.status == 2
    assert "not UTF-8" in result.stderr


class Terminal:
    """The gate on a terminal whose lines have no limit, as an SSH client can ask for."""

    def __init__(self, lab, line):
        self.keyboard, self.screen = pty.openpty()
        modes = termios.tcgetattr(self.screen)
        modes[tty.LFLAG] &= ~termios.ICANON
        termios.tcsetattr(self.screen, termios.TCSANOW, modes)
        streams = {"stdin": self.screen, "stderr": self.screen}
        self.process = lab.spawn("gate", "alice", env={"SSH_ORIGINAL_COMMAND": line}, **streams)
        os.close(self.screen)
        self.shown = b""

    def wait_for(self, text):
        while text not in self.shown:
            self.shown += os.read(self.keyboard, 65536)

    def type_after(self, prompt, keys):
        self.wait_for(prompt)
        os.write(self.keyboard, keys)

    def exit_code(self):
        status = finished(self.process).status
        os.close(self.keyboard)
        return status


@pytest.mark.parametrize(
    ("line", "prompt"), [("delete web1", b"[y/N]"), ("create web2 --password", b"Password")]
)
def test_an_answer_is_not_read_past_its_limit(lab, line, prompt):
    lab.create("alice", "web1")
    terminal = Terminal(lab, line)
    terminal.type_after(prompt, b"y" + b" " * 4200 + b"\n")
    terminal.wait_for(b"limit of 4,096 characters")
    assert terminal.exit_code() == 2
    assert list(lab.rows()) == ["web1"]


def test_a_password_is_read_twice_and_not_shown(lab):
    terminal = Terminal(lab, "create web1 --password --dry-run")
    terminal.type_after(b"Password", b"a-password\n")
    terminal.type_after(b"Again", b"a-password\n")
    assert terminal.exit_code() == 0
    assert b"a-password" not in terminal.shown
