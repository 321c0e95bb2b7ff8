"""Pages that stay open while their VM changes, and forms that are sent again."""

from tenure.model.vm import State
from tests.portal.serving import hidden_fields, serving, words


def test_destroy_now_does_not_reach_a_vm_that_was_brought_back(lab, served):
    vm, alice = lab.create("alice", "web1"), served.visitor("alice")
    lab.ok("alice", "delete", "web1")
    form = hidden_fields(alice.get(f"/vms/{vm.vmid}"))
    assert "cannot be undone" in words(alice.post("/vms/web1/delete", form))
    lab.ok("alice", "undelete", "web1")
    assert "brought back" in words(alice.post("/vms/web1/delete", form))
    assert lab.row("web1").state is State.ACTIVE


def test_an_old_page_does_not_reach_a_vm_with_the_same_name_and_vmid(lab, served):
    lab.set_site(trash=None)
    old, admin = lab.create("alice", "web1"), served.visitor("admin")
    form = hidden_fields(admin.get("/vms/web1"))
    lab.ok("alice", "delete", "web1")
    lab.create("bob", "web1", vmid=old.vmid)
    assert admin.finished(admin.post("/vms/web1/force-stop", form)).status_code == 400
    assert lab.guest("web1").status == "running"


def test_a_yes_does_not_hold_for_a_vm_that_has_a_new_owner(lab, served):
    lab.create("alice", "web1")
    admin = served.visitor("admin")
    question = admin.send("/vms/web1/delete", now="true")
    lab.ok("admin", "transfer", "web1", to="bob")
    assert "has changed" in words(admin.confirm(question, typed_name="web1"))
    assert lab.row("web1").state is State.ACTIVE


def test_a_yes_does_not_hold_for_a_newer_snapshot_of_that_name(lab, served):
    lab.create("alice", "web1")
    lab.ok("alice", "snapshot", "web1", snapshot="good")
    alice = served.visitor("alice")
    question = alice.send("/vms/web1/delete-snapshot", snapshot="good")
    lab.ok("alice", "snapshot_delete", "web1", snapshot="good")
    lab.ok("alice", "snapshot", "web1", snapshot="good")
    assert "has changed" in words(alice.confirm(question))
    assert lab.client("alice").list_snapshots("web1")


def test_a_yes_holds_once_even_at_another_portal(lab, served):
    lab.create("alice", "web1")
    lab.ok("alice", "snapshot", "web1", snapshot="good")
    alice = served.visitor("alice")
    question = alice.send("/vms/web1/rollback", snapshot="good")
    first, second = (alice.confirm(question, typed_name="web1") for _ in range(2))
    assert first.url == second.url
    with serving(lab) as other:
        alice.url = other.url
        assert "has changed" in words(alice.confirm(question, typed_name="web1"))
    assert len(lab.audit(action="rollback")) == 1


def test_a_double_click_on_delete_shows_the_one_job(lab, served):
    lab.create("alice", "web1")
    alice = served.visitor("alice")
    question = alice.post("/vms/web1/delete", hidden_fields(alice.get("/vms/web1")))
    first, second = (alice.confirm(question, typed_name="web1") for _ in range(2))
    assert "/jobs/" in first.url
    assert first.url == second.url
