"""A hint names the user's own way in."""

import os
from unittest import mock

import pytest

from tenure.awx.export import word_remedy
from tenure.remedies import reword


def through_the_gate(lab, line):
    with mock.patch.dict(os.environ, SSH_ORIGINAL_COMMAND=line):
        return lab.cli("gate", "alice", "--config", lab.config)


def test_a_refusal_names_the_shell_or_the_gate(lab):
    assert "Run `tenure list` to" in lab.cli("show", "web1", user="alice").stderr
    assert "Run `ssh HOST list` to" in through_the_gate(lab, "show web1").stderr


def test_a_result_names_the_gate_but_not_for_an_admins_command(lab):
    lab.cluster.delete(lab.create("alice", "web1").vmid)

    hint = through_the_gate(lab, "start web1 --json").json["vms"][0]["error"]["hint"]

    assert "`ssh HOST delete web1`" in hint
    assert "`tenure reconcile`" in hint


@pytest.mark.parametrize(
    ("hint", "in_awx"),
    [
        ("Run `tenure renew web1` first.", 'Run the workflow "Renew a VM" for web1 first.'),
        ("Run `tenure list` to see yours.", 'Run the workflow "List my VMs" to see yours.'),
        ("Run `tenure configure a --agent`.", "Run `tenure configure a --agent`."),
        ("Run `tenure reconcile`.", "Run `tenure reconcile`."),
    ],
)
def test_awx_names_a_workflow_where_it_has_one(hint, in_awx):
    assert reword(hint, word_remedy) == in_awx
