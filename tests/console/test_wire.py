"""The websocket itself: our trust in the node, and the stand-in's rules for its clients."""

import asyncio
from dataclasses import replace

import pytest
from websockets.exceptions import ConnectionClosed

from tenure.errors import TenureError
from tenure.proxmox import console
from tenure.proxmox.console_streams import LoginError
from tenure.proxmox.guest import GuestRef
from tenure.proxmox.websocket import open_websocket


@pytest.fixture
def port(lab, web1):
    ref = GuestRef(web1.node, "qemu", web1.vmid)
    return console.open_port(lab.context("alice").proxmox, ref, "terminal", "serial0")


def connect(lab, port):
    async def use():
        await (await console.connect(lab.file, port)).close()

    asyncio.run(use())


@pytest.mark.parametrize("trust", [{"fingerprint": "ab" * 32}, {}])
def test_nothing_is_sent_to_a_node_that_is_not_trusted(lab, port, trust):
    lab.set_site(proxmox={"ca_file": None} | trust)
    with lab.cluster.recording() as requests, pytest.raises(TenureError) as caught:
        connect(lab, port)
    assert (caught.value.code, requests) == ("untrusted_certificate", [])


def test_a_port_takes_one_connection(lab, port):
    connect(lab, port)
    with pytest.raises(TenureError, match="cannot be reached"):
        connect(lab, port)


@pytest.mark.parametrize(("seconds", "text"), [(12, "cannot be reached"), (42, "HTTP 401")])
def test_a_port_and_a_ticket_run_out(lab, port, seconds, text):
    lab.clock.skipped += seconds
    with pytest.raises(TenureError, match=text) as caught:
        connect(lab, port)
    assert "PVEVNC" not in str(caught.value)


def test_a_ticket_is_bound_to_its_guest_and_is_needed_twice(lab, port):
    other = lab.create("bob", "db1")
    with pytest.raises(TenureError, match="HTTP 401"):
        connect(lab, replace(port, path=port.path.replace("/8000/", f"/{other.vmid}/")))
    with pytest.raises(LoginError):
        connect(lab, replace(port, password="wrong"))


@pytest.mark.parametrize("message", [[b"0:1", b":a"], b"2" * (128 * 1024 + 1), b"ls"], ids=len)
def test_the_stand_in_hangs_up_on_fragments_large_frames_and_bare_keys(lab, port, message):
    async def use():
        file = lab.file
        socket = await open_websocket(
            file.site.proxmox, file.ca_file, port.url, port.path, port.login
        )
        await socket.send(f"{port.user}:{port.password}\n")
        assert await socket.recv() == b"OK"
        await socket.recv()
        with pytest.raises(ConnectionClosed):  # noqa: PT012 - either call may meet the hang-up
            await socket.send(message)
            await asyncio.wait_for(socket.recv(), 30)

    asyncio.run(use())
