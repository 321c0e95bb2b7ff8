import os
import select
import termios
import time

import pytest

from tenure.api import console


@pytest.fixture
def web1(lab):
    """Alice's running VM, with a serial port."""
    lab.cluster.set_config(9000, serial0="socket")
    return lab.create("alice", "web1", team="web", lease="1d")


@pytest.fixture
def quick_checks(monkeypatch):
    monkeypatch.setattr(console, "CHECK_SECONDS", 0.02)


class Window:
    """A pty, as a terminal emulator holds it."""

    def __init__(self):
        self.master, self.slave = os.openpty()
        self.streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.shown = b""
        self.resize(100, 30)
        self.first_state = self.state()

    def state(self):
        return termios.tcgetattr(self.slave), os.get_blocking(self.slave)

    def take_over(self):
        """In the child: make it the controlling terminal, so that its signals arrive."""
        os.login_tty(self.slave)

    def resize(self, columns, rows):
        termios.tcsetwinsize(self.master, (rows, columns))

    def type(self, keys):
        os.write(self.master, keys)

    def wait_for(self, text, typing=b""):
        give_up = time.monotonic() + 120
        while text not in self.shown:
            assert time.monotonic() < give_up, self.shown
            if select.select([self.master], [], [], 0.3)[0]:
                self.shown += os.read(self.master, 65536)
            else:
                self.type(typing)


@pytest.fixture
def window():
    window = Window()
    yield window
    os.close(window.slave)
    os.close(window.master)


def console_entries(lab):
    entries = (entry for entry in lab.audit() if entry["action"].startswith("console"))
    return [(e["action"], e["actor"], (e["error"] or {}).get("code")) for e in entries]
