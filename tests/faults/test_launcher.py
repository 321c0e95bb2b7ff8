"""The real command, with Ansible and a container, meets signals and kills."""

import os
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tenure.clock import Clock
from tenure.launcher.runfolder import run_folders
from tenure.launcher.runs import watch_for_stall
from tenure.lifecycle.execution import jobs
from tests.faults.invariants import check_history, check_settled
from tests.support.lab import finished


@contextmanager
def command_at(lab, method, path, *arguments, **options):
    """A real `tenure` whose job waits for an answer. Yield it, and a function that sends that."""
    arrived, released = threading.Event(), threading.Event()
    lab.cluster.after(method, path, lambda _: (arrived.set(), released.wait(300)))
    process = lab.spawn(*arguments, **options)
    try:
        while not arrived.wait(0.1):
            assert process.poll() is None, process.communicate()
        yield process, released.set
    finally:
        released.set()
        process.kill()
        process.wait()


def podman(*arguments):
    return subprocess.run(["podman", *arguments], capture_output=True, text=True)


def any_process_names(path):
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if bytes(path) in file.read_bytes():
                return True
    return False


def until(condition):
    assert any(condition() for _ in Clock().polls(120))


def check_closed(lab):
    """Each run is sealed, and its folder, with the secrets in it, is gone."""
    assert run_folders(lab.state_dir) == []
    kept = {path.name for path in lab.state_dir.glob("artifacts/*")}
    assert kept == {entry["job"] for entry in lab.audit(action="seal")} != set()
    check_settled(lab)
    check_history(lab)


@pytest.mark.parametrize(
    ("victims", "database", "command", "method", "path", "left"),
    [
        ("container", "sqlite", "create web1", "POST", "*/clone", []),
        ("launcher", "postgresql", "configure web1 --cores 2", "PUT", "*/config", ["running"]),
        ("launcher container", "sqlite", "delete web1", "POST", "*/stop", []),
    ],
)
def test_kill_9_is_settled_by_reconcile(lab, image, victims, command, method, path, left):
    if not command.startswith("create"):
        lab.create("alice", "web1")
    lab.set_site(runner={"engine": "podman", "image": image})
    with command_at(lab, method, path, *command.split(), "--yes") as (process, _):
        (folder,) = run_folders(lab.state_dir)
        pid = int(podman("inspect", "--format={{.State.Pid}}", folder.container).stdout)
        # Held, so that the one does not tidy up, or go down, before the other is killed.
        os.kill(pid, signal.SIGSTOP)
        if "launcher" in victims:
            process.kill()
        if "container" in victims:
            os.kill(pid, signal.SIGKILL)
        result = finished(process)
        if victims == "container":
            assert result.status == 1
            assert "tenure reconcile" in result.stderr
        else:
            assert list(folder.secrets.iterdir())
        assert lab.row("web1").pending
        lab.set_site(runner={"engine": "none"})
        assert lab.cli("reconcile").status == 0
        assert podman("container", "exists", folder.container).returncode == 1
    assert [guest.status for guest in lab.guests().values()] == left
    check_closed(lab)


def test_a_command_whose_launcher_was_killed_can_be_run_again_at_once(lab):
    command = "create", "web1", "--cores", "2"
    with command_at(lab, "PUT", "*/config", *command) as (process, _):
        process.kill()
        process.wait()
        result = lab.cli(*command)
    until(lambda: not any_process_names(lab.state_dir))
    assert result.status == 0, result.stderr
    assert [(g.status, int(g.config["cores"])) for g in lab.guests().values()] == [("running", 2)]
    check_closed(lab)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_one_signal_undoes_an_unfinished_create_and_says_so(lab, number):
    with command_at(lab, "POST", "*/clone", "create", "web1") as (process, release):
        assert not lab.cli("reconcile", "--json").json["changed"], "a live run is left alone"
        process.send_signal(number)
        until(lambda: list(lab.state_dir.glob("runs/*/runner/cancel")))
        release()
        result = finished(process)
    assert result.status == 1
    assert "undoing unfinished creates" in result.stderr
    assert "nothing of it is left" in result.stderr
    assert [request.method for request in lab.cluster.writes] == ["POST", "DELETE"]
    check_closed(lab)


def test_a_second_signal_leaves_at_once_and_names_reconcile(lab):
    with command_at(lab, "POST", "*/clone", "create", "web1") as (process, _):
        process.send_signal(signal.SIGINT)
        until(lambda: list(lab.state_dir.glob("runs/*/runner/cancel")))
        process.send_signal(signal.SIGINT)
        result = finished(process)
    assert (result.status, lab.row("web1").state) == (1, "creating")
    assert "tenure reconcile" in result.stderr
    assert run_folders(lab.state_dir) == []
    assert lab.cli("reconcile").status == 0
    check_closed(lab)


@pytest.mark.parametrize("operation", ["configure", "delete"])
def test_an_interrupted_change_gives_the_vm_its_power_back(lab, operation):
    lab.create("alice", "web1")
    cancel = threading.Event()
    lab.cluster.after("POST", "*/status/*", lambda _: cancel.set())
    request = {"name": "web1"} | ({"cores": 2} if operation == "configure" else {})
    report = lab.run(lab.context("alice", cancelled=cancel.is_set), operation, request)
    assert report.error["code"] == "cancelled"
    assert (lab.guest("web1").status, lab.row("web1").cores) == ("running", 1)
    check_settled(lab)


@pytest.mark.parametrize("state", ["running", "queued"])
def test_a_playbook_counts_as_stalled_only_once_its_worker_is_gone(lab, state):
    context = lab.context("alice")
    job = jobs.begin(context, jobs.draft(context, "create", "none", state=state), [])
    has_stalled = watch_for_stall(context, job)

    def looks(every):
        return [(lab.clock.skip(every), has_stalled())[1] for _ in range(3)]

    assert looks("1m") == [False, False, False]
    lab.lapse_claims()
    assert looks("10m") == [False, False, True]


def test_with_the_engine_in_a_vm_the_container_has_the_ledger_alone(lab, image):
    lab.set_site(runner={"engine": "podman", "image": image, "engine_in_vm": True})
    with command_at(lab, "POST", "*/clone", "create", "web1") as (process, release):
        assert not list(lab.state_dir.glob("ledger/*-wal"))
        reader = lab.spawn("list", "--json")
        assert "Waiting for a job to finish with the ledger" in reader.stderr.readline()
        release()
        assert finished(process).status == 0
    assert [vm["state"] for vm in finished(reader).json["vms"]] == ["active"]
    check_closed(lab)


def test_a_terminal_that_hangs_up_leaves_no_vm_down(lab):
    lab.create("alice", "web1")
    terminal, its_end = os.openpty()
    change = ("configure", "web1", "--cores", "3", "--yes")
    with command_at(lab, "POST", "*/shutdown", *change, stderr=its_end) as (process, answer):
        os.close(its_end)
        os.close(terminal)
        process.send_signal(signal.SIGHUP)
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)  # A launcher that dies of it does so before the job can go on.
        answer()
        process.wait(300)
    assert (lab.guest("web1").status, lab.row("web1").pending) == ("running", None)


def test_a_standby_that_is_killed_fails_the_job_and_loses_nothing(lab, image):
    lab.set_site(runner={"engine": "podman", "image": image})
    with command_at(lab, "POST", "*/clone", "create", "web1") as (process, _):
        (folder,) = run_folders(lab.state_dir)
        rows = podman("top", folder.container, "hpid", "args").stdout.splitlines()
        (standby,) = (row.split()[0] for row in rows if "tenure.worker" in row)
        os.kill(int(standby), signal.SIGKILL)
        result = finished(process)
    assert (result.status, "worker process ended" in result.stderr) == (1, True)
    assert lab.row("web1").pending
    lab.set_site(runner={"engine": "none"})
    assert lab.cli("reconcile").status == 0
    assert lab.guests() == {}
    check_closed(lab)
