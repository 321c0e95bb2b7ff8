import subprocess
from urllib.parse import unquote

import pytest

from tenure.errors import FailedError
from tenure.provision.authorized_keys import script
from tests.support.lab import public_key

ALICE, BOB, CAROL, GIVEN, BY_HAND = map(public_key, ("alice", "bob", "carol", "given", "by hand"))


def cloud_init_keys(lab, name="web1"):
    return set(unquote(lab.guest(name).config.get("sshkeys", "")).splitlines())


def forget_key_record(lab, name="web1"):
    """As the row of an adopted VM is, or of one that the first release made."""
    row = lab.row(name)
    with lab.ledger.write() as db:
        db.vms.save(row.replace(given_keys=None, installed_keys=None))


class Home:
    """A folder for the guest's home. The real script edits it, without SSH in between."""

    def __init__(self, folder):
        self.folder, self.file = folder, folder / ".ssh" / "authorized_keys"
        self.file.parent.mkdir(parents=True)
        self.reachable = True

    @property
    def keys(self):
        return set(self.file.read_text().splitlines())

    def holds(self, *keys):
        self.file.write_text("".join(f"{key}\n" for key in keys))

    def edit(self, add, remove):
        self.run(script(add, remove)).check_returncode()

    def run(self, text):
        env = {"HOME": str(self.folder), "PATH": "/usr/bin:/bin"}
        return subprocess.run(["sh", "-s"], input=text, text=True, env=env, capture_output=True)


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "guest's home")


@pytest.fixture
def over_ssh(lab, home, monkeypatch):
    """The site has a provisioning secret, and its key opens `home`."""

    def edit_in_guest(runner, origin, step):
        if not home.reachable:
            raise FailedError("no_ssh", "SSH does not answer.")
        home.edit(step.add, step.remove)

    (lab.folder / "provision-secret").touch(mode=0o600)
    (lab.folder / "provision-secret").write_text("canary-provision-secret")
    lab.set_site(provision={"secret_file": "provision-secret"})
    monkeypatch.setattr("tenure.api.work.edit_in_guest", edit_in_guest)
    return home
