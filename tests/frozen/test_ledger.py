"""What the release stored opens whole, and commands on it answer as they did."""

import json
from urllib.parse import unquote

import pytest

from tests.frozen import release
from tests.support.lab import BOTH_DATABASES, public_key
from tests.support.postgres import PASSWORD

SCENARIOS = sorted(path.stem for path in (release.FIXTURES / "scenarios").glob("*.json"))
ENTRIES = [json.loads(line) for line in release.text("audit.jsonl").splitlines()]


def verify(lab):
    return lab.cli("audit", "verify", "--head", release.text("checkpoint").strip())


def assert_chain_is_whole(lab):
    verified = verify(lab)
    assert verified.status == 0, verified
    assert release.audit_entries(lab)[: len(ENTRIES)] == ENTRIES


@BOTH_DATABASES
@pytest.mark.parametrize("name", SCENARIOS)
def test_commands_do_what_the_release_did(frozen, name):
    scenario = release.data(f"scenarios/{name}.json")
    for step in scenario["steps"]:
        found = release.run(frozen, step)
        expected = {"exit": step["exit"], "json": step["json"]}
        assert release.differences(expected, found) == [], (step["command"], found["json"]["error"])
    assert release.differences(scenario["guests"], release.guests(frozen)) == []
    added = release.audit_entries(frozen)[len(ENTRIES) :]
    assert release.missing_entries(scenario["audit"], added) == []
    assert_chain_is_whole(frozen)


@BOTH_DATABASES
def test_old_artifacts_are_still_checked(frozen):
    assert_chain_is_whole(frozen)
    artifact = frozen.state_dir / "artifacts" / ENTRIES[0]["job"] / "progress.jsonl"
    artifact.write_text(artifact.read_text() + "\n")
    verified = verify(frozen)
    assert verified.status == 4
    assert str(artifact) in verified.stdout + verified.stderr


def test_the_old_ledger_moves_to_postgresql(frozen, postgres):
    url, password = postgres.new_database(), frozen.folder / "ledger-password"
    password.touch(mode=0o600)
    password.write_text(PASSWORD)
    frozen.set_site(ledger_password_file=password.name)
    copied = frozen.cli("ledger", "copy", url)
    assert copied.status == 0, copied.stderr
    frozen.set_site(ledger=url)
    assert_chain_is_whole(frozen)
    listing = release.data("scenarios/reading.json")["steps"][0]
    assert release.differences(listing["json"], release.run(frozen, listing)["json"]) == []


def test_the_secret_still_gives_the_key_that_the_guest_has(frozen):
    """New keys replace every key of a guest but the one that tenure derives for it."""
    key, new = release.data("provisioning-key.json"), public_key("new")
    result = frozen.cli("configure", key["vm"], "--ssh-key", new, "--yes", user="alice")
    assert result.status == 0, result.stderr
    installed = unquote(frozen.cluster.guest(key["vmid"]).config["sshkeys"]).splitlines()
    assert sorted(installed) == sorted([new, key["public_key"]])
