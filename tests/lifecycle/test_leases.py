import email
import email.policy
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller

from tenure.model.vm import State
from tests.support.lab import BOTH_DATABASES
from tests.support.postgres import free_port

LEASES = {"default": "14d", "max": "90d", "warn": "3d", "grace": "7d"}


class Hook(ThreadingHTTPServer):
    """Receives Apprise's JSON notices."""

    def __init__(self):
        self.notices, self.working = [], True
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if hook.working:
                    hook.notices.append((notice["title"], notice["message"]))
                self.send_response(200 if hook.working else 500)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/canary-hook/{{user}}"


class Mailbox:
    def __init__(self):
        self.notices, self.recipients = [], set()

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.notices.append((message["Subject"], message.get_body().get_content()))
        self.recipients |= set(envelope.rcpt_tos)
        return "250 OK"


@pytest.fixture
def hook():
    with Hook() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def mailbox():
    box = Mailbox()
    server = Controller(box, hostname="127.0.0.1", port=free_port(), server_hostname="localhost")
    server.start()
    box.url = f"mailto://127.0.0.1:{server.port}?from=tenure@example.org&to={{user}}@example.org"
    yield box
    server.stop()


@pytest.fixture
def lab(lab):
    lab.set_site(leases=LEASES)
    lab.create("alice", "web1")
    return lab


def reap_after(lab, duration):
    lab.clock.skip(duration)
    return lab.run("admin", "reap")


def power(lab):
    return lab.guests()[8000].status if 8000 in lab.guests() else "deleted"


def test_a_lease_goes_through_warning_stop_and_delete_with_one_notice_each(lab, hook, mailbox):
    lab.set_site(notify={"default": mailbox.url}, users={"bob": {"notify": hook.url}})
    lab.create("bob", "web2")
    seen = []
    for duration in ("10d", "2d", "1h", "2d", "1h", "6d", "1d", "1h"):
        assert reap_after(lab, duration).status == "ok"
        seen.append((power(lab), len(mailbox.notices), len(hook.notices)))
    stages = [("running", 0), *[("running", 1)] * 2, *[("stopped", 2)] * 3, *[("deleted", 3)] * 2]
    assert seen == [(state, count, count) for state, count in stages]
    assert mailbox.recipients == {"alice@example.org"}
    for notices, name in ((mailbox.notices, "web1"), (hook.notices, "web2")):
        assert all(name in title and "tenure renew" in body for title, body in notices)
    assert lab.rows() == {}


def test_after_a_long_outage_the_first_reap_only_stops(lab):
    reap_after(lab, "300d")
    reap_after(lab, "6d")
    assert power(lab) == "stopped"
    reap_after(lab, "1d")
    assert power(lab) == "deleted"


def test_the_grace_counts_from_the_end_of_a_slow_shutdown(lab):
    lab.set_site(leases={"grace": "90s"})
    lab.cluster.before("POST", "*/shutdown", lambda _: lab.clock.skip("60s"))
    reap_after(lab, "15d")
    reap_after(lab, "40s")
    assert power(lab) == "stopped"


def test_a_vm_started_by_hand_gets_a_whole_new_grace(lab):
    reap_after(lab, "15d")
    lab.cluster.start(8000)
    reap_after(lab, "8d")
    reap_after(lab, "6d")
    assert power(lab) == "stopped"
    reap_after(lab, "1d")
    assert power(lab) == "deleted"


def test_a_vm_started_between_the_reapers_look_and_its_delete_survives(lab):
    reap_after(lab, "15d")
    lab.cluster.before("DELETE", "*", lambda _: lab.cluster.start(8000))
    reap_after(lab, "8d")
    lab.ok("admin", "reconcile")
    assert (power(lab), lab.row("web1").state) == ("running", State.ACTIVE)
    reap_after(lab, "1h")
    reap_after(lab, "1d")
    assert power(lab) == "stopped"


def test_a_vm_that_ran_unseen_between_two_reaps_gets_a_new_grace(lab):
    lab.ok("admin", "renew", {"name": "web1", "lease": "1s"})
    with lab.ledger.write() as db:
        # The cluster's tasks carry real time, so here the past is written and no clock is moved.
        long_ago = lab.clock.now() - timedelta(days=8)
        db.vms.save(db.vms.live("web1").replace(expires=long_ago, reaped=long_ago))
    lab.cluster.stop(8000)
    lab.ok("admin", "reap")
    assert power(lab) == "stopped"
    assert lab.row("web1").reaped > long_ago


def test_the_grace_starts_only_when_the_stop_notice_is_delivered(lab, hook):
    lab.set_site(notify={"default": hook.url})
    hook.working = False
    failed = reap_after(lab, "15d")
    assert (failed.status, failed.error["code"]) == ("failed", "notice_failed")
    assert "canary-hook" not in json.dumps([failed.as_json(), lab.audit()])
    reap_after(lab, "30d")
    hook.working = True
    reap_after(lab, "1d")
    reap_after(lab, "6d")
    assert (power(lab), len(hook.notices)) == ("stopped", 1)
    reap_after(lab, "1d")
    assert power(lab) == "deleted"


def test_the_reaper_leaves_a_protected_vm_alone_and_says_so(lab):
    lab.cluster.set_config(8000, protection=1)
    for duration in ("15d", "30d"):
        assert "protected" in reap_after(lab, duration).vms[0]["warnings"][0]
    assert power(lab) == "running"


def test_the_reaper_never_touches_a_newcomer(lab):
    reap_after(lab, "15d")
    lab.cluster.delete(8000)
    lab.cluster.add_vm(8000, "web1", pool="tenure")
    reap_after(lab, "8d")
    assert (power(lab), lab.row("web1").state) == ("stopped", State.LOST)


def test_an_expired_vm_starts_only_after_a_renewal_which_resets_the_reaper(lab):
    reap_after(lab, "15d")
    for operation in ("start", "reboot", "configure"):
        report = lab.run("alice", operation, {"name": "web1", "power": "running"})
        assert report.error["code"] == "expired"
    lab.ok("alice", "renew", {"name": "web1", "lease": "10d"})
    reap_after(lab, "11d")
    assert power(lab) == "stopped"
    lab.ok("alice", "renew", "web1")
    lab.ok("alice", "start", "web1")
    assert power(lab) == "running"


def test_only_an_admin_passes_the_maximum(lab):
    for lease in ("91d", "never", "2999-01-01"):
        assert lab.run("alice", "renew", {"name": "web1", "lease": lease}).status == "refused"
        assert lab.run("alice", "create", {"name": "web2", "lease": lease}).status == "refused"
    lab.ok("admin", "renew", {"name": "web1", "lease": "2999-01-01"})
    assert not lab.ok("alice", "renew", "web1").changed
    assert lab.row("web1").expires == datetime(2999, 1, 1, 23, 59, 59, tzinfo=UTC)
    assert lab.run("alice", "reap").status == "refused"


@BOTH_DATABASES
def test_a_vm_renewed_while_the_reaper_plans_survives(lab):
    reap_after(lab, "15d")
    lab.cluster.before("GET", "*/status/current", lambda _: lab.ok("alice", "renew", "web1"))
    assert not reap_after(lab, "8d").changed
    assert (power(lab), lab.row("web1").reaped) == ("stopped", None)


@BOTH_DATABASES
def test_two_reapers_at_once_send_one_notice_and_one_delete(lab, hook):
    lab.set_site(notify={"default": hook.url})
    for duration in ("12d", "3d", "8d"):
        lab.clock.skip(duration)
        with ThreadPoolExecutor() as pool:
            reports = list(pool.map(lambda _: lab.run("admin", "reap"), range(2)))
        assert [report.status for report in reports] == ["ok", "ok"]
    assert len(hook.notices) == 3
    assert sum(write.method == "DELETE" for write in lab.cluster.writes) == 1


def test_reap_with_nothing_due_is_silent_and_records_no_job(lab):
    lab.set_site(runner={"engine": "podman", "image": "localhost/never-built"})
    entries = lab.audit()
    result = lab.cli("reap")
    assert (result.status, result.stdout, result.stderr) == (0, "", "")
    assert lab.audit() == entries


def test_a_repeated_create_keeps_the_lease_and_says_so_if_it_asks_for_another(lab):
    vm = lab.create("alice", "web2", lease="5d")
    lab.clock.skip("1h")
    same, other = (lab.ok("alice", "create", {"name": "web2", "lease": d}) for d in ("5d", "9d"))
    assert same.vms[0]["warnings"] == []
    assert "tenure renew web2" in other.vms[0]["warnings"][0]
    assert lab.row("web2") == vm


def test_the_grace_starts_over_even_if_the_reaper_cannot_stop_what_it_saw_running(lab):
    reap_after(lab, "15d")
    lab.cluster.start(8000)
    lab.cluster.lock(8000)
    lab.clock.skip("6d")
    assert lab.run("admin", "reap").error["code"] == "locked"
    lab.cluster.unlock(8000)
    lab.cluster.stop(8000)
    reap_after(lab, "2d")
    assert power(lab) == "stopped"


@pytest.mark.parametrize("status", [403, 596])
def test_a_vm_that_cannot_be_judged_does_not_hold_up_the_others(lab, status):
    lab.create("bob", "web2", lease="16d")
    reap_after(lab, "15d")
    lab.cluster.fail("GET", "/nodes/*/tasks", status, "no answer", times=None)
    lab.clock.skip("8d")
    assert lab.run("admin", "reap").status != "ok"
    assert [guest.status for guest in lab.guests().values()] == ["stopped", "stopped"]


def test_plans_show_the_end_and_show_tells_when_a_stopped_vm_may_go(lab):
    assert "expires: 2" in lab.cli("create", "web2", "--dry-run").stdout
    reap_after(lab, "15d")
    day = f"{lab.row('web1').reaped + timedelta(days=7):%Y-%m-%d}"
    assert f"from {day}" in lab.cli("show", "web1").stdout


@pytest.mark.parametrize("ending", ["release", "delete"])
def test_a_notice_that_was_held_up_is_not_sent_about_a_vm_that_is_gone(lab, hook, ending):
    lab.set_site(notify={"default": hook.url})
    hook.working = False
    lab.clock.skip("15d")
    assert lab.run("admin", "reap").status == "failed"
    lab.ok("admin", ending, "web1")
    hook.working = True
    lab.ok("admin", "reap")
    assert hook.notices == []
