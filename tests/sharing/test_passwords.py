"""A new password for a VM that exists, and generated passwords."""

import pytest

from tenure.model.caller import Caller
from tests.faults.invariants import check_history
from tests.faults.test_interruptions import kills, reconcile

RESET = {"name": "web1", "password": "hunter2"}


def sent(lab):
    values = (w.params.get(key) for w in lab.cluster.writes for key in ("cipassword", "password"))
    return list(filter(None, values))


def test_a_new_password_asks_restarts_and_forgets_the_host_keys(lab):
    epoch = lab.create("alice", "web1").key_epoch
    words = ("configure", "web1", "--password-file", "-")
    assert lab.run("bob", "configure", RESET).status == "refused"
    assert lab.cli(*words, "--dry-run", user="alice", stdin="hunter2\n").status == 0
    assert lab.cli(*words, user="alice", stdin="hunter2\n").status == 2
    assert sent(lab) == []

    done = lab.cli(*words, "--yes", "--json", user="alice", stdin="hunter2\n")

    assert (sent(lab), done.json["vms"][0]["restart"]) == (["hunter2"], True)
    assert (lab.guest("web1").status, lab.row("web1").key_epoch) == ("running", epoch + 1)
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize(("image", "status"), [("alpine", 3), ("rocky-iso", 2)])
def test_a_guest_without_cloud_init_gets_none(lab, image, status):
    lab.create("alice", "web1", image=image)
    done = lab.cli("configure", "web1", "--generate-password", "--yes", user="alice")
    assert (done.status, done.stdout, sent(lab)) == (status, "", [])


def test_a_killed_reset_leaves_the_guest_running(lab):
    lab.create("alice", "web1")
    for _ in kills(lab, lambda: None, "alice", "configure", RESET):
        reconcile(lab)
        assert lab.guest("web1").status == "running"
    check_history(lab)


def test_each_vm_of_a_batch_gets_its_own_and_only_where_it_is_set(lab):
    batch = """name: lab
defaults: {generate_password: true}
vms: [{name: a}, {name: b, image: alpine}, {name: c, image: rocky-iso}, {name: d, password: mine1}]
"""

    def apply(*options):
        done = lab.cli("apply", "-", "--json", *options, user="alice", stdin=batch)
        assert done.status == 0, done.stderr
        return {vm["name"]: vm["password"] for vm in done.json["vms"] if "password" in vm}

    assert apply("--dry-run") == {}
    shown = apply("--yes")
    assert (sorted(shown), len({*shown.values()})) == (["a", "b"], 2)
    assert sorted(sent(lab)) == sorted([*shown.values(), "mine1"])
    assert (apply("--yes"), len(sent(lab))) == ({}, 3)


def test_it_is_printed_once_even_when_quiet(lab):
    lab.create("alice", "web1")
    done = lab.cli("configure", 8000, "web1", 8000, "--generate-password", "-yq", user="alice")
    (password,) = sent(lab)
    assert (done.stdout + done.stderr).count(password) == done.stdout.count(password) == 1


def test_awx_is_refused_and_two_passwords_are_an_error(lab):
    request = {"name": "web1", "generate_password": True}
    for dry_run in (True, False):
        refused = lab.run(Caller("alice", source="awx"), "create", request, dry_run=dry_run)
        assert refused.error["code"] == "not_under_awx"
    assert lab.run("alice", "create", request | RESET).status == "invalid"
    assert lab.rows() == {}


def test_with_real_ansible_it_is_stored_nowhere(lab):
    done = lab.process("create", "web1", "--generate-password", "--json", "-vvvv")

    assert done.status == 0, done.stderr[-3000:]
    password = done.json["vms"][0]["password"]
    assert sent(lab) == [password]
    # The artifacts hold the playbook's argument list, its environment and its output.
    files = [path for path in lab.folder.rglob("*") if path.is_file()]
    assert any("artifacts" in path.parts for path in files)
    assert [path for path in files if password.encode() in path.read_bytes()] == []
    assert password not in done.stderr + lab.cli("jobs", done.json["job"], "--json").stdout


def test_a_password_from_a_file_never_holds_a_line_break(lab):
    words = ("create", "web1", "--password-file", "-")
    refused = lab.cli(*words, user="alice", stdin="hunter2\nlogin: alice\n")
    assert (refused.status, "more than one line" in refused.stderr) == (2, True)
    assert "hunter2" not in refused.stderr
    assert lab.cli(*words, user="alice", stdin="\nhunter2\n  \n").status == 0
    assert sent(lab) == ["hunter2"]
