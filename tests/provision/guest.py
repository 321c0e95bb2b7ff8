"""A throwaway container that stands in for a VM, with a real sshd on a loopback address."""

import hashlib
import ipaddress
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from tenure.model.sshkeys import parse_keys
from tests.support.account import run
from tests.support.machine import local_base, locked
from tests.support.postgres import free_port

_HERE = Path(__file__).parent
_NEW_HOST_KEYS = "rm -f /etc/ssh/ssh_host_* && ssh-keygen -A"
_KEYS = "/home/debian/.ssh/authorized_keys"


def guest_image(podman, folder=_HERE):
    """Built once for each state of the folder's Containerfile."""
    digest = hashlib.sha256((folder / "Containerfile").read_bytes()).hexdigest()[:12]
    tag = f"localhost/tenure-test-guest:{digest}"
    with locked("guest"):
        if not podman.inspect(tag, refresh=True):
            base = [f"--build-arg=BASE={base}"] if (base := local_base(podman)) else []
            run("podman", "build", "--network=host", *base, "-t", tag, folder)
    return tag


@dataclass(frozen=True)
class Guest:
    container: str
    address: str
    port: int

    def shell(self, script, text=""):
        command = ["podman", "exec", "-i", self.container, "sh", "-ec", script]
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def authorize(self, *keys):
        script = f"mkdir -p $(dirname {_KEYS}); cat > {_KEYS}"
        self.shell(script, "".join(f"{key}\n" for key in keys))

    @property
    def host_key(self):
        return parse_keys(self.shell("cat /etc/ssh/ssh_host_ed25519_key.pub"))[0]

    def renew_host_keys(self):
        self.shell(f"{_NEW_HOST_KEYS} && kill -HUP $(cat /run/sshd.pid)")
        key, deadline = self.host_key, time.monotonic() + 60
        scan = ["ssh-keyscan", "-t", "ed25519", "-p", str(self.port), self.address]
        while key not in subprocess.run(scan, capture_output=True, text=True).stdout:
            assert time.monotonic() < deadline, "sshd did not restart"
            time.sleep(0.1)

    @contextmanager
    def cloud_init(self, lab, name):
        """Meanwhile, install the keys that the cluster holds for this VM as soon as it has any."""
        stop = threading.Event()

        def install():
            while not stop.wait(0.05):
                for guest in lab.guests().values():
                    if guest.config.get("name") == name and "sshkeys" in guest.config:
                        self.authorize(*unquote(guest.config["sshkeys"]).splitlines())
                        return

        thread = threading.Thread(target=install)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


@contextmanager
def running_guest(image, address):
    assert ipaddress.ip_address(address).is_loopback
    port = free_port()
    sshd = (
        f"/usr/sbin/sshd -D -e -p {port} -o ListenAddress={address} "
        # Every client comes from 127.0.0.1, and some are meant to fail.
        "-o PerSourcePenalties=no"
    )
    start = ["podman", "run", "--detach", "--rm", "--network=host", "--timeout=1800", image]
    container = run(*start, "sh", "-c", f"{_NEW_HOST_KEYS} && mkdir -p /run/sshd && {sshd}").strip()
    try:
        _await_port(address, port)
        yield Guest(container, address, port)
    finally:
        subprocess.run(["podman", "rm", "--force", "--time=0", container], capture_output=True)


def _await_port(address, port):
    deadline = time.monotonic() + 60
    while True:
        with socket.socket() as probe:
            if probe.connect_ex((address, port)) == 0:
                return
        assert time.monotonic() < deadline, "sshd did not start"
        time.sleep(0.1)
