"""The graphical console, with a real VNC server that asks for a password."""

import asyncio
import shutil
import socket
import struct
import subprocess
import time

import pytest
from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
from cryptography.hazmat.primitives.ciphers import Cipher, modes

from tenure.errors import TenureError
from tests.support.machine import need
from tests.support.postgres import free_port

PASSWORD = "s3cr:t~!"
# The fixed key with which VNC servers store a password.
FILE_KEY = bytes.fromhex("e84ad660c4721ae0")


@pytest.fixture(scope="module")
def vnc_port(tmp_path_factory):
    need(shutil.which("Xvnc"), "TigerVNC's server")
    file, port = tmp_path_factory.mktemp("vnc") / "password", free_port()
    cipher = Cipher(TripleDES(FILE_KEY * 3), modes.ECB())
    file.write_bytes(cipher.encryptor().update(PASSWORD.encode()))
    options = f"-displayfd 1 -nolisten tcp -interface 127.0.0.1 -rfbport {port} -geometry 320x200"
    command = ["Xvnc", *options.split(), "-SecurityTypes", "VncAuth", "-UseBlacklist=0"]
    with subprocess.Popen([*command, "-PasswordFile", file], stdout=subprocess.DEVNULL) as server:
        try:
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert server.poll() is None
                time.sleep(0.05)
            yield port
        finally:
            server.terminate()


def exchange(lab, *messages):
    """What a viewer reads first, and then after each of its messages."""

    async def view():
        found = lab.client("alice").open_console("web1", "vnc")
        async with found.connect() as stream, asyncio.timeout(60):
            answers = [await stream.read()]
            for message in messages:
                await stream.write(message)
                answers.append(await stream.read())
            return answers

    return asyncio.run(view())


@pytest.mark.parametrize("image", ["debian-13", "alpine"])
def test_a_viewer_needs_no_password_and_no_serial_port(lab, vnc_port, image):
    lab.create("alice", "web1", image=image)
    lab.cluster.serve_vnc_from("127.0.0.1", vnc_port, PASSWORD)
    lab.cluster.refuse_tokens_at_terminals()

    *login, screen = exchange(lab, b"RFB 003.008\n", b"\x01", b"\x01")

    assert login == [b"RFB 003.008\n", b"\x01\x01", bytes(4)]
    assert struct.unpack_from(">HH", screen) == (320, 200)


def test_a_viewer_that_speaks_another_protocol_is_cut_off(lab, web1, vnc_port):
    lab.cluster.serve_vnc_from("127.0.0.1", vnc_port, PASSWORD)
    assert exchange(lab, b"GET / HTTP/1.1\r\n")[-1] == b""


def test_a_refused_password_is_an_error(lab, web1, vnc_port):
    lab.cluster.serve_vnc_from("127.0.0.1", vnc_port, "wrong")
    with pytest.raises(TenureError, match="did not accept the login"):
        exchange(lab)
