"""A filter holds at the moment of admission, however long its caller sat at the prompt."""

import pytest

from tenure.api import Consent, Filter
from tests.support.lab import order_of

MEANWHILE = {
    "renewed": lambda lab: lab.ok("carol", "renew", {"name": "web1", "lease": "9d"}),
    "transferred": lambda lab: lab.ok("carol", "transfer", "web1", to="bob"),
    "taken out of its team": lambda lab: lab.ok(
        "carol", "configure", {"name": "web1", "team": "none"}
    ),
    "untagged": lambda lab: lab.cluster.set_config(8000, tags=None),
    "started": lambda lab: lab.cluster.start(8000),
}


@pytest.mark.parametrize("operation", ["delete", "rollback"])
@pytest.mark.parametrize(
    ("user", "chosen", "meanwhile"),
    [
        ("admin", Filter(everyone=True, state="expired"), "renewed"),
        ("admin", Filter(everyone=True, expiring=True), "renewed"),
        ("admin", Filter(owner="carol"), "transferred"),
        ("carol", Filter(tag="old"), "transferred"),
        ("admin", Filter(team="web"), "taken out of its team"),
        ("carol", Filter(tag="old"), "untagged"),
        ("carol", Filter(state="stopped"), "started"),
    ],
)
def test_a_vm_that_the_filter_no_longer_takes_is_skipped(lab, operation, user, chosen, meanwhile):
    fields = {"lease": "1h", "tags": "old", "team": "web", "power": "stopped"}
    lab.ok("carol", "create", {"name": "web1", **fields}, {"name": "web2", **fields})
    lab.ok("carol", "snapshot", "web1", "web2", snapshot="first")
    lab.clock.skip("2h")
    client = lab.client(user)
    vms = [{"name": vm.name, "vmid": vm.vmid} for vm in client.choose_vms(chosen)]

    def answer_late(_question):
        MEANWHILE[meanwhile](lab)
        return True

    result = client.run(
        order_of(operation, *vms, filter=chosen, snapshot="first"), Consent(ask=answer_late)
    )

    assert [(vm.name, vm.action) for vm in result.vms] == [("web2", operation)]
    assert result.warnings == [f"web1 is skipped: it no longer matches {chosen}."]
    assert 8000 in lab.guests()


def test_the_filter_of_a_command_reaches_its_worker_and_the_audit(lab):
    lab.ok("carol", "create", {"name": "web1", "tags": "old"}, {"name": "web2", "tags": "old"})

    def untag_once_the_job_has_begun(_):
        if len(lab.audit(action="begin")) > 1:
            lab.cluster.set_config(8000, tags=None)

    lab.cluster.before("GET", "*/8000/config", untag_once_the_job_has_begun, times=None)
    assert lab.cli("delete", "--tag", "old", "--yes", user="carol").status == 0

    assert list(lab.guests()) == [8000]
    assert lab.audit(action="delete")[-1]["destroyed"]["evidence"]["chosen_by"] == "--tag old"
