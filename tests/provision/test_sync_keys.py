"""`sync-keys` on a throwaway guest with a real sshd."""

import subprocess

import pytest

from tests.provision.conftest import booted
from tests.support.account import run

pytestmark = pytest.mark.usefixtures("steps")


def test_a_new_team_mate_gets_in_a_former_owner_does_not_and_a_key_added_by_hand_stays(lab, guest):
    keys = {}
    for name in ("alice", "bob", "dan", "by-hand"):
        run("ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", lab.folder / name)
        keys[name] = (lab.folder / f"{name}.pub").read_text()

    def who_gets_in():
        options = ["BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none"]
        options += ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"]
        ssh = ["ssh", "-F", "/dev/null", *(f"-o{each}" for each in options), f"-p{guest.port}"]
        commands = {
            n: [*ssh, "-i", lab.folder / n, f"debian@{guest.address}", "true"] for n in keys
        }
        return {n for n in keys if not subprocess.run(commands[n], capture_output=True).returncode}

    lab.set_site(users={name: {"ssh_keys": [keys[name]]} for name in ("alice", "bob", "dan")})
    lab.set_site(teams={"web": ["alice", "bob"]})
    booted(lab, guest, "alice", "web1", team="web")
    guest.shell(
        "cd /home/debian; cat >> .ssh/authorized_keys; chown -R debian .ssh", keys["by-hand"]
    )
    assert who_gets_in() == {"alice", "bob", "by-hand"}
    lab.ok("alice", "transfer", "web1", to="bob")
    lab.set_site(users={"alice": None}, teams={"web": ["bob", "dan"]})

    done = lab.process("sync-keys", "web1", "--json", user="bob")

    assert (done.status, done.json["vms"][0]["restart"]) == (0, False), done.stderr
    assert who_gets_in() == {"bob", "dan", "by-hand"}
    assert lab.row("web1").host_keys.splitlines()[0] == guest.host_key

    # As after a start outside tenure, at which cloud-init finds new data.
    guest.renew_host_keys()
    lab.set_site(teams={"web": ["bob"]})
    lab.ok("bob", "sync_keys", "web1")
    assert who_gets_in() == {"bob", "by-hand"}
    assert lab.row("web1").host_keys.splitlines()[0] == guest.host_key

    # With nothing to explain it, another host key stops the job.
    lab.client("bob").ssh_endpoint("web1", forget_host_key=True)
    guest.renew_host_keys()
    lab.ok("bob", "share", "web1", with_user="dan")
    assert lab.run("bob", "sync_keys", "web1").error["code"] == "host_key_changed"
    assert who_gets_in() == {"bob", "by-hand"}
