"""Sign-in links and sessions."""

import logging
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tenure.portal.limits import MOST_FAILED_SIGN_INS
from tests.portal.serving import hidden_fields, words
from tests.support.lab import BOTH_DATABASES


def is_signed_in(visitor):
    return visitor.get("/", allow_redirects=False).status_code == 200


@BOTH_DATABASES
def test_a_link_survives_a_get_and_works_once(lab, served):
    link, visitors = served.link_for("alice"), [served.stranger() for _ in range(4)]
    pages = [visitor.http.get(link) for visitor in visitors]
    assert not any(map(is_signed_in, visitors))
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(lambda v, page: v.post("/sign-in/link", hidden_fields(page)), visitors, pages)
        )
    assert sum(map(is_signed_in, visitors)) == 1
    assert "has been used" in words(served.stranger().sign_in(link))


def test_no_token_reaches_a_log_or_the_ledger(lab, served, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.WARNING, "urllib3")  # The test's own client.
    caplog.handler.setLevel(logging.DEBUG)
    unused, alice = served.link_for("alice"), served.visitor("alice")
    alice.http.get(unused)
    with closing(sqlite3.connect(lab.ledger.file)) as connection:
        stored = "\n".join(connection.iterdump())
    for token in (unused.partition("=")[2], alice.http.cookies["tenure-session"]):
        assert token not in stored + caplog.text
    assert not is_signed_in_with(served, unused.partition("=")[2])


def is_signed_in_with(served, cookie):
    visitor = served.stranger()
    visitor.http.cookies["tenure-session"] = cookie
    return is_signed_in(visitor)


def test_links_and_sessions_end(lab, served):
    link, alice = served.link_for("alice"), served.visitor("alice")
    lab.clock.skip("11min")
    assert served.stranger().sign_in(link).status_code == 403
    assert is_signed_in(alice)
    lab.clock.skip("12h")
    assert not is_signed_in(alice)


def test_signing_out_ends_the_session_in_the_ledger(served):
    alice = served.visitor("alice")
    cookie = alice.http.cookies["tenure-session"]
    assert is_signed_in_with(served, cookie)
    alice.send("/sign-out")
    assert not is_signed_in_with(served, cookie)


def test_logout_ends_one_users_sessions_and_links(lab, served):
    link, alice, bob = served.link_for("alice"), served.visitor("alice"), served.visitor("bob")
    assert lab.cli("logout", "--user", "alice", user="bob").status == 3
    assert lab.cli("logout", "--user", "alice", "--dry-run", "--json").json["ended"] == 2
    assert is_signed_in(alice)
    assert lab.cli("logout", "--user", "alice").status == 0
    assert (is_signed_in(alice), is_signed_in(bob)) == (False, True)
    assert served.stranger().sign_in(link).status_code == 403


def test_a_session_stops_when_its_person_leaves(lab, served):
    people = lab.folder / "people.csv"
    people.write_text("name\nerin\nfinn\n")
    lab.set_site(people="people.csv")
    bob, erin = served.visitor("bob"), served.visitor("erin")
    people.write_text("name\nfinn\n")
    assert (is_signed_in(bob), is_signed_in(erin)) == (True, False)
    lab.set_site(people=None, users={"bob": None})
    assert not is_signed_in(bob)


def test_only_a_link_from_a_shell_carries_admin_rights(lab, served):
    lab.create("alice", "web1")
    from_shell, from_gate = served.visitor("admin"), served.visitor("admin", "gate")
    assert from_gate.get("/vms/web1").status_code == 404
    assert "no admin rights" in words(from_gate.get("/everyone"))
    assert "web1" in words(from_shell.get("/everyone"))
    lab.set_site(admins=["carol"])
    assert from_shell.get("/vms/web1").status_code == 404


def test_login_link_names_the_portal_and_refuses_as(lab, served, monkeypatch):
    assert lab.cli("login-link", user="alice").status == 3
    monkeypatch.setenv("SSH_ORIGINAL_COMMAND", "login-link --json")
    link = lab.cli("gate", "alice").json["url"]
    assert "alice" in served.stranger().sign_in(link).text
    lab.set_site(portal={"url": "https://vms.example.org"})
    assert lab.cli("login-link").stdout.startswith("https://vms.example.org/sign-in/link?token=")


def test_failed_sign_ins_are_limited(lab, served):
    wrong = f"{served.url}/sign-in/link?token=wrong"
    answers = [served.stranger().sign_in(wrong) for _ in range(MOST_FAILED_SIGN_INS + 1)]
    assert [answer.status_code for answer in answers[-2:]] == [403, 429]
    lab.clock.skip("2min")
    assert is_signed_in(served.visitor("alice"))


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["login-link"], "no_portal"),
        (["serve", "--listen", "0.0.0.0:0"], "needs_https"),
        (["serve", "--listen", "8080"], "bad_value"),
    ],
)
def test_a_portal_that_is_not_set_up_says_why(lab, words, code):
    result = lab.cli(*words, "--json")
    assert (result.status, result.json["error"]["code"]) == (2, code)


def test_a_broken_site_file_closes_the_portal_until_it_is_mended(lab, served):
    alice = served.visitor("alice")
    lab.config.write_text("users: [")
    for path in ("/", "/healthz"):
        assert alice.get(path).status_code == 503
        assert str(lab.folder) not in alice.get(path).text
    lab.set_site()
    assert alice.get("/").status_code == served.stranger().get("/healthz").status_code == 200
