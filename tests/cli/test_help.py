"""The help: by task, within 80 columns, and without flags that do nothing."""

import re

import pytest

from tenure.cli import commands
from tenure.cli.contents import GROUPS, UNUSED_BY
from tenure.model.operations import OPERATIONS
from tests.support.commands import every_command


@pytest.fixture(autouse=True)
def _columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def listed_flags(text):
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE))


def listed_commands(text):
    listing = text[text.index("Everyday commands:") : text.index("Options:")]
    return [line.split()[0] for line in listing.splitlines() if line.startswith(" ")]


def test_every_command_is_listed_once_even_if_it_has_no_group(lab, monkeypatch):
    monkeypatch.delitem(GROUPS, "Ansible")
    text = lab.cli("--help").stdout
    assert sorted(listed_commands(text)) == sorted(commands.application([]).commands)
    assert "\n  play " in text.partition("Other commands:")[2]


def test_the_overview_gives_each_command_one_line_and_starts_with_the_everyday_ones(lab):
    names = listed_commands(lab.cli("--help").stdout)
    grouped = [name for group in GROUPS.values() for name in group]
    assert names[: len(grouped)] == grouped
    assert names.index("create") < names.index("apply") < names.index("init")


def test_every_help_fits_80_columns(lab):
    paths = {words[:length] for words in every_command() for length in (0, 1, 2)}
    for path in paths - {("awx", "export")}:  # Its example must stay on one line, to be copied.
        shown = lab.cli(*path, "--help")
        assert (shown.status, max(map(len, shown.stdout.splitlines())) <= 80) == (0, True), path


def test_tenure_alone_fits_one_screen_and_leads_to_the_rest(lab):
    shown = lab.cli()
    assert (shown.status, len(shown.stdout.splitlines()) < 24) == (0, True)
    assert all(word in shown.stdout for word in ("create", "tenure demo", "tenure help"))


@pytest.mark.parametrize("path", ["", "create", "snapshot", "snapshot create"])
def test_help_is_the_same_as_the_help_option(lab, path):
    shown = lab.cli("help", *path.split())
    assert (shown.status, shown.stdout) == (0, lab.cli(*path.split(), "--help").stdout)
    assert shown.stdout.startswith(f"Usage: tenure {path}")


@pytest.mark.parametrize("line", ["create a", "create a --notes", "-- create a", "create -- a"])
def test_help_never_runs_a_command(lab, line):
    assert lab.cli("help", *line.split()).stdout.startswith("Usage:")
    assert lab.cluster.requests == []


def test_rare_options_and_filters_stand_apart(lab):
    usual, rare = lab.cli("help", "create").stdout.split("Less common options:")
    assert listed_flags(usual) >= {"--image", "--size", "--lease", "--dry-run"}
    assert listed_flags(rare) >= {"--vga", "--balloon", "--config"}
    assert "--tag" in listed_flags(lab.cli("help", "stop").stdout.split("Filters")[1])


@pytest.mark.parametrize("flag", UNUSED_BY)
def test_a_flag_without_effect_is_not_listed_and_still_parses(lab, flag):
    for path in UNUSED_BY[flag]:
        assert flag not in listed_flags(lab.cli("help", *path.split()).stdout), path
        value = ["x"] if flag in ("--as", "--config") else []
        assert lab.cli(*path.split(), flag, *value, "--help").status == 0, path


def test_yes_is_listed_wherever_a_question_can_come(lab):
    asking = {operation.command for operation in OPERATIONS.values() if operation.always_asks}
    for path in (*asking, "configure", "sync-keys", "ledger init", "ledger rebind"):
        assert "--yes" in listed_flags(lab.cli("help", *path.split()).stdout), path


@pytest.mark.parametrize(
    "line",
    [
        *("catalog", "quota", "jobs", "ssh-config", "schema site", "collection path", "logout"),
        *("audit list", "audit export", "audit verify", "audit head", "hosts --domain example.org"),
    ],
)
def test_an_unlisted_flag_really_changes_nothing(lab, line):
    lab.create("alice", "web1")
    plain = lab.cli(*line.split())
    for flag, typed in {"--quiet": "-q", "--verbose": "-vvvv"}.items():
        if any(f"{line} ".startswith(f"{path} ") for path in UNUSED_BY[flag]):
            assert lab.cli(*line.split(), typed) == plain
