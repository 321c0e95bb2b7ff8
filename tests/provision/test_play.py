"""`tenure play`, with the playbook in the site's own folder, as on a workstation."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest
import yaml

from tenure.inventory.build import NO_ADDRESS
from tenure.launcher.ansible import Mount
from tenure.launcher.mounts import masks
from tenure.launcher.playhosts import hosts_for
from tests.provision.conftest import booted
from tests.support.account import run

JINJA = "{{ lookup('env', 'HOME') }}"
FACTS = """{{ {
  'hosts': groups.all, 'notes': proxmox_description, 'meta': inv__data, 'word': word,
  'mounted': lookup('file', '/srv/files/motd'), 'ledger': query('fileglob', state ~ '/ledger/*'),
  'secrets': query('file', 'token', 'tenure.yml', 'provision-secret'),
  'environment': lookup('pipe', 'env'),
} | to_json }}"""


def write_playbook(lab, **play):
    (lab.folder / "group_vars").mkdir()
    (lab.folder / "group_vars/all.yml").write_text("word: mine")
    path = lab.folder / "site.yml"
    path.write_text(yaml.safe_dump([{"hosts": "all", "gather_facts": False, **play}]))
    return path


@contextmanager
def agent_with(key, socket):
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            while not socket.exists():
                assert agent.poll() is None
                time.sleep(0.05)
            run("ssh-add", key, env={"SSH_AUTH_SOCK": str(socket), "PATH": "/usr/bin:/bin"})
            yield
        finally:
            agent.terminate()


def test_it_sees_its_folder_and_its_vms_and_nothing_of_the_site(
    lab, steps, guest, own_key, image, tmp_path_factory
):
    elsewhere = tmp_path_factory.mktemp("files")
    (elsewhere / "motd").write_text("welcome")
    lab.set_site(runner={"engine": "podman", "image": image, "mounts": [f"{elsewhere}:/srv/files"]})
    booted(lab, guest, "bob", "web1", ssh_keys=own_key, notes=JINJA, meta={"remark": JINJA})
    lab.create("alice", "web2")
    playbook = write_playbook(
        lab,
        vars={"state": "{{ playbook_dir }}/tenure.state"},
        roles=["greet"],
        tasks=[{"copy": {"dest": "/tmp/flag", "content": FACTS}}],
    )

    with agent_with(lab.folder / ".ssh/id_ed25519", elsewhere / "agent"):
        env = {"SSH_AUTH_SOCK": str(elsewhere / "agent"), "HOME": str(elsewhere)}
        env |= {"PVE_API_PASSWORD": "canary"}
        result = lab.process("play", playbook, "--json", user="bob", env=env)

    assert (result.status, result.json["changed"]) == (0, True), result.stderr
    assert [vm["name"] for vm in result.json["vms"]] == ["web1"]
    assert guest.shell("cat /tmp/greeting") == "mine bob"
    seen = json.loads(guest.shell("cat /tmp/flag"))
    assert (seen["hosts"], seen["mounted"]) == (["web1"], "welcome")
    assert JINJA in seen["notes"]
    assert seen["meta"] == {"remark": JINJA}
    assert (seen["secrets"], seen["ledger"]) == (["", "", ""], [])
    assert "canary" not in seen["environment"]
    (entry,) = lab.audit(action="play")
    assert (entry["as"], entry["vms"], entry["isolation"]) == ("bob", ["web1"], "podman")
    assert lab.cli("audit", "verify").status == 0


def test_a_failure_on_a_vm_is_named_and_recorded(lab, steps, guest, own_key):
    booted(lab, guest, "bob", "web1", ssh_keys=own_key)
    playbook = write_playbook(lab, roles=["fragile"])

    result = lab.process("play", playbook, user="bob", env={"HOME": str(lab.folder)})

    assert result.status == 1
    assert "/tmp/flag" in result.stdout
    assert "failed on web1" in result.stderr
    assert [entry["outcome"] for entry in lab.audit(action="play")] == ["failed"]


def test_whatever_answers_at_a_stopped_vms_address_is_left_alone(lab, steps, guest, own_key):
    booted(lab, guest, "bob", "web1", ssh_keys=own_key)
    lab.ok("bob", "stop", "web1")
    playbook = write_playbook(lab, roles=["greet"])

    result = lab.process("play", playbook, user="bob", env={"HOME": str(lab.folder)})

    assert (result.status, "cannot be reached: web1" in result.stderr) == (1, True)
    assert guest.shell("ls /tmp/greeting || true") == ""


def test_it_keeps_the_host_key_of_the_vm_that_it_reached_and_dials_no_other(
    lab, steps, guest, own_key
):
    booted(lab, guest, "bob", "web1", ssh_keys=own_key)
    lab.create("bob", "web2")
    playbook = write_playbook(lab, hosts="web1", roles=["greet"])
    with socket.create_server((lab.row("web2").ip, lab.row("web2").ssh_port)) as other:
        other.setblocking(False)
        assert lab.process("play", playbook, user="bob", env={"HOME": str(lab.folder)}).status == 0
        with pytest.raises(BlockingIOError):
            other.accept()

    pinned = lab.row("web1").host_keys.splitlines()[0].split()[1]
    assert pinned in guest.shell("cat /etc/ssh/ssh_host_*_key.pub")
    assert [entry["vm"] for entry in lab.audit(action="pin_host_key")] == ["web1"]


def test_the_key_of_a_machine_that_the_playbook_chose_is_not_kept(lab, steps, guest, own_key):
    booted(lab, guest, "bob", "web1", ssh_keys=own_key)
    lab.create("bob", "web2")
    elsewhere = {"ansible_host": lab.row("web1").ip, "ansible_user": lab.row("web1").login}
    playbook = write_playbook(lab, hosts="web2", vars=elsewhere, roles=["greet"])

    assert lab.process("play", playbook, user="bob", env={"HOME": str(lab.folder)}).status == 0

    assert (lab.row("web1").host_keys, lab.row("web2").host_keys) == (None, None)


def test_stopped_vms_cost_one_request_for_each_node(lab):
    lab.ok("bob", "create", *({"name": f"vm{n}", "power": "stopped"} for n in range(22)))
    before = len(lab.cluster.requests)

    hosts = hosts_for(lab.context("bob"))

    assert {known["ansible_host"] for known in hosts.variables.values()} == {NO_ADDRESS}
    assert hosts.warnings[-1].endswith(" and 2 more.")
    others = [r.path for r in lab.cluster.requests[before:] if not r.path.endswith("/config")]
    assert len(others) < 10, others


def test_a_mount_of_the_state_folder_hides_the_portals_secret(lab):
    state = lab.file.state_dir.resolve()
    (state / "portal").mkdir(parents=True)
    hidden = masks(lab.file, [Mount(state, "/data")], lab.folder)
    assert "/data/portal" in [mount.target for mount in hidden]
