"""The console's websocket, without a browser."""

from contextlib import ExitStack

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tenure.lifecycle import console_slots
from tenure.portal.pages import console
from tests.portal.serving import serving, words


def socket_of(visitor, origin, name="web1"):
    cookies = "; ".join(f"{name}={value}" for name, value in visitor.http.cookies.items())
    address = f"{visitor.url.replace('http', 'ws')}/vms/{name}/console/socket"
    return connect(address, origin=origin, additional_headers={"Cookie": cookies}, proxy=None)


def reason_of(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(60)
    return closed.value.rcvd.reason


def test_it_needs_the_origin_a_session_and_the_vm(lab, served):
    lab.create("alice", "web1")
    alice = served.visitor("alice")
    for visitor, origin in (
        (alice, None),
        (alice, "https://elsewhere.example"),
        (alice, "http://127.0.0.1:1"),
        (served.stranger(), served.url),
    ):
        with pytest.raises(InvalidStatus, match="403"):
            socket_of(visitor, origin)
    with socket_of(served.visitor("bob"), served.url) as socket:
        assert reason_of(socket) == "bob has no VM web1."
    assert lab.cluster.console_tickets() == []


def test_consoles_are_bounded_and_end_with_their_session(lab, served, screen, monkeypatch):
    monkeypatch.setattr(console, "SESSION_CHECK_SECONDS", 0.1)
    monkeypatch.setattr(console_slots, "MOST_IN_ALL", 1)
    lab.create("alice", "web1")
    lab.create("bob", "web2")
    alice, bob = served.visitor("alice"), served.visitor("bob")
    with ExitStack() as stack:
        hers = stack.enter_context(socket_of(alice, served.url))
        assert hers.recv(60) == b"RFB 003.008\n"
        assert "the limit" in reason_of(stack.enter_context(socket_of(bob, served.url, "web2")))
        page = alice.get("/vms/web1/console").text
        assert not any(ticket in page for ticket in lab.cluster.console_tickets())
        alice.send("/sign-out")
        assert "session has ended" in reason_of(hers)
        assert stack.enter_context(socket_of(bob, served.url, "web2")).recv(60).startswith(b"RFB")


def test_without_novnc_the_page_and_doctor_say_what_to_install(lab):
    lab.set_site(portal={"novnc": "nowhere"})
    lab.create("alice", "web1")
    with serving(lab) as served:
        assert "apt install novnc" in words(served.visitor("alice").get("/vms/web1/console"))
    assert "apt install novnc" in lab.cli("doctor").stdout
