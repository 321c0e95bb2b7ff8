"""The commands, flags, file keys, inventory names and playbook variables of the release."""

import json

import pytest

from tenure.cli import commands
from tests.frozen import release


def test_every_command_still_has_its_flags(lab):
    for command, flags in release.data("commands.json").items():
        words = command.split()
        assert lab.cli(*words, "--help").status == 0, command
        assert set(flags) - parsed_flags(words) == set(), command


def parsed_flags(words):
    """From the parser that runs the command, since the help leaves out flags that do nothing."""
    command, context = commands.application(words), None
    for word in words:
        context = command.context_class(command, context, **command.context_settings)
        command = command.commands[word]
    options = command.get_params(command.context_class(command, context))
    return {flag for option in options for flag in (*option.opts, *option.secondary_opts)}


@pytest.mark.parametrize("kind", ["site", "batch"])
def test_files_still_take_their_keys(lab, kind):
    keys = release.schema_keys(lab.cli("schema", kind).json)
    assert set(release.data("file-keys.json")[kind]) - keys == set()


def test_the_inventory_keeps_its_groups_and_variables(frozen):
    expected = release.data("inventory.json")
    found = release.run(frozen, {"command": "inventory --list"})
    for answer in (expected, found):
        for group in answer["json"]["inventory"].values():
            # A group may gain children, as an object may gain keys.
            group["children"] = dict.fromkeys(group.get("children", ()))
            group["hosts"] = sorted(group.get("hosts", ()))
    assert release.differences(expected, found) == []


def test_playbooks_keep_their_names_and_variables(frozen):
    playbooks = release.data("playbooks.json")
    names = [f"tenure.pve.{name}" for name in playbooks["names"]]
    checked = frozen.playbook("--syntax-check", *names)
    assert checked.status == 0, checked.stderr
    for run in playbooks["runs"]:
        ran = frozen.playbook(f"tenure.pve.{run['playbook']}", "-e", json.dumps(run["variables"]))
        assert ran.status == 0, ran.stdout + ran.stderr
    assert release.differences(playbooks["guests"], release.guests(frozen)) == []
    shown = frozen.cli("show", playbooks["created"]["name"], "--json").json["vms"]
    assert release.differences([playbooks["created"]], shown) == []


@pytest.mark.parametrize(
    ("found", "count"),
    [
        ({"job": "1", "hint": None, "vms": [{"up": True, "new": 1}], "new": 1}, 0),
        ({"job": None, "hint": "", "vms": [{"up": True}]}, 1),
        ({"job": "1", "vms": [{"up": 1}]}, 2),
        ({"job": "1", "hint": "", "vms": [{"up": True}, {"up": True}]}, 1),
    ],
)
def test_the_comparison_allows_only_added_keys(found, count):
    expected = {"job": release.VARIES, "hint": release.WORDING, "vms": [{"up": True}]}
    assert len(release.differences(expected, found)) == count
