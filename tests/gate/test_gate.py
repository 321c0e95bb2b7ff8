"""The gate's rules, in this process. test_sshd.py has the real thing."""

import shlex
from unittest import mock

import pytest

from tenure.cli import commands
from tenure.cli.gate import allowed
from tests.support.lab import public_key

BATCH = "name: lab\nvms:\n  - {name: lab1}\n"


def refusals(lab):
    return [(e["actor"], e["source"]) for e in lab.audit() if e["outcome"] == "refused"]


def test_a_user_takes_a_vm_through_its_life(lab, send):
    for line in (
        "create web1 --size small --notes 'two words; $(id)'",
        "tenure configure web1 --cores 2 -y",
        "snapshot create web1 first",
        "snapshot list web1",
        "snapshot rollback web1 first --yes",
        "snapshot delete web1 first",
        "stop web1 --force",
        "start --state stopped",
        "renew web1 --lease 3d",
        *("list -q", "show web1", "quota", "catalog", "jobs --limit 2", "audit list --vm web1"),
        *("ssh-config", "report"),
    ):
        result = send("alice", line)
        assert result.status == 0, (line, result.stderr)

    assert "two words; $(id)" in lab.guest("web1").config["description"]
    assert send("alice", "transfer web1 --to bob").status == 0
    assert send("bob", "delete web1 --yes").status == 0
    assert lab.guests() == {}
    assert {(e["actor"], e["source"]) for e in lab.audit()} == {("alice", "gate"), ("bob", "gate")}


def test_keys_passwords_and_batches_come_as_input(lab, send):
    key = public_key("laptop")

    assert send("bob", "create web1 --ssh-key -", key).status == 0
    assert send("bob", "create web2 --password-file -", "a-password\n").status == 0
    assert send("bob", "plan -", BATCH).status == 4
    assert send("bob", "apply - --yes", BATCH).status == 0
    assert lab.row("lab1").owner == "bob"
    assert send("bob", "destroy - --yes", BATCH).status == 0

    assert key.split()[1][-20:].replace("+", "%2B").replace("/", "%2F") in str(
        lab.guest("web1").config["sshkeys"]
    )
    assert "cipassword" in lab.guest("web2").config
    assert set(lab.rows()) == {"web1", "web2"}


@pytest.mark.parametrize(
    "line",
    [
        *("", "bash", "sh -c id", "list;id", "scp -t .", "internal-sftp", "\x1b[2J\udcff"),
        *("play x.yml", "ssh web1", "inventory --list", "init", "doctor", "demo", "ee build"),
        *("gate bob", "awx export", "ledger backup x", "reap", "reconcile", "adopt 100"),
        *("release web1", "audit prune", "audit export", "audit verify", "collection path"),
        *("--install-completion", "-- ssh web1", "snapshot -- ../ssh"),
        *("list --as bob", "list --as=bob", "list --all", "list --owner bob", "quota --all"),
        *("list --config tenure.yml", "list --config=tenure.yml", "list -v", "list -qvvvv"),
        *("create x --owner bob", "create x --option a=b", "audit list --user bob"),
        *("create x --ssh-key {token}", "create x --password-file {token}"),
        *("apply {token}", "plan {token}", "destroy {token}", "create x --dry-run --ssh-key ~"),
        *("report --html {token}", "help reap", "help audit prune", "ls", "snapshot ls"),
    ],
    ids=ascii,
)
def test_everything_else_is_refused_and_audited_even_for_an_admin(lab, send, line):
    result = send("admin", line.format(token=lab.folder / "token"))

    assert result.status == 3, result.stderr
    assert refusals(lab) == [("admin", "gate")]
    assert lab.cluster.requests == []
    assert lab.cluster.token_secret not in result.stdout + result.stderr
    assert "\x1b" not in result.stderr


def test_a_vm_cannot_be_given_to_a_made_up_name(lab, send):
    vm = lab.create("alice", "web1")

    assert send("alice", "transfer web1 --to nobody-at-all").status == 3

    assert (lab.row("web1"), refusals(lab)) == (vm, [("alice", "gate")])


def test_the_value_of_an_option_is_not_taken_for_an_option(lab, send):
    assert send("alice", "create web1 --notes --as").status == 0
    assert "--as" in lab.guest("web1").config["description"]


def test_an_option_is_closed_until_it_is_listed(lab, send):
    with mock.patch.dict(allowed.OPTIONS, stop=allowed.OPTIONS["stop"] - {"--force"}):
        assert send("alice", "stop web1 --force --json").json["error"]["code"] == "gate"


@pytest.mark.parametrize("path", allowed.OPTIONS)
def test_every_listed_command_and_option_exists(path):
    command = commands.application(path.split())
    for word in path.split():
        command = command.commands[word]

    assert allowed.OPTIONS[path] <= {p.opts[0] for p in command.params}


@pytest.mark.parametrize("user", ["bob", "admin"])
def test_nobody_sees_or_touches_anothers_vm(lab, send, user):
    send("alice", "create secret1")
    vm, job = lab.row("secret1"), lab.audit()[0]["job"]
    before = lab.guest("secret1")

    for line in ("delete {} -y", "stop {}", "show {}", "renew {}", "transfer {} --to bob"):
        assert {send(user, line.format(label)).status for label in (vm.name, vm.vmid)} == {3}
    assert send(user, f"jobs {job}").status == 3
    assert send(user, "apply - -y", BATCH.replace("lab1", "lab1, owner: alice")).status == 3

    assert (lab.rows(), lab.guest("secret1")) == ({"secret1": vm}, before)
    for line in ("list", "jobs", "report", "ssh-config", "quota", "audit list --outcome ok"):
        result = send(user, line)
        assert result.status == 0
        assert "secret1" not in result.stdout + result.stderr


def test_a_batch_cannot_name_a_password_file(lab, send):
    batch = BATCH.replace("lab1", f"lab1, password_file: {lab.folder / 'token'}")

    assert send("bob", "apply - --yes", batch).status == 2
    assert lab.guests() == {}


def test_the_hosts_own_keys_are_never_installed(lab, send):
    with mock.patch("tenure.api.client.local_public_keys", return_value=[public_key("host")]):
        assert send("dave", "create web1").status == 0

    assert "sshkeys" not in lab.guest("web1").config


def test_what_the_client_puts_in_the_environment_is_ignored(lab, send):
    sent = {"TENURE_LEDGER": "not a ledger", "USER": "bob"}

    assert send("alice", "create web1", **sent).status == 0
    assert lab.row("web1").owner == "alice"


@pytest.mark.parametrize("line", ["create 'web1", "list --no-such-flag", "create"])
def test_a_mistake_is_bad_input(send, line):
    assert send("alice", line).status == 2


def test_authorized_keys_bind_each_key_to_its_user_and_this_site(lab):
    lines = lab.cli("gate", "--authorized-keys").stdout.splitlines()

    for line, user in zip(lines, ("alice", "bob", "carol"), strict=True):
        options, command, key = line.split('"')
        assert options == "restrict,pty,command="
        assert shlex.split(command)[-5:] == ["gate", user, "--config", str(lab.config), "--listed"]
        assert key == f" {public_key(user)} {user}"


def test_a_key_that_two_users_share_is_an_error(lab):
    lab.set_site(users={"bob": {"ssh_keys": [public_key("alice")]}})

    result = lab.cli("gate", "--authorized-keys", "--json")

    assert (result.status, result.json["error"]["code"]) == (2, "shared_key")


def test_an_unclosed_quote_is_answered_in_json_if_that_was_asked(send):
    result = send("alice", "list --json 'x")

    assert (result.status, result.json["error"]["code"]) == (2, "usage")
