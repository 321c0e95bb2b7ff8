"""A real `tenure console` on a pty, with a real shell behind the stand-in."""

import signal
import subprocess
from pathlib import Path

import pytest

from tests.console.conftest import console_entries
from tests.gate.test_sshd import ssh  # noqa: F401 - a fixture
from tests.support.lab import ME


@pytest.fixture
def shell(lab, web1):
    lab.cluster.run_behind_terminals("env", "-i", "PS1=guest$ ", "PATH=/usr/bin:/bin", "sh")


def work_in(window):
    window.wait_for(b"guest$ ")
    window.type(b"echo $((6 * 7))x; stty size\r")
    window.wait_for(b"42x")
    window.wait_for(b"30 100")
    window.resize(132, 43)
    window.wait_for(b"43 132", typing=b"stty size\r")


def test_typing_leaves_the_ticket_nowhere(lab, shell, window):
    options = window.streams | {"preexec_fn": window.take_over}
    with lab.spawn("console", "web1", "-vvvv", "--json", **options) as process:
        try:
            work_in(window)
            seen = [
                Path(f"/proc/{process.pid}/{name}").read_bytes() for name in ("cmdline", "environ")
            ]
            window.type(b"\x1d")
            window.wait_for(b'"ended_by": "user"')
            assert process.wait(60) == 0
        finally:
            process.kill()

    assert window.state() == window.first_state
    assert b"termproxy" in window.shown
    seen += [window.shown, *(file.read_bytes() for file in lab.folder.rglob("*") if file.is_file())]
    (ticket,) = lab.cluster.console_tickets()
    assert not any(ticket.rpartition(":")[2][:40].encode() in data for data in seen)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, "exit"])
def test_the_terminal_is_restored(lab, shell, window, ending):
    with lab.spawn("console", "web1", **window.streams) as process:
        try:
            window.wait_for(b"guest$ ")
            assert window.state() != window.first_state
            if ending == "exit":
                window.type(b"exit\r")
            else:
                process.send_signal(ending)
            assert process.wait(60) == (ending != "exit")
        finally:
            process.kill()
    assert window.state() == window.first_state
    assert console_entries(lab) == [("console_open", ME, None), ("console_close", ME, None)]


def test_typing_through_the_gate(lab, shell, window, ssh):  # noqa: F811
    refused = ssh("bob", "console", "web1", options=["RequestTTY=force"])
    assert refused.returncode == 3
    command = [str(word).replace("/bob", "/alice") for word in refused.args]

    with subprocess.Popen(command, preexec_fn=window.take_over) as client:
        try:
            work_in(window)
            window.type(b"\x1d")
            window.wait_for(b"Left web1.")
            assert client.wait(60) == 0
        finally:
            client.kill()
    assert console_entries(lab) == [
        ("console", "bob", "no_such_vm"),
        ("console_open", "alice", None),
        ("console_close", "alice", None),
    ]
