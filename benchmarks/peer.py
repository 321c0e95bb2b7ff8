"""community.proxmox, tuned as its users would tune it."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.measure import Command
from tests.support.lab import public_key
from tests.support.machine import CACHE
from tests.support.peer import ANSIBLE, LIBRARIES

FIRST_VMID = 7000

_TUNING = {"ANSIBLE_FORKS": "20", "ANSIBLE_STRATEGY": "free", "ANSIBLE_PIPELINING": "1"}


class Peer:
    def __init__(self, connection, folder):
        self._connection = connection
        self._folder = folder
        self._bin = _install() / "bin"
        # On Python 3.13 it rejects a CA like Proxmox's, so it is spared the check of certificates.
        self._environment = _TUNING | {"REQUESTS_CA_BUNDLE": "", "CURL_CA_BUNDLE": ""}
        self._user, _, self._token = connection.token_id.partition("!")

    def version(self):
        listing = [self._bin / "ansible-galaxy", "collection", "list", "community.proxmox"]
        done = subprocess.run(listing, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return " ".join(done.stdout.split()[-2:])

    def create(self, count):
        """A host for each VM. Its user picks VMIDs and addresses, so the peer is spared that."""
        url = urlsplit(self._connection.url)
        shared = {
            "ansible_connection": "local",
            "ansible_python_interpreter": str(self._bin / "python"),
            "public_key": public_key("alice"),
            "login": {
                "api_host": url.hostname,
                "api_port": url.port,
                "api_user": self._user,
                "api_token_id": self._token,
                "api_token_secret": self._connection.token_secret,
                "validate_certs": False,
            },
        }
        hosts = {
            f"peer-{n}": {"vmid": FIRST_VMID + n, "address": f"127.61.0.{n + 2}"}
            for n in range(count)
        }
        inventory = self._folder / f"peer-{count}.json"
        inventory.write_text(json.dumps({"all": {"hosts": hosts, "vars": shared}}))
        playbook = Path(__file__).with_name("peer-create.yml")
        return Command(
            [self._bin / "ansible-playbook", "-i", inventory, playbook], self._environment
        )

    def inventory(self):
        source = self._folder / "peer.proxmox.yml"
        options = {
            "plugin": "community.proxmox.proxmox",
            "want_facts": True,
            "facts_concurrency": 8,
        }
        source.write_text(json.dumps(options | self.login() | {"validate_certs": False}))
        return Command([self._bin / "ansible-inventory", "-i", source, "--list"], self._environment)

    def login(self):
        """The options that both inventory plugins take."""
        return {
            "url": self._connection.url,
            "user": self._user,
            "token_id": self._token,
            "token_secret": self._connection.token_secret,
        }


def _install():
    venv = CACHE / f"bench-{ANSIBLE.replace('==', '-')}"
    if not (venv / "ready").exists():
        python = os.environ.get("PEER_PYTHON") or shutil.which("python3.13")
        if python is None or subprocess.run([python, "-m", "venv", venv]).returncode:
            raise SystemExit("The peer needs Python 3.13. Name it with PEER_PYTHON.")
        subprocess.run(
            [venv / "bin/pip", "install", "-q", ANSIBLE, *LIBRARIES, "requests"], check=True
        )
        (venv / "ready").touch()
    return venv
