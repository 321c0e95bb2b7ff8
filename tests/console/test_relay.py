"""The relay in this process: who gets a console, and when it is taken away."""

import asyncio
import logging
from contextlib import AsyncExitStack

import pytest

from tenure.api import console
from tenure.errors import TenureError
from tenure.lifecycle import console_slots
from tenure.model.caller import Caller
from tenure_demo.certs import shared_certificates
from tests.console.conftest import console_entries
from tests.support.proxy import connect_proxy


async def read_until(stream, text):
    shown = b""
    while text not in shown:
        data = await asyncio.wait_for(stream.read(), 60)
        assert data, shown
        shown += data
    return shown


def echoed(found, keys=b"hello"):
    async def use():
        async with found.connect() as stream:
            await stream.write(keys + b"!")
            return await read_until(stream, b"!")

    return keys in asyncio.run(use())


def code_of(work):
    with pytest.raises(TenureError) as caught:
        work()
    return caught.value.code


def closed_by(found, event):
    async def use():
        async with found.connect() as stream, asyncio.timeout(60):
            await asyncio.to_thread(event)
            while await stream.read():
                pass

    return code_of(lambda: asyncio.run(use()))


def test_a_console_is_audited_and_changes_nothing(lab, web1):
    before = lab.guests()
    assert echoed(lab.client("alice").open_console("web1"), "é".encode() * 100_000)
    assert console_entries(lab) == [
        ("console_open", "alice", None),
        ("console_close", "alice", None),
    ]
    assert (lab.guests(), lab.row("web1")) == (before, web1)


def test_a_container_needs_no_serial_port(lab):
    lab.create("alice", "ct1", image="alpine")
    assert echoed(lab.client("alice").open_console("ct1"))


def test_another_user_is_refused_before_the_cluster_is_asked(lab, web1):
    with lab.cluster.recording() as requests:
        assert lab.cli("console", "web1", user="bob").status == 3
    assert requests == []
    assert [entry["as"] for entry in lab.audit(outcome="refused")] == ["bob"]


def test_a_dry_run_opens_and_records_nothing(lab, web1):
    before = lab.audit(), lab.cluster.writes
    result = lab.cli("console", "web1", "--dry-run", "--json", user="alice")
    assert result.json["console"] == {"vm": "web1", "vmid": web1.vmid, "ended_by": None}
    assert (lab.audit(), lab.cluster.writes) == before


@pytest.mark.parametrize(
    ("spoil", "code", "remedy"),
    [
        (lambda lab: None, "no_terminal", "Run it in one"),
        (lambda lab: lab.ok("alice", "stop", "web1"), "not_running", "tenure start web1"),
        (lambda lab: lab.cluster.set_config(8000, serial0=None), "no_serial_port", "graphical"),
        (lambda lab: lab.cluster.revoke("VM.Console"), "missing_privilege", "--privs VM.Console"),
        (lambda lab: lab.cluster.set_config(8000, smbios1="uuid=1"), "lost", "reconcile"),
        (lambda lab: lab.clock.skip("2d"), "expired", "tenure renew web1"),
    ],
)
def test_it_says_what_is_in_the_way(lab, web1, spoil, code, remedy):
    spoil(lab)
    error = lab.cli("console", "web1", "--json", user="alice").json["error"]
    assert (error["code"], remedy in error["hint"]) == (code, True)
    assert lab.cluster.console_tickets() == []


def test_an_old_proxmox_is_named_and_still_serves_a_password_login(lab, web1):
    lab.cluster.refuse_tokens_at_terminals()
    assert code_of(lambda: echoed(lab.client("alice").open_console("web1"))) == "proxmox_too_old"
    assert console_entries(lab)[-1] == ("console_close", "alice", "proxmox_too_old")

    (lab.folder / "token").write_text(lab.cluster.password)
    login = {"user": lab.cluster.user, "password_file": "token"}
    lab.set_site(proxmox=login | {"token_id": None, "token_secret_file": None})
    assert echoed(lab.client("alice").open_console("web1"))


def test_a_guest_that_takes_the_vmid_after_the_first_look_is_not_reached(lab, web1):
    found = lab.client("alice").open_console("web1")
    lab.cluster.set_config(web1.vmid, smbios1="uuid=1")
    assert code_of(lambda: echoed(found)) == "lost"
    assert not any("vncwebsocket" in request.path for request in lab.cluster.requests)


def share_with(lab, *users):
    with lab.ledger.write() as db:
        db.vms.save(db.vms.live("web1").replace(shared_with=users))


LOSSES = {
    "transfer": ("alice", lambda lab: lab.ok("admin", "transfer", "web1", to="bob"), "no_such_vm"),
    "unshare": ("bob", share_with, "no_such_vm"),
    "expiry": ("alice", lambda lab: lab.clock.skip("2d"), "expired"),
    "team": ("carol", lambda lab: lab.set_site(teams={"web": ["alice"]}), "no_such_vm"),
    "site": ("alice", lambda lab: lab.set_site(users={"alice": None}), "unknown_user"),
    "vmid": ("alice", lambda lab: lab.cluster.set_config(8000, smbios1="uuid=1"), "lost"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_it_closes_once_the_caller_has_lost_the_vm(lab, web1, quick_checks, loss):
    user, event, code = LOSSES[loss]
    share_with(lab, "bob")
    found = lab.client(Caller(user, "gate")).open_console("web1")
    assert closed_by(found, lambda: event(lab)) == code
    assert console_entries(lab)[-1] == ("console_close", user, code)


@pytest.mark.parametrize("trash", [None, "7d"])
def test_it_closes_when_the_vm_is_deleted(lab, web1, quick_checks, trash):
    lab.set_site(trash=trash)
    found = lab.client("alice").open_console("web1")
    code = closed_by(found, lambda: lab.ok("alice", "delete", "web1"))
    assert code in ("deleting", "trashed", "no_such_vm", "lost")


def test_it_closes_when_it_cannot_be_checked(lab, web1, quick_checks, monkeypatch):
    monkeypatch.setattr(console, "UNCHECKED_SECONDS", 0.3)
    found = lab.client("alice").open_console("web1")
    assert closed_by(found, lab.config.unlink) == "console_unchecked"


def test_consoles_are_bounded_for_each_user_and_in_all(lab, web1, monkeypatch):
    monkeypatch.setattr(console_slots, "MOST_IN_ALL", 5)

    async def use():
        found = [lab.client(user).open_console("web1") for user in ["alice"] * 5 + ["carol"] * 2]
        async with AsyncExitStack() as stack:
            for number, each in enumerate(found):
                if number in (4, 6):
                    with pytest.raises(TenureError, match="alice has 4" if number == 4 else "site"):
                        await stack.enter_async_context(each.connect())
                else:
                    await stack.enter_async_context(each.connect())

    asyncio.run(use())
    assert len(lab.audit(outcome="refused")) == 2
    assert echoed(lab.client("alice").open_console("web1"))


def test_a_killed_process_loses_its_slot_and_gets_its_end_audited(lab, web1):
    for _ in range(4):
        console_slots.ConsoleSlot(lab.context("alice"), web1, "terminal").take()
    assert code_of(lambda: lab.client("alice").open_console("web1")) == "too_many_consoles"
    lab.clock.skip("2h")
    assert echoed(lab.client("alice").open_console("web1"))
    assert console_entries(lab).count(("console_close", "alice", "console_lapsed")) == 4


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_it_takes_the_proxy_and_the_pin_of_the_api(lab, web1, monkeypatch, scheme):
    monkeypatch.setenv("SSL_CERT_FILE", str(lab.cluster.ca_file))
    tls = shared_certificates().server_context if scheme == "https" else None
    with connect_proxy(lab.cluster.url, "me:p@ss", tls) as proxy:
        way = {"url": proxy.hidden_url, "proxy": f"{scheme}://me:p%40ss@{proxy.address}"}
        lab.set_site(proxmox=way | {"ca_file": None, "fingerprint": lab.cluster.fingerprint})
        assert echoed(lab.client("alice").open_console("web1"))


def test_it_goes_to_the_url_that_answered_and_ignores_proxy_variables(lab, web1, monkeypatch):
    with connect_proxy(lab.cluster.url) as proxy:
        monkeypatch.setenv("https_proxy", f"http://{proxy.address}")
        lab.set_site(proxmox={"url": [proxy.hidden_url, lab.cluster.url]})
        assert echoed(lab.client("alice").open_console("web1"))
    assert proxy.tunnels == []


def test_no_logging_set_up_shows_the_ticket_or_the_keys(lab, web1, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "tenure")
    assert echoed(lab.client("alice").open_console("web1"), b"hunter2")
    assert "termproxy" in caplog.text
    assert not any(word in caplog.text for word in ("PVEVNC", "hunter2", lab.cluster.token_secret))
