"""What the forms do to the cluster and the ledger. No script runs here."""

import re
from datetime import timedelta
from urllib.parse import unquote

import pytest

from tenure.lifecycle.shared_cluster import FRESH_SECONDS, SharedCluster
from tenure.model.vm import State
from tenure.portal.rendering import linked
from tests.portal.serving import words
from tests.support.lab import public_key


def test_a_user_without_a_key_takes_a_password_that_is_stored_nowhere(lab, served):
    dana = served.visitor("dana")
    assert re.search(r'value="password"\s+checked', dana.get("/new").text)
    page = dana.send("/new", name="Web1", access="password")
    (password,) = re.findall(r"<code>([A-Z][a-z]{3}(?:-[a-z]{4}){4})</code>", page.text)
    assert [w.params["cipassword"] for w in lab.cluster.writes if "cipassword" in w.params] == [
        password
    ]
    files = [path for path in lab.state_dir.rglob("*") if path.is_file()]
    assert not any(password.encode() in path.read_bytes() for path in files)
    for other in (served.visitor("admin"), served.visitor("dana")):
        assert not re.search(r"(?:-[a-z]{4}){4}", words(other.http.get(page.url)))


def test_a_pasted_key_reaches_the_guest(lab, served):
    key = public_key("pasted")
    served.visitor("dana").send("/new", name="web1", access="key", ssh_keys=f"{key}\r\n")
    assert key.split()[1] in unquote(lab.guest("web1").config["sshkeys"])
    assert {entry["source"] for entry in lab.audit(vms=["web1"])} == {"portal"}


def test_a_refusal_stands_beside_its_field_and_keeps_the_form(lab, served):
    lab.create("bob", "his")
    lab.create("alice", "hers")
    alice = served.visitor("alice")
    for field, form, says in (
        ("name", {"name": "no spaces"}, "is not a VM name"),
        ("name", {"name": "his"}, "his"),
        ("name", {"name": "hers", "access": "password"}, "already a VM called hers"),
        ("lease", {"lease": "91d"}, "maximum"),
        ("memory", {"memory": "lots"}, "is not a size"),
        ("size", {"cores": "9", "size": "small"}, "quota"),
        ("ssh_keys", {"access": "key", "ssh_keys": "-----BEGIN OPENSSH PRIVATE KEY-----"}, ".pub"),
    ):
        page = alice.send("/new", **{"name": "web1", "notes": "keep me"} | form)
        assert page.status_code in (400, 403), form
        above, _, refusal = page.text.partition('id="refusal"')
        assert re.findall(r'name="(\w+)"', above)[-1] == field, words(page)
        assert says in refusal.partition("</div>")[0]
        assert "keep me" in page.text
        assert "BEGIN OPENSSH" not in page.text
    assert sorted(lab.rows()) == ["hers", "his"]


def test_destroying_needs_the_name_and_the_plan_that_was_shown(lab, served):
    lab.create("alice", "web1")
    alice = served.visitor("alice")
    alice.send("/vms/web1/delete", typed_name="web1", plan="guessed")
    question = alice.send("/vms/web1/delete")
    assert "moved to the trash" in words(question)
    assert "not its name" in words(alice.confirm(question, typed_name="web2"))
    lab.set_site(trash=None)
    again = alice.confirm(question, typed_name="web1")
    assert "has changed" in words(again)
    assert lab.row("web1").state is State.ACTIVE
    assert "cannot be undone" in words(again)
    alice.confirm(again, typed_name="web1")
    assert lab.guests() == {}


def test_an_old_tab_cannot_reach_a_newer_vm_of_that_name(lab, served):
    old = lab.create("alice", "web1")
    lab.ok("alice", "delete", "web1")
    new, alice = lab.create("alice", "web1"), served.visitor("alice")
    assert alice.send("/vms/web1/stop", vmid=old.vmid).status_code == 403
    question = alice.send("/vms/web1/delete", vmid=old.vmid, now="true")
    alice.confirm(question, typed_name="web1")
    assert {vmid: guest.status for vmid, guest in lab.guests().items()} == {new.vmid: "running"}


def test_snapshots_are_rolled_back_and_removed_after_asking(lab, served):
    lab.create("alice", "web1", cores=1)
    alice = served.visitor("alice")
    alice.send("/vms/web1/snapshot", snapshot="first")
    lab.ok("alice", "configure", {"name": "web1", "cores": 2})
    alice.confirm(alice.send("/vms/web1/rollback", snapshot="first"), typed_name="web1")
    assert lab.row("web1").cores == 1
    question = alice.send("/vms/web1/delete-snapshot", snapshot="first")
    assert lab.client("alice").list_snapshots("web1")
    alice.confirm(question)
    assert lab.client("alice").list_snapshots("web1") == []


def test_an_offer_is_answered_from_the_list(lab, served):
    lab.create("alice", "web1")
    alice, bob = served.visitor("alice"), served.visitor("bob")
    alice.confirm(alice.send("/vms/web1/transfer", to="bob"))
    assert "Offered to you web1 from alice" in words(bob.get("/"))
    assert bob.get("/vms/web1").status_code == 404
    assert "web1: transferred" in words(bob.send("/vms/web1/accept", from_list="1"))
    assert lab.row("web1").owner == "bob"


def test_a_hint_becomes_a_link(lab, served):
    lab.create("alice", "web1", lease="1h", power="stopped")
    lab.clock.skip("2h")
    page = served.visitor("alice").send("/vms/web1/start")
    assert 'Use <a href="/vms/web1#renew">Renew on web1</a> first.' in page.text
    assert linked("Run `tenure ee build`. <b>") == "Run <code>tenure ee build</code>. &lt;b&gt;"


def test_the_list_shows_a_change_that_the_clusters_listing_has_not_caught_up_with(lab, served):
    lab.create("alice", "web1")
    lab.cluster.tune(listing_lag=3600)
    alice = served.visitor("alice")
    assert "web1 running" in words(alice.get("/"))
    alice.send("/vms/web1/stop")
    assert "web1 stopped" in words(alice.get("/"))


def test_many_readers_share_one_read_of_the_listing(lab, served):
    lab.create("alice", "web1")
    visitors, seconds = [served.visitor("alice"), served.visitor("admin")], [0]
    served.portal.site().shared = SharedCluster(lambda: seconds[0])
    for seconds[0] in (0, 10 * FRESH_SECONDS):
        with lab.cluster.recording() as requests:
            for visitor in visitors:
                for path in ("/", "/vms/web1", "/new", "/report"):
                    assert visitor.get(path).ok
        assert sum(request.path == "/cluster/resources" for request in requests) == 1


@pytest.mark.parametrize("path", ["/", "/vms/web1", "/everyone", "/report"])
def test_with_the_cluster_down_a_page_shows_the_ledger(lab, served, path):
    lab.create("admin", "web1")
    lab.set_site(proxmox={"url": "https://127.0.0.1:1"})
    page = served.visitor("admin").get(path)
    assert page.ok
    assert "web1" in words(page)
    assert "not answering" in words(page) or "uses only the ledger" in words(page)
    assert lab.row("web1").state is State.ACTIVE


def test_a_rebuild_asks_for_the_name_and_keeps_the_address(lab, served):
    before, alice = lab.create("alice", "web1"), served.visitor("alice")
    question = alice.send("/vms/web1/rebuild", image="debian-13")
    assert "fresh boot disk" in words(question)
    assert lab.audit(action="rebuild") == []
    alice.confirm(question, typed_name="web1")
    assert [entry["outcome"] for entry in lab.audit(action="rebuild")] == ["ok"]
    assert lab.row("web1").ip == before.ip


def test_the_report_has_a_months_hours(lab, served):
    lab.create("alice", "web1", cores=2)
    lab.clock.skip("70d")
    month = f"{lab.clock.now() - timedelta(days=35):%Y-%m}"
    hours = lab.client("admin").month_usage(month).owners["alice"]["core_hours"]
    assert f"alice {hours:,}" in words(served.visitor("admin").get(f"/report?month={month}"))
    assert "alice" not in words(served.visitor("bob").get(f"/report?month={month}"))


def test_a_shared_vm_can_be_stopped_and_not_deleted(lab, served):
    lab.create("alice", "web1")
    alice, bob = served.visitor("alice"), served.visitor("bob")
    alice.send("/vms/web1/share", with_user="bob")
    assert "web1 running alice" in words(bob.get("/"))
    assert bob.send("/vms/web1/delete").status_code in (403, 404)
    bob.send("/vms/web1/stop")
    assert lab.guest("web1").status == "stopped"
    alice.send("/vms/web1/sync-keys")
    assert public_key("bob").split()[1] in unquote(lab.guest("web1").config["sshkeys"])
    alice.send("/vms/web1/unshare", with_user="bob")
    assert bob.get("/vms/web1").status_code == 404


def test_a_new_password_is_the_one_that_is_shown(lab, served):
    lab.create("alice", "web1")
    alice = served.visitor("alice")
    page = alice.confirm(alice.send("/vms/web1/password"))
    (sent,) = [w.params["cipassword"] for w in lab.cluster.writes if "cipassword" in w.params]
    assert sent in words(page)


def test_the_new_password_of_an_expired_vm_is_shown_too(lab, served):
    lab.create("alice", "web1", lease="1h", power="stopped")
    lab.clock.skip("2h")
    page = served.visitor("alice").send("/vms/web1/password")
    (sent,) = [w.params["cipassword"] for w in lab.cluster.writes if "cipassword" in w.params]
    assert sent in words(page)


def test_the_console_of_anothers_vm_says_whose_it_is(lab, served):
    lab.create("alice", "web1")
    alice = served.visitor("alice")
    alice.send("/vms/web1/share", with_user="bob")
    assert "belongs to alice" in words(served.visitor("bob").get("/vms/web1/console"))
    assert "belongs to" not in words(alice.get("/vms/web1/console"))
