"""A real ansible-playbook, with no launcher."""

import json

import yaml

from tenure.lifecycle.execution import jobs
from tenure.sources import code_hash
from tests.support.lab import ME, TENURE

JINJA = "{{ lookup('env', 'HOME') }}"


def play(lab, name, *options, env=None, **variables):
    return lab.playbook(f"tenure.pve.{name}", "-e", json.dumps(variables), *options, env=env)


def test_check_mode_shows_a_diff_and_the_real_run_acts_as_the_account(lab):
    answers = {"vm_name": "web1", "base_image": 9000, "cores": "2", "vmid": 0, "node": ""}

    rehearsal = play(lab, "create", "--check", "--diff", **answers)

    assert rehearsal.status == 0, rehearsal.stdout + rehearsal.stderr
    assert '+    "cores": 2' in rehearsal.stdout
    assert "changed=1" in rehearsal.stdout
    assert {request.method for request in lab.cluster.requests} == {"GET"}
    assert not lab.state_dir.exists()

    real = play(lab, "create", env={"USER": "alice"}, owner="alice", caller="alice", **answers)

    vm = lab.row("web1")
    assert (vm.owner, lab.guest("web1").config["cores"]) == (ME, 2)
    assert f"web1 (VMID {vm.vmid}): running, address {vm.ip}, login debian" in real.stdout
    assert {(e["actor"], e["source"], e["isolation"]) for e in lab.audit()} == {
        (ME, "shell", "none")
    }


def test_each_state_is_reached_and_a_repeat_changes_nothing(lab):
    def task(state, changed, power, **fields):
        outcome = "[out.changed, out.vms[0].power]"
        return [
            {"tenure.pve.vm": {"vms": [{"name": "web1", **fields}], "state": state}}
            | {"register": "out"},
            {"assert": {"that": f"{outcome} == {[changed, power]}"}},
        ]

    tasks = [
        *task("present", True, "running", cores="{{ 1 + 1 }}"),
        *task("present", False, "running", cores=2),
        *task("present", True, "running", cores=3),
        *task("stopped", True, "stopped"),
        *task("stopped", False, "stopped"),
        *task("started", True, "running"),
        *task("restarted", True, "running"),
        {"tenure.pve.vm": {"vms": [{"name": "web1"}], "state": "absent"}},
    ]
    plays = [{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]
    (lab.folder / "site.yml").write_text(yaml.safe_dump(plays))

    result = lab.playbook("site.yml")

    assert result.status == 0, result.stdout + result.stderr
    assert lab.guests() == {}
    assert (lab.row("web1").state, lab.row("web1").cores) == ("deleted", 3)


def test_jinja_in_an_extra_var_stays_text(lab):
    result = play(lab, "create", tenure_vms=[{"name": "web1", "notes": JINJA}])

    assert result.status == 0, result.stdout
    assert JINJA in lab.guest("web1").config["description"]


def test_no_variable_makes_the_caller_someone_else(lab):
    vm = lab.create("alice", "web1")
    lab.set_site(admins=["admin"])
    claims = dict.fromkeys(("owner", "caller", "tower_user_name", "ansible_user"), "alice")
    claims |= {"ansible_failed_result": {"failed": False}, "tower_job_launch_type": "manual"}

    result = play(lab, "delete", env={"USER": "alice"}, vmid=vm.vmid, **claims)

    assert result.status != 0
    assert f"{ME} has no VM {vm.vmid}." in result.stdout
    assert lab.rows() == {"web1": vm}
    assert {entry["actor"] for entry in lab.audit(outcome="refused")} == {ME}


def test_bad_input_is_audited_and_its_escape_codes_are_not_printed(lab):
    result = play(lab, "create", tenure_vms=[{"name": "web1", "\x1b[2J": 1}])

    assert result.status != 0
    assert "is not a known key" in result.stdout
    assert "\x1b[2J" not in result.stdout + result.stderr
    assert [(e["actor"], e["action"], e["outcome"]) for e in lab.audit()] == [
        (ME, "create", "invalid")
    ]


def test_a_job_id_works_once(lab):
    context = lab.context("alice")
    job = jobs.draft(context, "create", "none", state="queued", code_hash=code_hash())
    environment = {"TENURE_JOB": jobs.begin(context, job, []).id, "TENURE_RUN": str(lab.folder)}
    (lab.folder / "passwords.json").write_text("{}")

    first, second = (play(lab, "create", env=environment, vm_name=name) for name in ("a", "b"))

    assert (first.status, second.status) == (0, 2)
    assert {name: vm.owner for name, vm in lab.rows().items()} == {"a": "alice"}
    assert lab.audit()[-1]["error"]["code"] == "job_used"


def test_root_in_the_image_is_nobody_even_if_root_is_an_admin(lab, image):
    lab.set_site(admins=["root"])
    vm = lab.create("alice", "web1")
    options = ["--rm", "--network=host", "--user=root", f"--volume={lab.folder}:/site:z"]
    options += ["--env=TENURE_CONFIG=/site/tenure.yml", "--env=TENURE_IDENTITY= "]
    command = ["ansible-playbook", "tenure.pve.delete", "-e", "vm_name=web1"]

    result = lab.process("run", *options, image, *command, program="podman")

    assert result.status != 0
    assert "cannot tell who is running it" in result.stdout
    assert lab.rows() == {"web1": vm}
    assert [(e["actor"], e["action"]) for e in lab.audit(outcome="refused")] == [
        ("_unproven", "delete")
    ]


def test_ansible_doc_describes_the_action(lab):
    result = lab.process("--json", "tenure.pve.vm", program=TENURE.with_name("ansible-doc"))

    states = result.json["tenure.pve.vm"]["doc"]["options"]["state"]["choices"]
    assert states == ["present", "started", "stopped", "restarted", "absent"]
