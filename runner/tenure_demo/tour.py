"""The tour of `tenure demo`. Every line of it is the real command, run as a user would."""

import json
import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tenure.errors import FailedError
from tenure.model.caller import process_account
from tenure.model.sshkeys import provisioning_public_key
from tenure_demo.process import start_cluster
from tenure_demo.records import Connection

_SITE = """\
proxmox:
  url: {url}
  token_id: {token_id}
  token_secret_file: {token_file}
  ca_file: {ca_file}
  pool: tenure
runner: {{engine: {engine}}}
admins: [{admin}]
users:
  alice: {{ssh_keys: ["{alices_key}"]}}
  bob: {{ssh_keys: ["{bobs_key}"]}}
teams: {{web: [alice, bob]}}
defaults: {{image: debian-13, size: small}}
images:
  debian-13: {{template: 9000, user: debian}}
  rocky-iso: {{iso: "local:iso/rocky-10.iso", storage: local-lvm, disk: 20G}}
  alpine: {{ostemplate: "local:vztmpl/alpine.tar.xz", storage: local-lvm, disk: 4G}}
sizes:
  small: {{cores: 1, memory: 1G}}
  large: {{cores: 4, memory: 8G, disk: 40G}}
networks:
  dev: {{bridge: vmbr0, vlan: 60, subnet: 127.60.0.0/24, range: 127.60.0.50-127.60.0.200}}
quotas:
  default: {{vms: 20, cores: 32, memory: 64G}}
  users: {{alice: {{cores: 4}}}}
leases: {{default: 14d, max: 90d}}
"""

# What is said, what is run, and the exit code that must come of it.
_STOPS = (
    ("alice asks for two VMs.", "create web1 web2 --as alice", 0),
    ("She makes one larger.", "configure web1 --cores 2 --memory 4G --yes --as alice", 0),
    (None, "list --as alice", 0),
    ("A large third one does not fit her quota.", "create db1 --size large --as alice", 3),
    ("For bob, her VMs do not exist.", "delete web1 --yes --as bob", 3),
    ("alice gives both back.", "delete web1 web2 --yes --as alice", 0),
    ("All of it is on record, and the record can be checked.", "audit list", 0),
    (None, "audit verify", 0),
)


@dataclass(frozen=True)
class Kept:
    config: Path
    pid: int


def take_tour(engine: str, *, keep: bool, silent: bool) -> Kept | None:
    folder = Path(tempfile.mkdtemp(prefix="tenure-demo-"))
    config = folder / "tenure.yml"
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        cluster = start_cluster(
            folder, detached=keep, latency=0.005, clone_seconds=0.5, listing_lag=10
        )
        cleanup.callback(cluster.close)
        config.write_text(site_text(cluster.connection, engine))
        if not silent:
            where = "on this host" if engine == "none" else f"in a {engine} container"
            print(f"A stand-in Proxmox cluster of three nodes is up at {cluster.connection.url}.")
            print(f"Each change below is a playbook that runs {where}.")
        for caption, line, expected in _STOPS:
            _run(config, caption, line, expected, silent=silent)
        if not keep:
            return None
        cleanup.pop_all()
    return Kept(config, cluster.pid)


def _run(config: Path, caption: str | None, line: str, expected: int, *, silent: bool) -> None:
    if not silent:
        print(f"\n# {caption}" if caption else "", f"$ tenure {line}", sep="\n", flush=True)
    # Nothing in the caller's environment may point the tour at a real cluster or ledger.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("TENURE_", "PVE_API_"))}
    result = subprocess.run(
        [sys.executable, "-m", "tenure", *shlex.split(line)],
        env=environment | {"TENURE_CONFIG": str(config)},
        capture_output=silent,
        text=True,
    )
    if result.returncode != expected:
        raise FailedError(
            "demo_failed",
            f"`tenure {line}` exited {result.returncode}, and not {expected}.",
            (result.stderr or "Its output is above.").strip(),
        )


def site_text(connection: Connection, engine: str) -> str:
    return _SITE.format(
        url=connection.url,
        token_id=connection.token_id,
        token_file=json.dumps(str(connection.token_file)),
        ca_file=json.dumps(str(connection.ca_file)),
        engine=engine,
        admin=process_account(),
        alices_key=provisioning_public_key(secrets.token_hex(), "alice"),
        bobs_key=provisioning_public_key(secrets.token_hex(), "bob"),
    )
