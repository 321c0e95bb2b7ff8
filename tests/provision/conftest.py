from urllib.parse import unquote

import pytest
import yaml

from tests.provision.guest import guest_image, running_guest
from tests.support.account import run
from tests.support.postgres import free_port

ADDRESS = "127.60.0.50"
"""The first of the lab's default network."""

ROLES = {
    "greet": [
        {
            "name": "Greet",
            "copy": {"dest": "/tmp/greeting", "content": "{{ word }} {{ tenure_owner }}"},
        }
    ],
    "fragile": [{"name": "Need the flag", "command": "ls /tmp/flag", "changed_when": False}],
}


@pytest.fixture(scope="session")
def _guest(podman):
    with running_guest(guest_image(podman), ADDRESS) as guest:
        yield guest


@pytest.fixture
def steps(lab):
    """Gives the lab's site a secret, and a step for each of `ROLES`."""
    (lab.folder / "provision-secret").touch(mode=0o600)
    (lab.folder / "provision-secret").write_text("canary-provision-secret")
    for name, tasks in ROLES.items():
        (lab.folder / "roles" / name / "tasks").mkdir(parents=True)
        (lab.folder / "roles" / name / "tasks" / "main.yml").write_text(yaml.safe_dump(tasks))
    steps = {
        "greet": {"role": "greet", "vars": {"word": "hello"}},
        "fragile": {"role": "./roles/fragile"},
    }
    lab.set_site(provision={"secret_file": "provision-secret", "steps": steps})
    return steps


@pytest.fixture
def guest(lab, _guest):
    """What answers at the address of the lab's first VM."""
    _guest.shell("rm -rf /tmp/greeting /tmp/flag /home/debian/.ssh")
    use_port(lab, _guest.port)
    return _guest


def use_port(lab, port):
    lab.set_site(images={"debian-13": {"template": 9000, "user": "debian", "ssh_port": port}})


def booted(lab, guest, user, name, **fields):
    """Make a VM, and let in the keys that it was given."""
    vm = lab.create(user, name, **fields)
    guest.authorize(*guest_keys(lab, name))
    return vm


def guest_keys(lab, name):
    return unquote(lab.guest(name).config["sshkeys"]).splitlines()


@pytest.fixture
def own_key(lab):
    """The caller's own key pair in the lab's home. Returns the public key."""
    (lab.folder / ".ssh").mkdir()
    run("ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", lab.folder / ".ssh/id_ed25519")
    return (lab.folder / ".ssh/id_ed25519.pub").read_text().strip()


@pytest.fixture
def silent(lab):
    """Nothing answers at the SSH port of the lab's VMs."""
    use_port(lab, free_port())
