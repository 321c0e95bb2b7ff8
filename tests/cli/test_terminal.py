"""What a person sees and answers, on a real pseudo-terminal."""

import os

import pexpect

from tests.support.lab import TENURE


def on_terminal(lab, line):
    environment = os.environ | {"TENURE_CONFIG": str(lab.config), "TERM": "xterm"}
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
        assert "- web1: delete (VMID 8000" in terminal.before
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
    header, name, rest, other = terminal.before.splitlines()
    assert (name, max(map(len, (header, rest, other))) <= 80) == (long_name, True)
    assert header.index("VMID") == rest.index("8000") == other.index("8001")
