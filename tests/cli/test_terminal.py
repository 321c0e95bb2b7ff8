"""What a person sees and answers, on a real pseudo-terminal."""

import os
import re

import pexpect
import pytest

from tests.support.lab import TENURE

COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def on_terminal(lab, line, **environment):
    usual = {"TENURE_CONFIG": str(lab.config), "TERM": "xterm", "NO_COLOR": ""}
    environment = os.environ | usual | environment
    return pexpect.spawn(str(TENURE), line.split(), env=environment, encoding="utf-8", timeout=120)


def ended(terminal):
    terminal.expect(pexpect.EOF)
    terminal.close()
    return terminal.exitstatus


def test_delete_shows_its_plan_and_waits_for_a_yes(lab):
    lab.create("alice", "web1")
    for answer, status, left in (("", 1, 1), ("y", 0, 0)):
        terminal = on_terminal(lab, "delete web1 --as alice")
        terminal.expect_exact("[y/N]")
        assert "\x1b[31m-\x1b[0m web1: delete (VMID 8000" in terminal.before
        terminal.sendline(answer)
        assert (ended(terminal), len(lab.guests())) == (status, left)


def test_apply_names_the_steps_that_it_will_run_before_it_asks(lab):
    (lab.folder / "secret").write_text("a provisioning secret")
    lab.set_site(provision={"secret_file": "secret", "steps": {"greet": {"role": "greet"}}})
    (lab.folder / "lab.yml").write_text("{name: lab, vms: [{name: web1, provision: greet}]}")
    terminal = on_terminal(lab, f"apply {lab.folder}/lab.yml")
    terminal.expect_exact("[y/N]")
    assert "provision: greet" in terminal.before
    terminal.sendline("n")
    assert (ended(terminal), lab.guests()) == (1, {})


def test_a_password_is_asked_for_unseen_and_a_near_end_is_mentioned(lab):
    terminal = on_terminal(lab, "create web1 --password --lease 1d --as alice")
    for prompt in ("Password", "Again"):
        terminal.expect(prompt)
        terminal.sendline("hunter2")
    assert ended(terminal) == 0
    assert "hunter2" not in terminal.before
    assert "tenure renew web1" in terminal.before
    assert any(write.params.get("cipassword") == "hunter2" for write in lab.cluster.writes)


def test_one_long_name_does_not_fold_every_row(lab):
    long_name = "a-rather-long-host-name.dev.lab.internal"
    for name in (long_name, "web1"):
        lab.create("alice", name, lease="30d")
    terminal = on_terminal(lab, "list --all")
    assert ended(terminal) == 0
    header, name, rest, other = COLOUR.sub("", terminal.before).splitlines()
    assert (name, max(map(len, (header, rest, other))) <= 80) == (long_name, True)
    assert header.index("VMID") == rest.index("8000") == other.index("8001")


def shown(lab, line, **environment):
    terminal = on_terminal(lab, line, **environment)
    ended(terminal)
    return terminal.before


def test_states_have_colours_and_the_columns_stay_aligned(lab):
    lab.create("alice", "running")
    lab.create("alice", "web2", power="stopped")
    text = shown(lab, "list --as alice")
    assert re.findall(r"\x1b\[(\d+)m(\w+)\x1b", text) == [("32", "running"), ("2", "stopped")]
    assert COLOUR.sub("", text).splitlines() == lab.cli("list", user="alice").stdout.splitlines()


@pytest.mark.parametrize(
    ("flag", "environment"), [("", {"NO_COLOR": "1"}), ("", {"TERM": "dumb"}), ("--json", {})]
)
def test_colour_can_be_switched_off(lab, flag, environment):
    for line in ("create web1", "show nothing"):
        text = shown(lab, f"{line} {flag}", **environment)
        assert line.split()[1] in text
        assert not COLOUR.search(text)


def test_a_pipe_gets_no_colour(lab):
    lab.create("alice", "web1")
    result = lab.process("list", "--all", env={"TERM": "xterm", "FORCE_COLOR": "1"})
    assert ("running" in result.stdout, "\x1b" in result.stdout) == (True, False)


def test_the_gate_honours_no_color(lab):
    sshd = {"SSH_ORIGINAL_COMMAND": "show a", "SSH_CONNECTION": "127.0.0.1 1 127.0.0.1 22"}
    line = f"gate alice --config {lab.config}"
    assert shown(lab, line, **sshd).startswith("\x1b[31mtenure:\x1b[0m ")
    assert shown(lab, line, **sshd, NO_COLOR="1").startswith("tenure: ")


def test_a_suggested_command_is_not_broken_across_lines(lab):
    assert "`tenure snapshot rollback`" in shown(lab, "restore", COLUMNS="80")


def test_users_text_brings_no_colour_of_its_own(lab):
    lab.create("alice", "web1", notes="\x1b[35m[red]x")
    assert "\\x1b[35m[red]x" in shown(lab, "show web1")
    assert "\x1b[35m" not in shown(lab, "\x1b[35m")


def test_many_vms_are_all_named_before_the_question(lab):
    lab.ok("alice", "create", *({"name": f"web{n}", "tags": "lab"} for n in range(1, 8)))
    terminal = on_terminal(lab, "delete --tag lab --as alice", NO_COLOR="1")
    terminal.expect_exact("[y/N]")
    assert terminal.before.startswith("- web1 … web7 (7 VMs): delete")
    terminal.sendline("y")
    assert (ended(terminal), lab.guests()) == (0, {})
    assert "web1 … web7 (7 VMs) starting the job" in terminal.before
    assert "web1 … web7 (7 VMs): deleted" in terminal.before
