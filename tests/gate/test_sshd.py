"""The gate behind a real sshd on loopback, with the lines that tenure prints."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.account import run
from tests.support.lab import ME, TENURE
from tests.support.machine import IS_ROOT, need
from tests.support.postgres import free_port

SSHD = shutil.which("sshd", path=f"{os.defpath}:/usr/sbin")


@pytest.fixture
def ssh(lab, request):
    """With the parameter `command`, sshd asks tenure for the keys at each login."""
    need(SSHD and shutil.which("ssh"), "OpenSSH's server and client")
    folder, port = lab.folder, free_port()
    for name in ("host", "alice", "bob", "stranger"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name)
    users = {name: {"ssh_keys": (folder / f"{name}.pub").read_text()} for name in ("alice", "bob")}
    lab.set_site(users=users)
    (folder / "authorized_keys").write_text(lab.cli("gate", "--authorized-keys").stdout)
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    keys = f"AuthorizedKeysFile {folder}/authorized_keys"
    if getattr(request, "param", None) == "command":
        # sshd wants a program that only root can change, and `env` is one.
        keys = f"""AuthorizedKeysFile none
            AuthorizedKeysCommand /usr/bin/env {TENURE} gate --authorized-keys --config {lab.config}
            AuthorizedKeysCommandUser {ME}"""
    # AcceptEnv is wider than any site should have it.
    (folder / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        {keys}
        AuthenticationMethods publickey
        PidFile none
        StrictModes no
        AcceptEnv TENURE_* PYTHON*
        Subsystem sftp internal-sftp
    """)
    if IS_ROOT:
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)

    def ssh(user, *words, options=(), stdin=""):
        settings = ("BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none", *options)
        command = ["ssh", "-F", "none", "-p", str(port), "-i", folder / user]
        command += [f"-o{s}" for s in (*settings, f"UserKnownHostsFile={folder}/known_hosts")]
        return subprocess.run(
            [*command, f"{ME}@127.0.0.1", *words],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=120,
        )

    log = folder / "sshd.log"
    with subprocess.Popen([SSHD, "-D", "-f", folder / "sshd_config", "-E", log]) as server:
        try:
            while not _listens(port):
                assert server.poll() is None, log.read_text()
                time.sleep(0.05)
            yield ssh
        finally:
            server.terminate()


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def test_two_users_share_one_account_and_not_their_vms(lab, ssh):
    key = (lab.folder / "alice.pub").read_text()
    created = ssh("alice", "create", "web1", "--ssh-key", "-", stdin=key)
    assert created.returncode == 0, created.stderr
    vm = lab.row("web1")
    assert f"ssh debian@{vm.ip}" in created.stdout

    assert ssh("bob", "delete", str(vm.vmid), "--yes").returncode == 3
    assert "web1" not in ssh("bob", "list").stdout
    assert ssh("stranger", "list").returncode == 255
    assert lab.rows() == {"web1": vm}

    confirmed = ssh("alice", "delete", "web1", options=["RequestTTY=force"], stdin="y\n")
    assert confirmed.returncode == 0, confirmed.stdout
    assert lab.guests() == {}
    assert {(e["actor"], e["source"], e["outcome"]) for e in lab.audit()} == {
        ("alice", "gate", "ok"),
        ("bob", "gate", "refused"),
    }


def test_there_is_no_shell_no_tunnel_and_no_other_site(lab, ssh):
    lab.create("bob", "db1")
    proof = lab.folder / "proof"
    (lab.folder / "typer.py").write_text(f"open({str(proof)!r}, 'w')")
    sent = f"SetEnv=TENURE_CONFIG={lab.folder}/other.yml PYTHONPATH={lab.folder}"
    cluster = urlsplit(lab.cluster.url).netloc
    tunnel = [f"RemoteForward=127.0.0.1:0 {cluster}", "ExitOnForwardFailure=yes"]

    assert ssh("bob", stdin=f"touch {proof}\n").returncode == 3
    assert ssh("bob", f"list; touch {proof}").returncode == 3
    assert ssh("bob", "sftp", options=["SessionType=subsystem"]).returncode == 3
    assert "forwarding failed" in ssh("bob", "list", options=tunnel).stderr
    assert "db1" in ssh("bob", "list", options=[sent]).stdout
    assert not proof.exists()


@pytest.mark.parametrize("ssh", ["command"], indirect=True)
def test_a_row_in_the_people_file_is_all_that_joining_and_leaving_take(lab, ssh):
    need(IS_ROOT, "root, for sshd to run the command as a chosen account")
    people, key = lab.folder / "people.csv", (lab.folder / "stranger.pub").read_text()
    nobody = "name,ssh_keys\na bad row,\n"
    people.write_text(nobody)
    lab.set_site(people="people.csv")
    assert ssh("stranger", "quota").returncode == 255

    people.write_text(f"{nobody}erin,{key}")
    assert "erin" in ssh("stranger", "quota").stdout

    people.write_text(nobody)
    assert ssh("stranger", "quota").returncode == 255
    assert ssh("alice", "quota").returncode == 0
