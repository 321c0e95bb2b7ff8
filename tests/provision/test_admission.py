"""What is decided before anything logs in."""

import pytest

from tenure.api import Consent, InProcess, JobResult
from tenure.errors import TenureError
from tenure.lifecycle.execution import jobs
from tenure.model.caller import Caller
from tenure.worker.task import Task
from tests.support.lab import ME, Report, order_of, run_task

pytestmark = pytest.mark.usefixtures("steps", "silent")


def provision(lab, user, vm, extra_vars=(), step="greet"):
    client = lab.client(user, InProcess(extra_vars=extra_vars))
    order = order_of("provision", {"name": vm, "provision": step}, ssh_timeout=5)
    try:
        return Report.of(client.run(order, Consent(yes=True)))
    except TenureError as error:
        return Report.of(JobResult.of_error(error))


def code(result):
    return result.status, result.json["error"]["code"]


@pytest.mark.parametrize("command", [["provision", "--step=greet"], ["ssh"], ["ssh-config"]])
def test_another_users_vm_does_not_exist(lab, command):
    vm = lab.create("alice", "web1")

    for label in ("web1", vm.vmid):
        assert code(lab.cli(*command, label, "--json", user="bob")) == (3, "no_such_vm")

    assert [entry["outcome"] for entry in lab.audit(action=command[0])] == ["refused"] * 2


def test_the_worker_checks_ownership_itself(lab):
    lab.create("alice", "web1")

    assert provision(lab, "bob", "web1").error["code"] == "no_such_vm"
    assert provision(lab, Caller("cron", "scheduler"), "web1").error["code"] == "scheduler_only"


@pytest.mark.parametrize(
    "name", ["ansible_connection", "zabbix_server", "tower_url", "awx_x", "ascender_x"]
)
def test_a_stray_extra_var_is_refused(lab, name):
    lab.create("alice", "web1")

    report = provision(lab, "alice", "web1", ["vm_name", name])

    assert (report.status, report.error["code"]) == ("refused", "stray_variables")
    assert [entry["outcome"] for entry in lab.audit(action="provision")] == ["refused"]


def test_documented_variables_and_those_of_awx_pass(lab):
    lab.create("alice", "web1")
    names = ["vm_name", "tenure_vms", "tower_user_name", "awx_project_revision", "tenure_status"]
    names += ["ascender_job_id", "ascender_user_name", "semaphore_vars"]

    assert provision(lab, "alice", "web1", names).error["code"] == "no_ssh"


def beside_a_stray_extra_var(lab, operation, **answers):
    environment = {"TENURE_CONFIG": str(lab.config)}
    stray = answers | {"ansible_user": "x"}
    return run_task(Task({"operation": operation}, answers, stray, environment, False, print))


@pytest.mark.parametrize("operation", ["create", "rebuild"])
def test_steps_beside_a_stray_extra_var_are_refused_before_the_first_write(lab, operation):
    lab.set_site(defaults={"provision": ["greet"]})
    if operation == "rebuild":
        lab.create(ME, "web1")
        lab.run(ME, "provision", "web1", ssh_timeout=1)
    rows, writes = lab.rows(), len(lab.cluster.writes)

    report = beside_a_stray_extra_var(lab, operation, vm_name="web1")

    assert (report.status, report.error["code"]) == ("refused", "stray_variables")
    assert (lab.rows(), len(lab.cluster.writes)) == (rows, writes)
    assert [entry["outcome"] for entry in lab.audit(action=operation)] == ["refused"]


def test_a_stray_extra_var_does_not_hinder_a_job_without_steps(lab):
    assert beside_a_stray_extra_var(lab, "create", vm_name="web1").status == "ok"
    assert lab.guest("web1").status == "running"


def test_a_guest_that_took_the_vmid_is_not_approached(lab):
    vm = lab.create("alice", "web1")
    lab.cluster.delete(vm.vmid)
    lab.cluster.add_vm(vm.vmid, name="web1", pool="tenure")

    assert provision(lab, "alice", "web1").error["code"] == "lost"
    assert code(lab.cli("ssh", "web1", "--json", user="alice")) == (1, "lost")
    assert lab.cli("ssh-config", user="alice").stdout == ""


@pytest.mark.parametrize("command", [["provision", "--step=greet"], ["ssh"]])
def test_a_stopped_or_expired_vm_says_what_to_do(lab, command):
    lab.create("alice", "off", power="stopped")
    old = lab.create("alice", "old", lease="1d")
    with lab.ledger.write() as db:
        db.vms.save(old.replace(expires=old.created))

    stopped, expired = (lab.cli(*command, name, user="alice") for name in ("off", "old"))

    assert (stopped.status, expired.status) == (1, 3)
    assert "tenure start off" in stopped.stderr
    assert "tenure renew old" in expired.stderr


def test_an_unknown_or_missing_step_starts_no_job(lab):
    lab.create(ME, "web1")

    assert code(lab.cli("provision", "web1", "--step=gret", "--json")) == (2, "unknown_step")
    assert code(lab.cli("provision", "web1", "--json")) == (2, "no_step")
    assert code(lab.cli("create", "web2", "--provision=gret", "--json")) == (2, "unknown_step")
    assert len(lab.audit(action="begin")) == 1


def test_a_vm_that_another_job_holds_is_left_alone(lab):
    vm = lab.create("alice", "web1")
    context = lab.context("alice")
    other = jobs.begin(context, jobs.draft(context, "stop", "none"), ["web1"])
    with lab.ledger.write() as db:
        db.jobs.claim(other.id, vm.id)

    assert provision(lab, "alice", "web1").error["code"] == "busy"


def test_default_steps_go_to_new_vms_that_run(lab):
    lab.set_site(defaults={"provision": ["greet"]})
    lab.create(ME, "old")

    assert "provision: greet" in lab.cli("create", "web1", "--dry-run").stdout
    assert lab.cli("create", "old").status == 0
    assert lab.cli("create", "bare", "--no-provision").status == 0
    assert "tenure provision off --step greet" in lab.cli("create", "off", "--no-start").stderr
    assert lab.audit(action="provision") == []

    assert code(lab.cli("create", "web1", "--timeout=1", "--json")) == (1, "no_ssh")
    assert [entry["vm"] for entry in lab.audit(action="provision")] == ["web1"]
    assert lab.guest("web1").status == "running"


def test_wait_on_dhcp_with_no_agent_names_the_agent_and_keeps_the_vm(lab):
    result = lab.cli("create", "web1", "--ip=dhcp", "--no-agent", "--wait", "--timeout=1", "--json")

    assert code(result) == (1, "no_address")
    assert "guest agent" in result.stderr
    assert lab.guest("web1").status == "running"


def test_a_missing_mount_is_named(lab):
    lab.set_site(runner={"mounts": ["absent:/srv/files"]})
    (lab.folder / "site.yml").write_text("[]")

    assert code(lab.cli("play", lab.folder / "site.yml", "--json")) == (2, "bad_mount")
