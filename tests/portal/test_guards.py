"""Every route as a stranger, as another user and without its token; and the other guards."""

import pytest
from starlette.routing import Route

from tenure.portal.guards import MAX_BODY_BYTES, local_path
from tests.portal.serving import hidden_fields, serving, words

HERS = "secret-project"
PUBLIC = {"/healthz", "/sign-in", "/sign-in/link", "/sign-in/openid", "/sign-in/openid/callback"}
# Enough for each form to be valid, so that only a guard can be what refuses it.
FORM = {"snapshot": "first", "to": "carol", "with_user": "carol", "cores": "2", "name": "made"}


@pytest.fixture
def routes(lab, served):
    """Each route's pattern, its method, and its path for alice's VM or job."""
    job = lab.ok("alice", "create", HERS).job
    before = lab.rows(), len(lab.cluster.writes)
    yield [
        (route.path, method, route.path.format(name=HERS, job=job))
        for route in served.app.routes
        if isinstance(route, Route)
        for method in route.methods - {"HEAD"}
    ]
    assert (lab.rows(), len(lab.cluster.writes)) == before


def ask(visitor, method, path, form, **options):
    if method == "GET":
        return visitor.get(path, allow_redirects=False)
    return visitor.post(path, FORM | form, allow_redirects=False, **options)


def test_every_route_without_a_session(served, routes):
    stolen = served.visitor("alice").guard()
    for pattern, method, path in routes:
        answer = ask(served.stranger(), method, path, stolen)
        assert HERS not in answer.text
        if pattern not in PUBLIC:
            assert answer.status_code == 303, pattern
            assert answer.headers["location"].partition("?")[0] == "/sign-in"
    assert {pattern for pattern, _, _ in routes} > PUBLIC


def test_every_route_as_another_user(served, routes):
    bob = served.visitor("bob")
    for pattern, method, path in routes:
        if "{" in pattern:
            answer = ask(bob, method, path, bob.guard() | {"plan": "any"})
            assert answer.status_code == 404, pattern
            if method == "GET" and "{name}" in pattern:
                unknown = bob.get(path.replace(HERS, "no-such-thing"))
                assert words(unknown).replace("no-such-thing", HERS) == words(answer)
    dana = served.visitor("dana")  # She manages alice's team, and did not make this VM.
    for pattern, method, path in routes:
        if method == "GET" and "{" not in pattern:
            assert HERS not in dana.get(path).text, pattern
    assert bob.get("/everyone").status_code == 403


def test_every_change_without_its_token_or_from_another_site(served, routes):
    alice, bobs = served.visitor("alice"), served.visitor("bob").guard()
    elsewhere = {"Origin": "https://elsewhere.example"}
    changes = [path for _, method, path in routes if method != "GET"]
    for path in changes:
        assert ask(alice, "POST", path, {}).status_code == 403, path
        if path != "/sign-in/link":
            assert ask(alice, "POST", path, bobs).status_code == 403, path
            assert ask(alice, "POST", path, alice.guard(), headers=elsewhere).status_code == 403
    assert len(changes) > 15


def test_no_get_changes_anything_and_each_has_the_strict_headers(served, routes):
    alice = served.visitor("alice")
    for path in (*(path for _, _, path in routes), "/static/portal.css", "/nowhere"):
        answer = alice.get(path)
        assert answer.status_code < 500, path
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
        assert answer.headers["cache-control"] in ("no-store", "no-cache")
        assert served.lab.cluster.token_secret not in answer.text


def test_a_large_or_broken_body_is_refused(served):
    alice = served.visitor("alice")
    assert alice.post("/new", {"notes": "x" * MAX_BODY_BYTES}).status_code == 413
    assert alice.post("/new", iter([b"notes=", b"x" * MAX_BODY_BYTES])).status_code == 413
    assert alice.post("/new", b"name=%ff").status_code == 400
    for path in ("/vms/%00", "/vms/a%20b", "/jobs/%00", "/audit?vm=%00", "/?page=%C2%B2&done=%00"):
        assert alice.get(path).status_code in (200, 400, 404), path


@pytest.mark.parametrize(
    "target", ["//a.example", "https://a.example", "/\\a.example", "/\t/a.example", "a", ""]
)
def test_no_redirect_leaves_the_portal(target):
    assert (local_path(target), local_path("/vms/web1")) == ("/", "/vms/web1")


def test_behind_https_the_cookie_is_bound_to_the_host(lab):
    lab.set_site(portal={"url": "https://VMs.example.org:443/"})
    with serving(lab) as served:
        visitor = served.stranger()
        page = visitor.http.get(served.link_for("alice"))
        headers = {
            "Cookie": page.headers["set-cookie"].partition(";")[0],
            "Origin": "https://vms.example.org",
        }
        answer = visitor.post(
            "/sign-in/link", hidden_fields(page), headers=headers, allow_redirects=False
        )
    session = answer.raw.headers.getlist("set-cookie")[0]
    assert session.startswith("__Host-tenure-session=")
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/"} <= set(session.split("; "))


def test_users_text_stays_text(lab, served):
    markup = '"><script>alert(1)</script>{{ 7*7 }}'
    lab.create("alice", "web1", notes=markup)
    alice = served.visitor("alice")
    pages = (
        alice.get("/vms/web1"),
        alice.get("/", params={"q": markup}),
        alice.get("/audit", params={"vm": markup}),
        alice.send("/new", name=markup),
        alice.send("/vms/web1/transfer", to=f"`tenure renew {markup}`"),
    )
    for page in pages:
        assert "<script>alert" not in page.text
        assert "&lt;script&gt;alert(1)&lt;/script&gt;{{ 7*7 }}" in page.text
