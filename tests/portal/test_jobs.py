"""Jobs that are sent twice, that are too many, and that outlive their portal."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tenure.clock import Clock
from tenure.model.vm import State
from tenure.portal.jobs import MOST_JOBS_OF_A_USER
from tests.portal.serving import Served, serving, words
from tests.support.lab import BOTH_DATABASES


def at(url, visitor):
    """The same browser, at another portal."""
    visitor.url = url
    return visitor


def wait_until_starting(visitor, path):
    pages = (words(visitor.get(path)) for _ in Clock().polls(120))
    assert any("web1 starting" in page and "starting the job" not in page for page in pages)


def test_a_double_click_makes_one_job(lab, served):
    alice = served.visitor("alice")
    form = alice.guard() | {"name": "web1"}
    with ThreadPoolExecutor() as pool:
        pages = list(pool.map(lambda _: alice.finished(alice.post("/new", form)), range(3)))
    pages.append(alice.post("/new", form))
    assert len({page.url for page in pages}) == 1
    assert (len(lab.audit(action="begin")), len(lab.guests())) == (1, 1)


@BOTH_DATABASES
def test_a_second_portal_knows_the_session_and_follows_the_job(lab, served):
    alice = served.visitor("alice")
    form = alice.guard() | {"name": "web1", "access": "password"}
    with serving(lab) as second:
        with lab.cluster.hold_requests("POST", "*/status/start"):
            path = alice.post("/new", form).url.removeprefix(served.url)
            at(second.url, alice)
            wait_until_starting(alice, path)
            assert "already a VM called web1" in words(alice.post("/new", form))
        ended = words(alice.finished(alice.get(path)))
    assert "web1 is ready" in ended
    assert ended == words(alice.finished(at(served.url, alice).get(path)))
    assert len(lab.guests()) == 1


def test_jobs_at_once_are_bounded_for_each_user_and_in_all(lab, served):
    lab.set_site(portal={"max_jobs": MOST_JOBS_OF_A_USER + 1})
    alice, bob = served.visitor("alice"), served.visitor("bob")

    def create(visitor, name):
        return visitor.post("/new", visitor.guard() | {"name": name})

    with lab.cluster.hold_requests("POST", "*/status/start"):
        pages = [create(alice, f"a{n}") for n in range(MOST_JOBS_OF_A_USER)]
        assert "You have 4 jobs running" in words(create(alice, "more"))
        assert create(bob, "b1").ok
        assert create(bob, "b2").status_code == 429
    for page in pages:
        alice.finished(page)
    assert "b2 is ready" in words(bob.send("/new", name="b2"))
    assert lab.row("more") is None


@contextmanager
def real_portal(lab):
    with lab.spawn("serve", "--listen", "127.0.0.1:0", "--json") as process:
        try:
            yield process, Served(lab, None, None, json.loads(process.stdout.readline())["url"])
        finally:
            process.kill()


def test_a_playbook_goes_on_when_its_portal_is_killed(lab, served):
    """The real command and launcher. The job is an admin's, so that right must reach its worker."""
    with real_portal(lab) as (process, real):
        admin = real.visitor("admin")
        with lab.cluster.hold_requests("POST", "*/status/start"):
            page = admin.post("/new", admin.guard() | {"name": "web1", "owner": "alice"})
            path = page.url.removeprefix(real.url)
            wait_until_starting(admin, path)
            process.kill()
            process.wait()
    assert "web1 is ready" in words(admin.finished(at(served.url, admin).get(path)))
    vm = lab.row("web1")
    assert (vm.state, vm.owner, lab.guest("web1").status) == (State.ACTIVE, "alice", "running")
    (entry,) = lab.audit(action="create")
    assert (entry["actor"], entry["source"]) == ("admin", "portal")
    assert lab.cli("reconcile").status in (0, 4)
    assert lab.cli("audit", "verify").status == 0
