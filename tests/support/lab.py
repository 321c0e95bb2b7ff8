"""A site on a stand-in cluster, and three ways to use it: the core, the CLI, and a real process."""

import copy
import io
import json
import os
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import pytest
import sqlalchemy as sa
import yaml

from tenure.api import Client, Consent, InProcess, JobResult, OpenSite
from tenure.cli import main
from tenure.clock import Clock
from tenure.errors import TenureError
from tenure.ledger import tables
from tenure.ledger.chain import Search
from tenure.ledger.connect import open_ledger
from tenure.lifecycle.context import Context
from tenure.model.caller import Caller, process_account
from tenure.model.job_request import JobRequest
from tenure.model.request import naming
from tenure.model.sitefile import load_site
from tenure.model.sshkeys import provisioning_public_key
from tenure.model.units import parse_duration
from tenure.worker import task as worker
from tenure.worker.task import Task
from tests.support import postgres

ME = process_account()
"""The account that runs the tests. It is an admin of the lab, as is `admin`."""
TENURE = Path(sys.executable).with_name("tenure")
BOTH_DATABASES = pytest.mark.parametrize("database", ["sqlite", "postgresql"])


def public_key(name):
    return provisioning_public_key("test keys", name)


SITE = {
    "runner": {"engine": "none"},
    "admins": ["admin", ME],
    "users": {user: {"ssh_keys": [public_key(user)]} for user in ("alice", "bob", "carol")},
    "teams": {"web": ["alice", "carol"]},
    "defaults": {"image": "debian-13"},
    "images": {
        "debian-13": {"template": 9000, "user": "debian"},
        "debian-local": {"template": 9001, "user": "debian"},
        "rocky-iso": {"iso": "local:iso/rocky-10.iso", "storage": "local-lvm", "disk": "20G"},
        "alpine": {"ostemplate": "local:vztmpl/alpine.tar.xz", "storage": "local-lvm", "disk": 4},
    },
    "sizes": {
        "small": {"cores": 1, "memory": "1G"},
        "large": {"cores": 4, "memory": "8G", "disk": "40G"},
    },
    "networks": {
        "dev": {
            "bridge": "vmbr0",
            "vlan": 60,
            "subnet": "127.60.0.0/24",
            "gateway": "127.60.0.1",
            "range": "127.60.0.50-127.60.0.200",
        },
        "infra": {"bridge": "vmbr0", "vlan": 30, "subnet": "127.30.0.0/24"},
        "dmz": {"bridge": "vmbr0", "vlan": 31, "allow": ["@web"]},
    },
}


class FastClock(Clock):
    """Real time, plus whatever has been skipped. A sleep skips instead of waiting."""

    def __init__(self):
        self.skipped = 0.0

    def skip(self, duration):
        self.skipped += parse_duration(duration).total_seconds()

    def now(self):
        return (datetime.now(UTC) + timedelta(seconds=self.skipped)).replace(microsecond=0)

    def monotonic(self):
        return time.monotonic() + self.skipped

    def sleep(self, seconds):
        self.skipped += seconds
        time.sleep(0.001)


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@dataclass(frozen=True)
class Report:
    """A job's result as scripts see it: its error, VMs and drift are plain JSON."""

    job: str | None
    status: str
    changed: bool
    error: dict | None
    vms: list
    warnings: list
    drift: list

    @classmethod
    def of(cls, result):
        return cls(**result.as_json())

    def as_json(self):
        return dict(vars(self))


class Lab:
    def __init__(self, cluster, folder, ledger_url=None):
        self.cluster = cluster
        self.folder = folder
        self.config = folder / "tenure.yml"
        self.state_dir = folder / "tenure.state"
        self.clock = FastClock()
        cluster.follow_clock(lambda: self.clock.now())
        self.site = copy.deepcopy(SITE)
        self._ledger = None
        (folder / "ca.pem").write_bytes(cluster.ca_file.read_bytes())
        (folder / "token").touch(mode=0o600)
        (folder / "token").write_text(cluster.token_secret)
        if ledger_url:
            (folder / "ledger-password").touch(mode=0o600)
            (folder / "ledger-password").write_text(postgres.PASSWORD)
            self.site |= {"ledger": ledger_url, "ledger_password_file": "ledger-password"}
        access = {"url": cluster.url, "token_id": cluster.token_id, "pool": "tenure"}
        self.set_site(proxmox=access | {"token_secret_file": "token", "ca_file": "ca.pem"})

    def set_site(self, **keys):
        """Merge into the site file, one level deep. None removes a key at either level."""
        for key, value in keys.items():
            if isinstance(value, dict) and isinstance(self.site.get(key), dict):
                value = {k: v for k, v in (self.site[key] | value).items() if v is not None}
            self.site[key] = value
        self.site = {key: value for key, value in self.site.items() if value is not None}
        self.config.write_text(yaml.safe_dump(self.site, sort_keys=False))
        self.file = load_site(self.config, {})

    def close(self):
        if self._ledger:
            self._ledger.close()
        self._ledger = None

    @property
    def ledger(self):
        self._ledger = self._ledger or open_ledger(self.file)
        return self._ledger

    def context(self, user, **fields):
        caller = user if isinstance(user, Caller) else Caller(user)
        return Context(self.file, self.ledger, caller, **{"clock": self.clock, **fields})

    def client(self, user, runner=None):
        """`user` is a name, a Caller, or a Context that the test has prepared."""
        context = user if isinstance(user, Context) else self.context(user)
        site = OpenSite(context.file, clock=context.clock)
        client = Client(site, context.caller, runner or InProcess())
        client._context = context
        return client

    def run(self, user, operation, *vms, dry_run=False, confirmed=None, **options):
        """Run a job in this process, as a worker does. A VM is a name, a VMID or a request."""
        client = self.client(user)
        if operation in ("create", "ensure", "apply") and self.file.site.defaults.provision:
            # Nothing would answer the site's default steps.
            vms = [{"provision": []} | _request(vm) for vm in vms]
        try:
            order = order_of(operation, *vms, **options)
            if dry_run:
                return Report.of(client.preview(order).result)
            return Report.of(client.run(order, Consent(yes=True, confirmed=confirmed)))
        except TenureError as error:
            return Report.of(JobResult.of_error(error))

    def ok(self, user, operation, *vms, **options):
        report = self.run(user, operation, *vms, **options)
        assert report.status == "ok", report.error
        return report

    def create(self, user, name, **fields):
        """Make a VM that the test needs, and return its row."""
        self.ok(user, "create", {"name": name, **fields})
        return self.row(name)

    def row(self, name):
        """The live row of that name, else the latest, else None."""
        with self.ledger.read() as db:
            return next(iter(db.vms.history(name)), None)

    def rows(self):
        with self.ledger.read() as db:
            return {vm.name: vm for vm in db.vms.all()}

    def guest(self, name):
        return self.cluster.guest(self.row(name).vmid)

    def guests(self):
        """Every guest but the templates, by VMID."""
        return {v: g for v, g in self.cluster.guests().items() if not g.config.get("template")}

    def audit(self, **search):
        with self.ledger.read() as db:
            return [json.loads(row.body) for row in db.audit.rows(Search(**search))]

    def lapse_claims(self):
        """As if every job had been silent for long. Claims run on the database's own clock."""
        with self.ledger.write() as db:
            db.connection.execute(sa.update(tables.jobs).values(renewed=0))

    def cli(self, *arguments, user=None, stdin=""):
        """Run a command in this process. Its worker is called directly, without Ansible."""
        stdout, stderr = io.StringIO(), io.StringIO()
        with (
            mock.patch("tenure.launcher.launch.run_playbook", _call_worker),
            mock.patch.object(Clock, "now", side_effect=self.clock.now),
            mock.patch.dict(os.environ, TENURE_CONFIG=str(self.config), HOME=str(self.folder)),
            mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))),
            redirect_stdout(stdout),
            redirect_stderr(stderr),
        ):
            status = main.run(_words(arguments, user))
        return Result(status, stdout.getvalue(), stderr.getvalue())

    def spawn(self, *arguments, user=None, env=None, program=TENURE, **options):
        """Start a real `tenure`, with real Ansible and whatever engine the site names."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [program, *_words(arguments, user)],
            env=os.environ | {"TENURE_CONFIG": str(self.config)} | (env or {}),
            text=True,
            **pipes | {"cwd": self.folder} | options,
        )

    def process(self, *arguments, **options):
        return finished(self.spawn(*arguments, **options))

    def playbook(self, *arguments, **options):
        """Run a real `ansible-playbook`, with no launcher."""
        return self.process(*arguments, program=TENURE.with_name("ansible-playbook"), **options)


def finished(process):
    try:
        stdout, stderr = process.communicate(timeout=300)
    finally:
        process.kill()
    return Result(process.returncode, stdout, stderr)


def order_of(operation, *vms, **options):
    return JobRequest.of(operation, map(_request, vms), **options)


def _request(vm):
    return vm if isinstance(vm, dict) else naming(str(vm))


def run_task(task):
    """One call of the action, in this process."""
    return Report.of(worker.run_task(task))


def _words(arguments, user):
    return [*map(str, arguments), *(["--as", user] if user else [])]


def _call_worker(folder, _isolation, invocation, relay):
    folder.write(folder.runner, {})
    variables = json.loads(json.dumps(invocation.variables))
    operation = {"operation": invocation.environment["TENURE_OPERATION"]}
    task = Task(operation, variables, variables, invocation.environment, False, print)
    report = run_task(task)
    relay()
    return int(report.status != "ok")
