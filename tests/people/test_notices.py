"""Who hears of which VMs, and in what words."""

from urllib.parse import unquote

import pytest

from tenure.awx.export import word_remedy
from tenure.lifecycle import notices
from tenure.model.caller import Caller
from tests.people.conftest import row, set_people

URL = "mailto://127.0.0.1?from=tenure@example.org&to={email}"


class Post(dict):
    """Each address's messages."""

    down = ()

    def send(self, url, title, body):
        if (to := unquote(url.partition("&to=")[2])) in self.down:
            return False
        self.setdefault(to.partition("@")[0], []).append(f"{title}\n{body}")
        return True


@pytest.fixture
def post(lab, monkeypatch):
    rows = row("erin", "qa"), row("finn", "qa"), row("gus")
    set_people(lab, *rows, leases={"default": "1d", "grace": "7d"}, notify={"default": URL})
    monkeypatch.setattr(notices, "_send", (post := Post()).send)
    return post


def reap_after(lab, wait):
    lab.clock.skip(wait)
    return lab.run("admin", "reap")


def test_each_person_gets_one_notice_for_their_own_and_their_teams_vms(lab, post):
    lab.create("erin", "private")
    lab.create("erin", "of-erin", team="qa")
    lab.create("finn", "of-finn", team="qa")
    for _ in range(2):
        assert reap_after(lab, "1h").status == "ok"

    assert {name: len(messages) for name, messages in post.items()} == {"erin": 1, "finn": 1}
    assert all(f"tenure renew {name}" in post["erin"][0] for name in lab.rows())
    assert "erin's team VM of-erin" in post["finn"][0]
    assert "private" not in post["finn"][0]


def test_a_notice_is_worded_for_its_readers_way_in(lab, post):
    lab.create(Caller("erin", "gate"), "a")
    lab.create(Caller("finn", "awx"), "b")
    lab.create("admin", "c", owner="gus")
    reap_after(lab, "1h")
    lab.set_site(portal={"url": "https://vms.example.org"})
    reap_after(lab, "1d")

    assert "ssh HOST renew a" in post["erin"][0]
    assert word_remedy(["renew"]) in post["finn"][0]
    assert "ssh HOST renew c" in post["gus"][0]
    assert "https://vms.example.org/vms/a" in post["erin"][1]


def test_only_the_owners_delivery_starts_the_grace_and_team_mates_hear_it_once(lab, post):
    lab.create("erin", "web1", team="qa")
    post.down = ["erin@example.org"]
    for wait in ("2d", "8d"):
        assert reap_after(lab, wait).error["code"] == "notice_failed"
    post.down = ()
    for wait in ("1h", "6d"):
        assert reap_after(lab, wait).status == "ok"
    assert (len(lab.guests()), len(post["erin"]), len(post["finn"])) == (1, 1, 1)
    reap_after(lab, "25h")
    assert lab.guests() == {}


def test_a_bad_row_holds_up_only_its_own_deletion(lab, post):
    lab.create("erin", "a")
    lab.create("gus", "b")
    set_people(lab, "erin,erin-at-example.org,,", row("gus"))
    for wait in ("2d", "8d"):
        report = reap_after(lab, wait)
    assert (report.status, set(lab.rows())) == ("ok", {"a"})
    assert "line 2" in report.warnings[0]
    set_people(lab, row("erin"))
    for wait, left in (("1h", 1), ("6d", 1), ("25h", 0)):
        reap_after(lab, wait)
        assert len(lab.guests()) == left


def test_team_mates_hear_of_the_vm_of_someone_who_has_left(lab, post):
    lab.create("erin", "web1", team="qa")
    set_people(lab, row("finn", "qa"))
    reap_after(lab, "2d")
    assert list(post) == ["finn"]


def test_an_address_reaches_apprise_as_it_was_written(lab, post):
    set_people(lab, "erin,e.o-neil+vms@example.org,,", "finn,o'neil@example.org,,")
    (service,) = notices._sender(notices.notice_url(lab.file.site, "erin"))
    assert [address for _, address in service.targets] == ["e.o-neil+vms@example.org"]
    assert notices.notice_url(lab.file.site, "finn") is None
