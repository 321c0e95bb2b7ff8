"""Sign-in against a real OpenID provider."""

import json
import shutil
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from tests.portal.serving import words
from tests.support.machine import need

HERE = Path(__file__).parent
ALICE = {"sub": "1001", "email": "Alice@example.org", "email_verified": True}
ADMIN = {"sub": "1", "email": "admin@example.org", "email_verified": True}


@pytest.fixture(scope="module")
def issuer():
    has_it = shutil.which("node") and (HERE / "node_modules" / "oidc-provider").is_dir()
    need(has_it, "oidc-provider (see tests/portal/package.json)")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["node", HERE / "provider.mjs"], **pipes) as provider:
        yield next(line.split()[1] for line in provider.stdout if line.startswith("issuer "))


@pytest.fixture
def oidc(lab, served, issuer):
    (lab.folder / "oidc-secret").write_text("client-secret\n")
    (lab.folder / "people.csv").write_text("name,email\nalice,alice@example.org\n")
    settings = {"issuer": issuer, "client_id": "tenure", "client_secret_file": "oidc-secret"}
    settings["user_claim"] = "email"
    lab.set_site(people="people.csv", users={"admin": {"email": "admin@example.org"}})
    lab.set_site(portal={"oidc": settings})
    return settings


def sign_in(served, claims, *, goes_to="/", out=None, back=None):
    """`out` and `back` change the query on the way to the provider, and on the way from it."""
    visitor = served.stranger()
    answer = visitor.get("/sign-in/openid", params={"next": goes_to}, allow_redirects=False)
    address = with_query(answer.headers["location"], login_hint=json.dumps(claims), **out or {})
    while not address.startswith(served.url):
        address = visitor.http.get(address, allow_redirects=False, timeout=60).next.url
    return visitor, visitor.http.get(with_query(address, **back or {}), timeout=60)


def with_query(address, **changes):
    parts = urlsplit(address)
    return parts._replace(query=urlencode(dict(parse_qsl(parts.query)) | changes)).geturl()


def is_signed_in(visitor):
    return visitor.get("/", allow_redirects=False).status_code == 200


def test_a_listed_person_gets_to_the_page_they_asked_for(lab, served, oidc):
    assert sign_in(served, ALICE, goes_to="/new")[1].url == f"{served.url}/new"
    assert sign_in(served, ALICE, goes_to="//a.example")[1].url == f"{served.url}/"
    entry = lab.audit(action="sign-in")[0]
    assert (entry["actor"], entry["source"], entry["subject"]) == ("alice", "portal", "1001")


def test_a_wrong_answer_is_refused(lab, served, oidc, caplog):
    spoiled = {
        "iss": {"iss": "https://elsewhere.example"},
        "aud": {"aud": "another-client"},
        "azp": {"aud": ["tenure", "another-client"], "azp": "another-client"},
        "expired": {"exp": 1000},
        "signature": {"other_key": True},
    }
    cases = [(cause, ALICE | {"spoil": spoil}, {}) for cause, spoil in spoiled.items()]
    cases += [
        ("nonce", ALICE, {"out": {"nonce": "another"}}),
        ("invalid_grant", ALICE, {"out": {"code_challenge": "A" * 43}}),
        ("not started in this browser", ALICE, {"back": {"state": "another"}}),
        ("did not sign you in", ALICE, {"back": {"iss": "https://elsewhere.example"}}),
        ("not verified", ALICE | {"email_verified": False}, {}),
        ("none of the site's users", ALICE | {"email": "eve@example.org"}, {}),
    ]
    for cause, claims, changes in cases:
        caplog.clear()
        visitor, page = sign_in(served, claims, **changes)
        assert (page.status_code, is_signed_in(visitor)) == (403, False), cause
        assert cause in words(page) or cause in caplog.text.lower(), (cause, caplog.text)
    # So it was not the second signing that spoiled them.
    assert is_signed_in(sign_in(served, ALICE | {"spoil": {"extra": 1}})[0])


def test_a_name_stays_with_its_first_identity_until_an_admin_frees_it(lab, served, oidc):
    first, _ = sign_in(served, ALICE)
    assert sign_in(served, ALICE | {"sub": "2002"})[1].status_code == 403
    assert sign_in(served, ADMIN | {"sub": ALICE["sub"]})[1].status_code == 403
    assert lab.cli("logout", "--unbind", user="alice").status == 3
    assert lab.cli("logout", "--user", "alice", "--unbind").status == 0
    assert not is_signed_in(first)
    assert is_signed_in(sign_in(served, ALICE | {"sub": "2002"})[0])


def test_freeing_a_name_is_a_change_even_if_it_has_no_session(lab, served, oidc):
    sign_in(served, ALICE)
    lab.cli("logout", user="alice")
    unbind = ("logout", "--user", "alice", "--unbind", "--json")
    assert [lab.cli(*unbind).json["changed"] for _ in range(2)] == [True, False]


def test_admin_rights_need_the_listed_subject(lab, served, oidc):
    admin, _ = sign_in(served, ADMIN)
    for subject, status in (("2", 403), ("1", 200)):
        lab.set_site(portal={"admin_subjects": {"admin": subject}})
        assert admin.get("/everyone").status_code == status


def test_another_claim_is_the_users_name(lab, served, oidc):
    lab.set_site(portal={"oidc": oidc | {"user_claim": "preferred_username"}})
    assert not is_signed_in(sign_in(served, {"sub": "7", "preferred_username": "eve"})[0])
    bob, _ = sign_in(served, {"sub": "7", "preferred_username": "bob"})
    assert is_signed_in(bob)
    lab.set_site(portal={"oidc": None})
    assert not is_signed_in(bob)
