"""The exported workflows, run as AWX runs them: streamed to a worker in the image."""

import pytest

from tests.awx.stand_in import AS_ANY_UID, AS_ROOT, Awx
from tests.provision.guest import guest_image, running_guest
from tests.support.lab import public_key


@pytest.mark.parametrize("uid", [AS_ROOT, AS_ANY_UID], ids=["root", "any-uid"])
@pytest.mark.slow
def test_each_workflow_takes_a_vm_through_its_life(lab, awx, image, uid):
    launched = set()

    def launch(workflow, **answers):
        launched.add(workflow)
        job = awx.launch(image, workflow, "alice", answers, uid=uid)
        assert job.succeeded, job.output
        assert job.stats["tenure_summary"] in job.output
        return job

    keys = public_key("laptop")
    made = launch("Create a VM", vm_name="web1", cores=2, username="al", publickey=keys, lease="")
    vm = lab.row("web1")
    assert (vm.owner, lab.guest("web1").config["cores"]) == ("alice", 2)
    assert f"address {vm.ip}, login al, ends {vm.expires:%Y-%m-%d %H:%M} UTC" in made.output
    facts = [made.stats[f"tenure_vm_{key}"] for key in ("name", "address", "login", "expires")]
    assert facts == ["web1", vm.ip, "al", f"{vm.expires:%Y-%m-%dT%H:%M:%SZ}"]

    launch("Stop a VM", vm_name="", vmid=vm.vmid)
    assert lab.cli("show", "web1", "--json", user="alice").json["vms"][0]["power"] == "stopped"
    launch("Configure a VM", vm_name="web1", vmid=0, memory=3072, ip_address="")
    assert int(lab.guest("web1").config["memory"]) == 3072
    assert "running" in launch("Start a VM", vm_name="web1").stats["tenure_summary"]
    launch("Renew a VM", vm_name="web1", lease="60d")
    assert (lab.row("web1").expires - vm.expires).days >= 45

    for workflow in ("Take a snapshot", "Roll back to a snapshot", "Delete a snapshot"):
        launch(workflow, vm_name="web1", tenure_snapshot="clean")
        assert ("clean" in lab.guest("web1").snapshots) == (workflow != "Delete a snapshot")
    old_disk = lab.guest("web1").config["scsi0"]
    launch("Rebuild a VM", vm_name="web1", tenure_discard_snapshots="no")
    assert lab.guest("web1").config["scsi0"] != old_disk

    lab.create("alice", "from-shell")
    lab.create("bob", "private")
    listed = launch("List my VMs")
    assert {vm["name"] for vm in listed.stats["tenure_machines"]} == {"web1", "from-shell"}
    assert "private" not in listed.output

    last = launch("Terminate a VM", vm_name="web1")
    assert vm.vmid not in lab.guests()
    entries = lab.audit(job=last.stats["tenure_job"])
    assert {(e["actor"], e["awx_job"]) for e in entries} == {("alice", str(last.number))}
    assert launched == {workflow["name"] for workflow in awx.export["workflow_job_templates"]}


def test_a_survey_provisions_its_vm_unless_a_stray_variable_comes_along(lab, podman, image):
    role, address = lab.folder / "project/roles/greet/tasks", "127.60.0.50"
    role.mkdir(parents=True)
    (role / "main.yml").write_text('- copy: {dest: /tmp/greeting, content: "{{ word }}"}')
    (lab.folder / "secret").write_text("canary-provision-secret")
    with running_guest(guest_image(podman), address) as guest:
        lab.set_site(
            images={"debian-13": {"template": 9000, "user": "debian", "ssh_port": guest.port}},
            provision={
                "secret_file": "secret",
                "steps": {"greet": {"role": "greet", "vars": {"word": "hello"}}},
            },
        )
        awx, stray = Awx(lab), {"ansible_python_interpreter": "/bin/false"}
        answers = {"vm_name": "web1", "provision": ["greet"]}
        with guest.cloud_init(lab, "web1"):
            job = awx.launch(image, "Create a VM", "alice", answers, uid=AS_ANY_UID)
        answers |= {"vm_name": "web2"}
        steered = awx.launch(image, "Create a VM", "alice", answers, smuggled=stray)

        assert job.succeeded, job.output
        assert guest.shell("cat /tmp/greeting") == "hello"
    assert "step greet changed" in job.output
    assert "canary-provision-secret" not in job.output
    assert not steered.succeeded
    assert "ansible_python_interpreter" in steered.stats["tenure_summary"]
    assert lab.row("web2") is None
    done = [(e["vm"], e["outcome"]) for e in lab.audit() if e["action"] == "provision"]
    assert done == [("web1", "ok")]


def test_the_schedules_reap_and_reconcile(lab, awx, image):
    lab.clock.skipped = -20 * 86400
    lab.create("alice", "old")
    lab.clock.skipped = 0

    for schedule in awx.export["schedules"]:
        template = schedule["unified_job_template"]["name"]
        job = awx.run_template(image, template, {}, AS_ANY_UID, user=None, how="scheduled")
        assert job.succeeded, job.output

    assert lab.row("old").reaped
    assert [e["operation"] for e in lab.audit(user="_scheduler") if e["action"] == "begin"] == [
        "reconcile",
        "reap",
    ]


def test_a_forged_name_and_stray_variables_do_not_reach_anothers_vm(lab, awx, image):
    vm = lab.create("alice", "web1")
    smuggled = {
        **dict.fromkeys(("tower_user_name", "awx_user_name", "owner", "caller"), "alice"),
        "ansible_python_interpreter": "/bin/false",
        "ansible_become": True,
    }

    def terminate(user, **launch):
        answers = {"vmid": vm.vmid}
        return awx.launch(image, "Terminate a VM", user, answers, smuggled=smuggled, **launch)

    by_bob, by_schedule = terminate("bob"), terminate(None, parent="scheduled")

    assert not by_bob.succeeded
    assert by_bob.stats["tenure_status"] == "refused"
    assert by_bob.stats["tenure_summary"].startswith(f"bob has no VM {vm.vmid}.")
    assert by_bob.stats["tenure_summary"] in by_bob.output
    assert "web1" not in by_bob.output
    assert not by_schedule.succeeded
    assert (lab.rows(), lab.guest("web1").status) == ({"web1": vm}, "running")
    assert [e["actor"] for e in lab.audit(outcome="refused") if e["action"] == "delete"] == [
        "bob",
        "_unproven",
    ]


def test_jinja_in_an_answer_stays_text(lab, awx, image):
    answer = "{{ lookup('env', 'PVE_API_PASSWORD') }}"

    job = awx.launch(image, "Start a VM", "bob", {"vm_name": answer})

    assert not job.succeeded
    assert answer in job.stats["tenure_summary"]
    assert lab.cluster.requests == []


def test_the_inventory_source_lists_the_vms(lab, awx, image):
    lab.create("alice", "web1")

    inventory = awx.sync_inventory(image)

    assert "web1" in inventory["_meta"]["hostvars"]
    assert "web1" in str(inventory["owner_alice"]["hosts"])
