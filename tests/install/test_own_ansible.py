"""tenure from an Ansible that is not its own, installed outside the checkout."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from tests.provision.conftest import ADDRESS, use_port
from tests.provision.guest import guest_image, running_guest
from tests.support.account import ROOT, build_wheel, run
from tests.support.lab import ME

pytestmark = pytest.mark.slow

INVENTORY = "plugin: tenure.pve.inventory\n"


def own(lab, commands, name, *arguments, **environment):
    """Run a command of that Ansible, with no other on the PATH."""
    bare = {"PATH": f"{commands}:{os.defpath}", "HOME": str(lab.folder), "PYTHONPATH": ""}
    return lab.process(*arguments, program=commands / name, env=bare | environment)


def write_play(lab, *tasks):
    plays = [{"hosts": "localhost", "gather_facts": False, "tasks": list(tasks)}]
    (lab.folder / "site.yml").write_text(yaml.safe_dump(plays))


def install_line(result):
    output = result.stdout + result.stderr
    assert result.status != 0, output
    assert "Traceback" not in output
    line = next(line for line in output.splitlines() if "-m pip install" in line)
    return shlex.split(line.rpartition(": ")[2])


def test_without_the_package_every_plugin_fails_and_names_what_to_install(
    lab, ansible_without_tenure, tmp_path
):
    commands, installed = ansible_without_tenure, tmp_path / "site-packages"
    wheel = build_wheel(tmp_path / "my wheels")
    run(commands / "pip", "install", "--no-deps", "--no-compile", "--target", installed, wheel)
    (lab.folder / "vms.tenure.yml").write_text(INVENTORY)
    calls = [
        ("ansible-inventory", "-i", "vms.tenure.yml", "--list"),
        ("ansible-playbook", "tenure.pve.create", "-e", "vm_name=web1"),
        ("ansible", "localhost", "-m", "tenure.pve.vm_info"),
    ]

    for call in calls:
        result = own(lab, commands, *call, ANSIBLE_COLLECTIONS_PATH=str(installed))
        python, *rest = install_line(result)
        assert (Path(python).parent, rest) == (
            commands,
            ["-m", "pip", "install", str(wheel)],
        )

    from_checkout = own(lab, commands, *calls[0], ANSIBLE_COLLECTIONS_PATH=str(ROOT / "runner"))
    assert install_line(from_checkout)[-1] == str(ROOT)

    assert (
        own(lab, commands, "ansible-galaxy", "collection", "install", ROOT / "project").status == 0
    )
    assert install_line(own(lab, commands, *calls[0]))[-1] == f"./{wheel.name}"
    assert lab.guests() == {}


def test_with_the_wheel_the_actions_and_the_inventory_need_no_set_up(lab, ansible_with_tenure):
    write_play(
        lab,
        {"tenure.pve.vm": {"name": "web1", "cores": 2}},
        {"tenure.pve.vm_info": {"name": "web1"}, "register": "found"},
        {"assert": {"that": "found.vms[0].cores == 2 and not found.changed"}},
    )
    (lab.folder / "vms.tenure.yml").write_text(INVENTORY)

    played = own(lab, ansible_with_tenure, "ansible-playbook", "site.yml")
    listed = own(lab, ansible_with_tenure, "ansible-inventory", "-i", "vms.tenure.yml", "--list")

    assert played.status == 0, played.stdout + played.stderr
    assert (lab.row("web1").owner, lab.guest("web1").config["cores"]) == (ME, 2)
    assert "web1" in json.loads(listed.stdout)["_meta"]["hostvars"]


def test_molecule_makes_uses_and_removes_its_instance(lab, ansible_with_tenure, podman):
    shutil.copytree(ROOT / "jobs/molecule", lab.folder / "molecule")
    key = lab.folder / ".ssh/id_ed25519"
    key.parent.mkdir()
    run("ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", key)

    with (
        running_guest(guest_image(podman), ADDRESS) as guest,
        guest.cloud_init(lab, "molecule-default"),
    ):
        use_port(lab, guest.port)
        # A socket for a shared connection would have too long a path in the test's folder.
        ssh = {"ANSIBLE_PRIVATE_KEY_FILE": str(key), "ANSIBLE_SSH_ARGS": "-o ControlPath=none"}
        result = own(lab, ansible_with_tenure, "molecule", "test", **ssh)
        assert result.status == 0, result.stdout + result.stderr
        assert guest.shell("cat /tmp/converged") == "molecule-default"

    assert (lab.row("molecule-default").state, lab.guests()) == ("deleted", {})
