"""How the client confirms a job, and hands one back to wait on."""

import json
import signal
import subprocess
import sys
import threading
from unittest import mock

import pytest

from tenure.api import Consent, JobResult, NeedsConfirmationError
from tenure.errors import FailedError, RefusedError
from tenure.launcher.launch import Launcher
from tests.support.lab import _call_worker, order_of

YES = Consent(yes=True)


def question_of(client, request):
    with pytest.raises(NeedsConfirmationError) as asked:
        client.run(request, Consent())
    return asked.value.question


def test_a_delete_runs_only_once_it_is_confirmed(lab):
    lab.create("alice", "web1")
    client, request = lab.client("alice"), order_of("delete", "web1")

    question = question_of(client, request)
    with pytest.raises(FailedError, match="Nothing was changed"):
        client.run(request, Consent(ask=lambda _: False))
    assert (question.deletes, question.expected.vms[0].name) == (True, "web1")
    assert len(lab.guests()) == 1

    answer = Consent(confirmed=json.loads(json.dumps(question.plan)))
    assert lab.client("alice").run(request, answer).status == "ok"
    assert lab.guests() == {}


def test_an_answer_holds_only_for_the_vm_that_was_shown(lab):
    lab.create("alice", "web1")
    request = order_of("delete", "web1")
    question = question_of(lab.client("alice"), request)
    lab.ok("alice", "delete", "web1")
    lab.create("alice", "web1")

    result = lab.client("alice").run(request, Consent(confirmed=question.plan))

    assert result.error.code == "plan_changed"
    assert len(lab.guests()) == 1


def test_a_started_job_runs_on_while_its_caller_does_not_wait(lab):
    cloned, go_on = threading.Event(), threading.Event()
    lab.cluster.after("POST", "*/clone", lambda _: (cloned.set(), go_on.wait(60)))
    handler = signal.getsignal(signal.SIGINT)

    with mock.patch("tenure.launcher.launch.run_playbook", _call_worker):
        job = lab.client("alice", Launcher()).start(order_of("create", "web1"), Consent())
        assert cloned.wait(60)
        assert (job.done, signal.getsignal(signal.SIGINT)) == (False, handler)
        assert lab.client("alice").show_job(job.id).status == "running"
        go_on.set()
        result = job.wait(60)

    assert (result.status, result.job, job.progress["web1"].state) == ("ok", job.id, "done")
    assert lab.guest("web1").status == "running"


def test_a_started_create_is_undone_when_it_is_cancelled(lab):
    cloned, go_on = threading.Event(), threading.Event()
    lab.cluster.after("POST", "*/clone", lambda _: (cloned.set(), go_on.wait(60)))
    job = lab.client("alice").start(order_of("create", "web1"), YES)
    assert cloned.wait(60)

    job.cancel()
    go_on.set()

    assert job.wait(60).error.code == "cancelled"
    assert lab.guests() == {}


def test_start_refuses_at_once(lab):
    lab.create("alice", "web1")
    with pytest.raises(RefusedError):
        lab.client("bob", Launcher()).start(order_of("stop", "web1"), YES)
    assert [(e["action"], e["vm"]) for e in lab.audit(outcome="refused")] == [("stop", "web1")]


def test_a_stored_result_loads_to_the_same_json(lab):
    job = lab.ok("alice", "create", {"name": "web1", "lease": "3d", "tags": "a,b"}).job
    with lab.ledger.read() as db:
        stored = db.jobs.get(job).result
    assert JobResult.from_json(stored).as_json() == stored


def test_the_worker_imports_nothing_heavy():
    script = "import sys, tenure.worker.task, tenure.worker.results; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = {"ansible_runner", "typer", "rich", "jinja2", "tenure.launcher.launch"}
    assert "tenure.api" in loaded
    assert not heavy & set(loaded)
