"""What `ssh-config` and `play` leave out or refuse. No guest answers here."""

import pytest

from tenure.launcher.playhosts import hosts_for
from tenure.lifecycle.execution import jobs
from tenure.provision import hostkeys
from tests.support.lab import ME, public_key

pytestmark = pytest.mark.usefixtures("silent")


def test_a_playbook_gets_no_vm_without_an_address(lab):
    lab.create("alice", "dc1.example.org", ip="dhcp")
    lab.create("alice", "plain", ip="dhcp")

    hosts = hosts_for(lab.context("alice"))

    assert (hosts.variables, len(hosts.warnings)) == ({}, 2)


def test_a_team_mates_dotted_name_gets_a_block_only_when_named(lab):
    lab.create("alice", "git.example.org", team="web")
    lab.create("alice", "shared", team="web")
    lab.create("carol", "own.example.org")

    unasked = lab.cli("ssh-config", "--json", user="carol").json
    named = lab.cli("ssh-config", "git.example.org", "--json", user="carol").json

    assert unasked["hosts"].keys() == {"shared", "own.example.org"}
    assert ["git.example.org" in warning for warning in unasked["warnings"]] == [True]
    assert named["hosts"].keys() == {"git.example.org"}


def test_host_keys_are_not_forgotten_while_a_job_has_the_vm(lab):
    context, key = lab.context(ME), public_key("host")
    vm = hostkeys.pin(context, context.origin, lab.create(ME, "web1").replace(host_keys=key))
    job = jobs.begin(context, jobs.draft(context, "provision", "none"), ["web1"])
    with lab.ledger.write() as db:
        db.jobs.claim(job.id, vm.id)

    busy = lab.cli("ssh-config", "web1", "--forget-host-key", "--json").json
    assert (busy["error"]["code"], lab.row("web1").host_keys) == ("busy", key)

    lab.lapse_claims()
    done = lab.cli("ssh-config", "web1", "--forget-host-key", "--json").json
    assert (done["changed"], lab.row("web1").host_keys) == (True, None)


@pytest.mark.parametrize("options", ["-bK", "-vvk", "-CDJ", "--ste", "--vault-id dev@prompt"])
def test_an_option_that_prompts_is_refused_however_it_is_spelt(lab, options):
    (playbook := lab.folder / "site.yml").write_text("[]")

    result = lab.cli("play", playbook, "--", *options.split())

    assert (result.status, "cannot ask" in result.stderr) == (2, True)


def test_a_playbook_that_asks_is_ended_unless_it_is_given_the_answer(lab):
    playbook = lab.folder / "site.yml"
    playbook.write_text("[{hosts: localhost, gather_facts: false, vars_prompt: [{name: kind}]}]")

    asked = lab.process("play", playbook)

    assert (asked.status, "asks for kind" in asked.stderr) == (1, True)
    assert lab.process("play", playbook, "--", "-ekind=ok").status == 0


def test_only_the_host_that_failed_has_an_error(lab):
    lab.create("bob", "web1")
    lab.create("bob", "web2")
    playbook = lab.folder / "site.yml"
    task = "{assert: {that: inventory_hostname == 'web2'}}"
    playbook.write_text(f"[{{hosts: all, gather_facts: false, tasks: [{task}]}}]")

    failed, passed = lab.process("play", playbook, "--json", user="bob").json["vms"]

    assert (failed["error"]["code"], passed["error"]) == ("play_failed", None)
