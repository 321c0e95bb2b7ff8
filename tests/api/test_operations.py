"""An operation has all of its parts. docs/architecture.md lists them."""

import inspect
from dataclasses import replace
from unittest import mock

import pytest
import yaml

from tenure.api import Consent
from tenure.cli.gate import allowed
from tenure.launcher.launch import Launcher
from tenure.lifecycle.operations import planner_of
from tenure.model.actions import Action
from tenure.model.job_request import JobRequest
from tenure.model.operations import OPERATIONS
from tenure.sources import find_sources
from tests.support.commands import every_command
from tests.support.lab import order_of

PLAYBOOKS = find_sources().collection / "playbooks"
each_operation = pytest.mark.parametrize("operation", OPERATIONS.values(), ids=list(OPERATIONS))


@pytest.fixture(scope="module")
def commands():
    return {" ".join(words): command for words, command in every_command().items()}


def calls_of_the_action(node):
    if isinstance(node, dict) and "tenure.pve.vm" in node:
        yield node["tenure.pve.vm"]
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from calls_of_the_action(child)


@each_operation
def test_it_has_a_planner(operation):
    if operation.name != "provision":
        assert list(inspect.signature(planner_of(operation)).parameters) == ["planning"]


@each_operation
def test_it_has_a_playbook_if_the_launcher_runs_it(operation):
    if operation.writes_to_cluster and operation.command:
        playbook = yaml.safe_load((PLAYBOOKS / f"{operation.playbook_name}.yml").read_text())
        (call,) = calls_of_the_action(playbook)
        assert operation.playbook == "job" or call["operation"] == operation.name


def test_the_shared_playbook_runs_the_operation_that_the_launcher_names(lab):
    lab.create("alice", "web1")
    with mock.patch.dict(OPERATIONS, stop=replace(OPERATIONS["stop"], playbook="job")):
        result = lab.client("alice", Launcher()).run(order_of("stop", "web1"), Consent())
    assert (result.status, lab.guest("web1").status) == ("ok", "stopped")
    assert "Run a job" in lab.client("alice").job_output(result.job)


@each_operation
def test_it_has_a_command_that_can_be_rehearsed(operation, commands):
    if operation.name != "ensure":
        flags = {flag for option in commands[operation.command].params for flag in option.opts}
        assert flags >= {"--dry-run", "--yes", "--json", "--as"}


@each_operation
def test_the_gate_has_decided_on_it(operation):
    if operation.command:
        is_open = operation.command in allowed.OPTIONS
        assert is_open != (operation.command in allowed.CLOSED)
        assert operation.who == "owner" or not is_open


@each_operation
def test_what_it_needs_is_an_option_of_a_request(operation):
    assert set(operation.needs) <= JobRequest.model_fields.keys()


@each_operation
def test_it_is_worded(operation):
    # The actions of these are those of other operations.
    if operation.name not in ("ensure", "apply", "destroy", "reconcile", "clone"):
        assert Action(operation.name).done


def test_every_command_that_changes_vms_has_a_record(commands):
    changing = {name for name, command in commands.items() if "--dry-run" in flags_of(command)}
    no_job_on_vms = {"play", "audit prune"} | {name for name in commands if "ledger " in name}
    no_job_on_vms |= {"login-link", "logout", "console"}
    assert changing - no_job_on_vms == {op.command for op in OPERATIONS.values() if op.command}


def flags_of(command):
    return {flag for option in command.params for flag in option.opts}
