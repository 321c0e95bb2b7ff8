"""TENURE_IDENTITY=user:NAME, with files that stand in for the image's marker and its mounts."""

import os

import pytest

from tenure import sources
from tenure.launcher import container
from tenure.worker.task import Task
from tests.support.lab import run_task


@pytest.fixture
def inside(lab, monkeypatch):
    """Alice is in the image, on a site that trusts her. The fixture is the image's marker."""
    marker, mounts = lab.folder / "marker", lab.folder / "mounts"
    marker.touch()
    mounts.write_text(f"overlay / overlay rw 0 0\n/dev/sda1 {lab.folder} ext4 rw 0 0\n")
    monkeypatch.setattr(sources, "_IMAGE_MARKER", marker)
    monkeypatch.setattr(container, "_MOUNTS", mounts)
    monkeypatch.setenv("TENURE_IDENTITY", "user:alice")
    lab.set_site(runner={"engine": "podman", "trust_identity": ["alice"]})
    return marker


def by_command(lab, *words):
    return lab.cli(*words, "--json").json


def by_action(lab, **arguments):
    environment = os.environ | {"TENURE_CONFIG": str(lab.config)}
    return run_task(Task(arguments, {}, {}, environment, False, print)).as_json()


def test_a_trusted_name_owns_its_vms_and_the_audit_says_container(lab, inside):
    assert by_command(lab, "create", "web1")["status"] == "ok"
    assert by_action(lab, name="web2")["status"] == "ok"

    assert {name: vm.owner for name, vm in lab.rows().items()} == {"web1": "alice", "web2": "alice"}
    assert {(e["actor"], e["source"], e["isolation"]) for e in lab.audit()} == {
        ("alice", "container", "container")
    }


def test_only_an_admins_name_has_an_admins_rights(lab, inside):
    assert by_command(lab, "list", "--all")["error"]["code"] == "not_admin"
    assert by_command(lab, "list", "--as", "bob")["error"]["code"] == "not_admin"

    lab.set_site(admins=["alice"])

    assert by_command(lab, "list", "--all")["status"] == "ok"


FORGERIES = {
    "outside the image": lambda lab, marker, patch: marker.unlink(),
    "under AWX": lambda lab, marker, patch: patch.setenv("JOB_ID", "41"),
    "in a launcher's job": lambda lab, marker, patch: patch.setenv("TENURE_JOB", "j1"),
    "on a site with no list": lambda lab, *_: lab.set_site(runner={"trust_identity": None}),
    "not listed": lambda lab, *_: lab.set_site(runner={"trust_identity": ["bob"]}),
    "with no name": lambda lab, marker, patch: patch.setenv("TENURE_IDENTITY", "user:"),
    "not set": lambda lab, marker, patch: patch.delenv("TENURE_IDENTITY"),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forged_name_is_refused_and_audited(lab, inside, monkeypatch, forgery):
    row = lab.create("alice", "web1")
    FORGERIES[forgery](lab, inside, monkeypatch)

    results = by_command(lab, "delete", "web1", "-y"), by_action(lab, name="web1", state="absent")

    assert [result["error"]["code"] for result in results] == ["no_identity"] * 2
    assert (lab.rows(), lab.guest("web1").status) == ({"web1": row}, "running")
    assert [entry["actor"] for entry in lab.audit(outcome="refused")] == ["_unproven"] * 2


def test_a_launchers_job_gets_a_site_that_trusts_no_name(lab, inside):
    assert "trust_identity" not in lab.file.portable("/state", engine_in_vm=False)["tenure.yml"]


def test_a_ledger_that_would_vanish_with_the_container_is_refused(lab, inside):
    (lab.folder / "mounts").write_text(f"overlay / overlay rw 0 0\nsda {lab.config} ext4 rw 0 0\n")

    results = by_command(lab, "create", "web1"), by_action(lab, name="web1")

    assert [result["error"]["code"] for result in results] == ["state_not_mounted"] * 2
    assert lab.guests() == {}


@pytest.mark.parametrize("command", ["demo", "serve", "ee build"])
def test_what_the_image_leaves_out_says_so(lab, inside, command):
    assert by_command(lab, *command.split())["error"]["code"] == "not_in_image"
