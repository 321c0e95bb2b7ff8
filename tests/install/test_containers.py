"""tenure with nothing on the host but a container engine, or ansible-navigator."""

import json
import os

import pytest
import yaml

pytestmark = pytest.mark.slow


def test_a_vms_whole_life_with_nothing_but_podman_run(lab, image):
    lab.set_site(runner={"engine": None, "trust_identity": ["alice"]})

    def tenure(*words, user="alice", mounts=(f"{lab.folder}:/site:z",)):
        options = ["--rm", "--network=host", "--user=0", *(f"--volume={m}" for m in mounts)]
        options += ["--env=TENURE_CONFIG=/site/tenure.yml", f"--env=TENURE_IDENTITY=user:{user}"]
        result = lab.process("run", *options, image, "tenure", *words, "--json", program="podman")
        assert result.stdout, result.stderr
        return json.loads(result.stdout)

    only_the_file = (f"{lab.config}:/site/tenure.yml:z",)
    assert tenure("create", "web1", mounts=only_the_file)["error"]["code"] == "state_not_mounted"

    assert tenure("create", "web1")["error"] is None
    assert (lab.row("web1").owner, lab.guest("web1").status) == ("alice", "running")
    assert tenure("delete", "web1", "--yes", user="admin")["error"]["code"] == "no_identity"
    assert tenure("stop", "web1")["error"] is None
    assert [(vm["name"], vm["power"]) for vm in tenure("list")["vms"]] == [("web1", "stopped")]
    assert tenure("delete", "web1", "--yes")["error"] is None

    assert (lab.row("web1").state, lab.guests()) == ("deleted", {})
    assert {(e["source"], e["isolation"]) for e in lab.audit() if e["actor"] == "alice"} == {
        ("container", "container")
    }
    assert lab.cli("audit", "verify").status == 0


def test_ansible_navigator_runs_a_playbook_on_docker(lab, ansible_without_tenure, docker):
    lab.set_site(runner={"trust_identity": ["alice"]})
    tasks = [{"tenure.pve.vm": {"name": "web1"}}]
    plays = [{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]
    (lab.folder / "site.yml").write_text(yaml.safe_dump(plays))
    options = ["--mode=stdout", "--ce=docker", f"--eei={docker.image}", "--pull-policy=never"]
    options += ["--container-options=--network=host", "--senv", "TENURE_IDENTITY=user:alice"]
    environment = {"PATH": f"{ansible_without_tenure}:{os.defpath}", "HOME": str(lab.folder)}

    result = lab.process(
        *("run", "site.yml", *options),
        program=ansible_without_tenure / "ansible-navigator",
        env=environment | docker.account.env,
    )

    assert result.status == 0, result.stdout + result.stderr
    assert (lab.row("web1").owner, lab.guest("web1").status) == ("alice", "running")
    assert {(entry["actor"], entry["source"]) for entry in lab.audit()} == {("alice", "container")}
