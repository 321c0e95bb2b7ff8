"""Imports are most of a short command's time, so each may import only what it uses."""

import subprocess
import sys

import pytest

SCRIPT = "import sys; from tenure.cli.main import run; run(sys.argv[1:]); print(*sys.modules)"
FOR_OTHER_WORK = {
    "tenure.lifecycle.execution.step_runner",
    "websockets",
    "ansible_runner",
    "jinja2",
}


@pytest.mark.parametrize(
    ("command", "said", "also_unused"),
    [
        ("list --as alice", "web1", {"tenure.lifecycle.steps"}),
        ("delete web1 --yes --as bob", "bob has no VM web1", {"requests"}),
    ],
)
def test_a_listing_and_a_refusal_import_no_executor(lab, command, said, also_unused):
    lab.create("alice", "web1")
    words = [sys.executable, "-c", SCRIPT, *command.split(), "--config", lab.config]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert said in done.stdout + done.stderr
    assert not (FOR_OTHER_WORK | also_unused) & set(done.stdout.split())
