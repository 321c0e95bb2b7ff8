"""The files under jobs/."""

import json
import os
import re
import shlex
import shutil
import subprocess
import time
from datetime import timedelta
from pathlib import Path

import jsonschema
import pytest
import yaml

from tenure.model.request import VmRequest
from tests.support.account import run
from tests.support.lab import ME, TENURE
from tests.support.machine import IS_ROOT, need

JOBS = Path(__file__).parents[2] / "jobs"
BATCHES = {"ldap.yml": 10, "classroom.yml": 3, "iso-install.yml": 2, "every-field.yml": 1}
CRON_LINES = [
    line for line in (JOBS / "crontab").read_text().splitlines() if re.match(r"[\d*]", line)
]


@pytest.fixture
def lab(lab):
    # These addresses are only written into guests' settings. Nothing here dials them.
    dev = {"bridge": "vmbr0", "vlan": 60, "subnet": "192.0.2.0/24", "gateway": "192.0.2.1"}
    lab.set_site(teams={"students": ["alice", "bob", "carol"]}, networks={"dev": dev})
    lab.cluster.add_file("local:snippets/vendor.yml")
    return lab


def test_every_batch_file_is_tried_here():
    shipped = {path.name for path in JOBS.glob("*.yml") if not path.name.endswith(".tenure.yml")}
    assert shipped - {"prometheus-rules.yml"} == BATCHES.keys()
    (vm,) = yaml.safe_load((JOBS / "every-field.yml").read_text())["vms"]
    # A VM takes its password in one way only.
    assert VmRequest.model_fields.keys() - vm.keys() == {"password_file", "generate_password"}


@pytest.mark.parametrize(("name", "count"), BATCHES.items())
def test_after_apply_there_is_nothing_to_plan_or_send(lab, name, count):
    assert lab.cli("plan", JOBS / name).status == 4
    applied = lab.cli("apply", JOBS / name, "--yes")
    assert applied.status == 0, applied.stderr
    assert [guest.status for guest in lab.guests().values()] == ["running"] * count
    assert len(list(lab.state_dir.glob("artifacts/*"))) == 1
    with lab.cluster.recording() as requests:
        assert lab.cli("plan", JOBS / name).status == 0
        again = lab.cli("apply", JOBS / name, "--yes")
    assert (again.status, again.stdout, again.stderr) == (0, "", "")
    assert not any(request.is_write for request in requests)
    assert lab.cli("destroy", JOBS / name, "--yes").status == 0
    assert lab.guests() == {}


def test_the_schemas_accept_the_examples_and_catch_a_typo(lab):
    files = {"site": [lab.config], "batch": [JOBS / name for name in BATCHES]}
    for kind, paths in files.items():
        schema = json.loads(lab.cli("schema", kind).stdout)
        for path in paths:
            data = yaml.safe_load(path.read_text())
            jsonschema.validate(data, schema)
            for slip in ({"coers": 2}, {"password": "abc"}):
                with pytest.raises(jsonschema.ValidationError):
                    jsonschema.validate(data | {"defaults": slip}, schema)


def test_cron_and_systemd_run_the_same_working_commands(lab):
    from_cron = {line.split(None, 8)[8] for line in CRON_LINES}
    from_timers = set()
    for timer in JOBS.glob("systemd/*.timer"):
        name, instance = re.search(
            r"^Unit=([\w-]+@?)(\w*)\.service", timer.read_text(), re.M
        ).groups()
        service = (timer.parent / f"{name}.service").read_text()
        from_timers.add(
            re.search(r"^ExecStart=.* tenure (.*)'", service, re.M)[1].replace("%i", instance)
        )
    assert from_timers == from_cron
    for line in sorted(from_cron):
        assert lab.cli(*shlex.split(line.replace("/etc/tenure", str(JOBS)))).status == 0
    assert len(lab.guests()) == 10


def test_cron_and_systemd_find_a_tenure_that_pipx_installed(tmp_path):
    (tmp_path / ".local/bin").mkdir(parents=True)
    (tmp_path / ".local/bin/tenure").symlink_to(shutil.which("echo"))
    commands = [["/bin/sh", "-c", line.split(None, 6)[6]] for line in CRON_LINES]
    for service in JOBS.glob("systemd/*.service"):
        line = re.search(r"^ExecStart=(.*)", service.read_text(), re.M)[1]
        commands.append(shlex.split(line.replace("$$", "$").replace("%i", "reap")))

    started = {
        run(*command, env={"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}).split()[0]
        for command in commands
    }

    assert started == {"reap", "reconcile", "apply", "audit", "serve"}


@pytest.fixture
def bystander(image):
    """A container of the same podman, which a test must leave running."""
    start = ["podman", "run", "--detach", "--rm", "--network=none", "--timeout=600"]
    container = run(*start, image, "sleep", "600")
    yield container
    run("podman", "rm", "--force", "--time=0", container)


def test_a_real_cron_stops_an_expired_vm_through_a_real_container(lab, image, bystander):
    cron = shutil.which("cron", path="/usr/sbin")
    need(IS_ROOT and cron and shutil.which("nsenter"), "root, cron, unshare and nsenter")
    lab.set_site(runner={"engine": "podman", "image": image})
    lab.create("alice", "web1")
    with lab.ledger.write() as db:
        db.vms.save(lab.row("web1").replace(expires=lab.clock.now() - timedelta(days=1)))

    # The shipped file, with this test's account and paths, and its reap line due at once.
    table = (JOBS / "crontab").read_text().replace("/etc/tenure/tenure.yml", str(lab.config))
    table = table.replace("\nPATH=", f"\nPATH={TENURE.parent}:")
    for line in CRON_LINES:
        command = line.split(None, 6)[6]
        table = table.replace(line, f"@reboot {ME} {command}" if command.endswith(" reap") else "")
    # The job goes back to the machine's mounts. With an empty /run, podman would conclude that
    # the machine has rebooted, and mark every container that runs as stopped.
    shell = lab.folder / "shell"
    shell.write_text(f'#!/bin/sh\nexec nsenter --mount=/proc/{os.getpid()}/ns/mnt /bin/sh "$@"\n')
    shell.chmod(0o755)
    (lab.folder / "crontab").write_text(f"SHELL={shell}\n{table}")
    (lab.folder / "crontab").chmod(0o644)
    # In a mount namespace of its own, this cron sees no table and no run folder of the machine's.
    script = f"""
        for folder in /etc/cron.d /var/spool/cron /run; do mount -t tmpfs tmpfs $folder; done
        mkdir -p /var/spool/cron/crontabs
        mount --bind /dev/null /etc/crontab
        cp {shlex.quote(str(lab.folder / "crontab"))} /etc/cron.d/tenure
        exec {cron} -f
    """
    with subprocess.Popen(["unshare", "--mount", "sh", "-ec", script]) as daemon:
        try:
            deadline = time.monotonic() + 120
            while not lab.audit(action="seal") and time.monotonic() < deadline:
                assert daemon.poll() is None
                time.sleep(0.2)
        finally:
            daemon.terminate()
    assert lab.guest("web1").status == "stopped"
    (entry,) = lab.audit(action="expire")
    assert (entry["actor"], entry["isolation"], entry["outcome"]) == (ME, "podman", "ok")
    assert run("podman", "inspect", "--format={{.State.Status}}", bystander) == "running"
