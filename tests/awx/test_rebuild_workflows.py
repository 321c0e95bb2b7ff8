"""The answers of the surveys for rebuilds and snapshots, as AWX passes them to a playbook."""

from tenure.awx.export import word_remedy
from tenure.worker.task import Task
from tests.support.lab import ME, run_task


def test_the_answers_take_roll_back_to_and_discard_snapshots(lab):
    lab.create(ME, "web1")

    def launch(operation, **answers):
        answers |= {"vm_name": "web1", "vmid": 0}
        environment = {"TENURE_CONFIG": str(lab.config)}
        return run_task(Task({"operation": operation}, answers, answers, environment, False, print))

    for operation in ("snapshot", "rollback", "snapshot_delete", "snapshot"):
        assert launch(operation, tenure_snapshot="clean").changed
    for answer in ("", "no"):
        report = launch("rebuild", base_image="", tenure_discard_snapshots=answer)
        assert report.error["code"] == "has_snapshots"
    assert launch("rebuild", tenure_discard_snapshots="yes").status == "ok"
    assert not lab.guest("web1").snapshots


def test_a_hint_names_the_right_workflow():
    deleting = word_remedy(["snapshot", "delete", "web1", "clean"])
    assert deleting == 'the workflow "Delete a snapshot" for web1'
    assert "Rebuild a VM" in word_remedy(["rebuild", "web1", "--discard-snapshots"])
    assert word_remedy(["snapshot", "list", "web1"]) is None
