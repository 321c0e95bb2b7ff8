"""The gate's help and suggestions name only what passes the gate."""

import re
import shlex

import pytest

from tenure.cli import commands
from tenure.cli.gate import allowed, wording
from tests.support.commands import every_command


def test_the_overview_lists_exactly_the_commands_that_pass(send):
    text = send("alice", "help").stdout
    assert text == send("alice", "--help").stdout
    assert "you are alice" in text
    assert max(map(len, text.splitlines())) <= 80
    listed = re.findall(r"^  ([a-z][\w-]+)  ", text, re.MULTILINE)
    assert set(listed) == {path.split()[0] for path in allowed.OPTIONS}
    assert not re.search("admin|completion", text, re.IGNORECASE)
    assert re.findall(r"^  (\w+)", send("alice", "help audit").stdout, re.MULTILINE) == ["list"]


@pytest.mark.parametrize("path", allowed.OPTIONS)
def test_a_commands_help_is_worded_for_the_gate(send, path):
    text = send("admin", f"help {path}").stdout
    assert text == send("admin", f"{path} -h").stdout
    assert text.startswith(f"Usage: ssh HOST {path} ")
    assert max(map(len, text.splitlines())) <= 80
    assert not re.search(r"(`|  )tenure [a-z]|[Aa]dmin", text)

    options = commands.application(path.split())
    for word in path.split():
        options = options.commands[word]
    open_ones = [p for p in options.params if p.opts[0] in allowed.OPTIONS[path]]
    spellings = {flag for p in open_ones for flag in (*p.opts, *p.secondary_opts)}
    assert set(re.findall(r"(?<!ssh)\s(--?[a-z][\w-]*)", text)) <= spellings
    for example in re.findall(r"^  ssh (?:-t )?HOST ([^<>\n]*)", text, re.MULTILINE):
        allowed.check(commands.application, shlex.split(example))


def test_the_gates_own_wording_is_for_things_that_exist():
    assert {*wording.COMMANDS, *wording.EXAMPLES} <= {*allowed.OPTIONS, "audit"}
    parameters = [p for command in every_command().values() for p in command.params]
    assert wording.PARAMETERS.keys() <= {n for p in parameters for n in (p.opts[0], p.metavar)}


def test_only_a_manager_is_shown_the_owner_option(lab, send):
    lab.set_site(managers={"web": ["carol"]})
    assert "--owner" in send("carol", "help create").stdout
    assert "--owner" not in send("alice", "help create").stdout


@pytest.mark.parametrize(
    ("line", "status", "ending"),
    [
        ("ls", 3, "Did you mean `ssh HOST list`?"),
        ("snapshot rm", 3, "Did you mean `ssh HOST snapshot delete`?"),
        ("help crate", 3, "Did you mean `ssh HOST create`?"),
        ("version", 3, "Did you mean `ssh HOST --version`?"),
        ("ssh web1", 3, "`ssh HOST ssh-config` prints the settings."),
        ("reconcil", 3, "See `ssh HOST help`."),
        ("doctr", 3, "See `ssh HOST help`."),
        ("release", 3, "Run `ssh HOST help` to see what the gate allows."),
        ("audit verfy", 3, "Use list. See `ssh HOST help audit`."),
        ("create a --memroy 2G", 2, "Did you mean --memory?"),
        ("create a --gatewy x", 2, "No such option: --gatewy. See `ssh HOST help create`."),
        ("list --confg x", 2, "No such option: --confg. See `ssh HOST help list`."),
        ("configure a --lease 3d", 2, "Use `ssh HOST renew`."),
        ("show", 2, "See `ssh HOST help show`."),
    ],
)
def test_suggestions(lab, send, line, status, ending):
    result = send("alice", line)
    assert (result.status, lab.cluster.requests) == (status, [])
    assert result.stderr.endswith(f"{ending}\n")


def test_not_even_an_admin_is_told_the_name_of_anothers_vm(lab, send):
    lab.create("alice", "secret1")
    assert "Did you mean secret1?" in send("alice", "show secrt1").stderr
    assert "secret1" not in send("admin", "show secrt1").stderr
