"""Waiting for real cloud-init, as a login other than root, behind OpenSSH 10 with its penalties."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from tenure.clock import Clock
from tenure.errors import FailedError
from tenure.provision import login
from tests.provision.conftest import ADDRESS, guest_keys, use_port
from tests.provision.guest import Guest, guest_image
from tests.support.account import run
from tests.support.postgres import free_port

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("steps")]

SEED = "/var/lib/cloud/seed/nocloud"
# Where this file is private, `cloud-init status` fails for everyone but root.
PRIVATE_FILE = "/run/cloud-init/cloud.cfg"
SETTINGS = {
    "cloud_init_modules": ["bootcmd", "users_groups", "ssh"],
    "cloud_config_modules": ["runcmd"],
    "cloud_final_modules": ["scripts_user"],
    "ssh_genkeytypes": ["ed25519", "ecdsa"],
    "bootcmd": ["exit 1"],
    "runcmd": ["until test -e /tmp/go-on; do sleep 0.2; done"],
}


@pytest.fixture
def booting(lab, podman):
    """The guest of web1. An early stage of cloud-init has failed, and the last waits for a file."""
    port = free_port()
    use_port(lab, port)
    lab.create("alice", "web1")
    image = guest_image(podman, Path(__file__).with_name("cloud_init"))
    start = ["podman", "run", "--detach", "--rm", "--network=host", "--timeout=600", image]
    guest = Guest(run(*start, "sleep", "600").strip(), ADDRESS, port)
    try:
        user_data = yaml.safe_dump(SETTINGS | {"ssh_authorized_keys": guest_keys(lab, "web1")})
        guest.shell(
            f"mkdir -p {SEED} /run/sshd; cd {SEED}; echo 'instance-id: one' > meta-data; "
            f"cat > user-data; install -D -m 600 /dev/null {PRIVATE_FILE}",
            f"#cloud-config\n{user_data}",
        )
        guest.shell(
            "exec >/tmp/boot.log 2>&1; cloud-init init --local; cloud-init init || true; "
            f"/usr/sbin/sshd -E /tmp/sshd.log -p {port} -o ListenAddress={ADDRESS}; "
            "(cloud-init modules --mode=config; cloud-init modules --mode=final) </dev/null &"
        )
        assert "persourcepenalties crash" in guest.shell("/usr/sbin/sshd -T")
        yield guest
    finally:
        subprocess.run(
            ["podman", "rm", "--force", "--time=0", guest.container], capture_output=True
        )


def log_in(lab, seconds, **context):
    context = lab.context("alice", clock=Clock(), **context)
    return login.log_in(context, context.origin, lab.row("web1"), lab.folder, seconds)


def test_a_login_waits_until_cloud_init_has_ended_and_earns_no_penalty(lab, booting):
    def logins():
        return booting.shell("cat /tmp/sshd.log").count("Accepted publickey for debian")

    def await_logins(count):
        for _ in Clock().polls(120):
            assert not waiting.done(), waiting.result()
            if logins() >= count:
                return
        pytest.fail(booting.shell("cat /tmp/sshd.log"))

    assert booting.shell("cloud-init status || true") == "status: error\n"
    assert "status:" not in booting.shell("su debian -c 'cloud-init status' || true")
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(log_in, lab, 300, cancelled=stop.is_set)
        try:
            await_logins(3)
            booting.shell("mkdir /tmp/aside; mv /etc/sudoers.d/* /tmp/aside")
            await_logins(logins() + 3)
            booting.shell("mv /tmp/aside/* /etc/sudoers.d; touch /tmp/go-on")
            assert waiting.result(120).user == "debian"
        finally:
            stop.set()

    assert "error - done" in booting.shell("cloud-init status --long || true")
    assert lab.row("web1").host_keys.splitlines()[0] == booting.host_key
    log = booting.shell("cat /tmp/sshd.log")
    # However long the wait: one greeting, and one scan for each kind of host key.
    # On a busy machine a login can time out. It is then closed, and all of that is repeated.
    timed_out = log.count("Accepted publickey") - log.count("disconnected by user")
    cut_short = log.count("Connection closed by") + log.count("Unable to negotiate")
    assert cut_short <= 4 + 5 * timed_out, log
    assert "penalty" not in log


def test_a_key_that_is_denied_earns_no_ban(lab, booting):
    booting.authorize()

    with pytest.raises(FailedError) as failure:
        log_in(lab, 120)

    assert failure.value.code == "key_denied"
    assert "penalty" not in booting.shell("cat /tmp/sshd.log")
