"""Who may rebuild, clone and rename a VM, or remove its disk."""

import pytest

from tenure.model.caller import Caller
from tests.lifecycle.test_rebuild import refusal


@pytest.mark.parametrize(
    ("operation", "options"),
    [
        ("rebuild", {}),
        ("clone", {"new_name": "web2"}),
        ("rename", {"new_name": "web2"}),
        ("configure", {"remove_disk": "scsi1"}),
    ],
)
def test_someone_it_is_only_shared_with_may_not(lab, operation, options):
    row = lab.create("alice", "web1", disks=["1G"])
    with lab.ledger.write() as db:
        db.vms.save(row.replace(shared_with=("bob",)))
    assert refusal(lab, "bob", operation, "web1", **options)
    lab.ok(Caller("alice", "gate"), operation, "web1", **options)


def test_a_manager_clones_for_a_member_who_cannot_discard_the_manager_s_snapshot(lab):
    lab.set_site(managers={"web": ["bob"]})
    lab.create("bob", "model")
    lab.ok("bob", "clone", {"name": "model", "owner": "alice"}, new_name="web1")
    lab.ok("bob", "snapshot", "web1", snapshot="graded")
    assert refusal(lab, "alice", "rebuild", "web1", discard_snapshots=True) == "not_manager"
    lab.ok("bob", "rebuild", "web1", discard_snapshots=True)
    assert (lab.row("web1").owner, lab.row("web1").manager_snapshots) == ("alice", ())
