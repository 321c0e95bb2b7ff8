"""A real VNC server, with a program on its display that reports each key."""

import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
from cryptography.hazmat.primitives.ciphers import Cipher, modes

from tenure.clock import Clock
from tests.console.test_vnc import FILE_KEY, PASSWORD
from tests.support.machine import need
from tests.support.postgres import free_port


class Screen:
    def __init__(self, port, events):
        self.port, self.password, self._events = port, PASSWORD, events

    def typed(self, lines):
        """Wait until so many lines have been typed, and return them."""
        for _ in Clock().polls(60):
            presses = re.findall(r"KeyPress event.*?\n\n", self._events.read_text(), re.DOTALL)
            codes = re.findall(r"XLookupString gives 1 bytes: \((\w+)\)", "".join(presses))
            text = bytes.fromhex("".join(codes)).decode().replace("\r", "\n")
            if text.count("\n") >= lines:
                break
        return text


@contextmanager
def running_screen(folder):
    need(shutil.which("Xvnc") and shutil.which("xev"), "TigerVNC's server and xev")
    file, events, port = folder / "vnc-password", folder / "keys", free_port()
    file.write_bytes(
        Cipher(TripleDES(FILE_KEY * 3), modes.ECB()).encryptor().update(PASSWORD.encode())
    )
    options = f"-displayfd 1 -nolisten tcp -interface 127.0.0.1 -rfbport {port} -geometry 640x400"
    with ExitStack() as stack:

        def start(*command, stdout):
            process = stack.enter_context(subprocess.Popen(command, stdout=stdout, text=True))
            stack.callback(process.terminate)
            return process

        login = ("-SecurityTypes", "VncAuth", "-UseBlacklist=0", "-PasswordFile", file)
        server = start("Xvnc", *options.split(), *login, stdout=subprocess.PIPE)
        display = f":{server.stdout.readline().strip()}"
        output = stack.enter_context(events.open("w"))
        start("xev", "-display", display, "-root", "-event", "keyboard", stdout=output)
        yield Screen(port, events)
