"""A near miss gets a suggestion, and nothing is run."""

import pytest

from tenure.cli import commands, suggestions
from tests.support.commands import every_command


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        *((f"{word} web1", "`tenure delete`") for word in ("rm", "remove", "delte", "DELETE")),
        *((word, "`tenure list`") for word in ("ls", "lsit", "ps")),
        *((word, "`tenure stop`") for word in ("shutdown", "poweroff", "sotp")),
        *((word, "`tenure reboot`") for word in ("restart", "restrat")),
        *((word, "`tenure create`") for word in ("new", "crate")),
        *((word, "`tenure configure`") for word in ("resize", "conf")),
        ("status", "`tenure list` or `tenure show`"),
        ("info", "`tenure show`"),
        ("shh", "`tenure ssh`"),
        ("extend", "`tenure renew`"),
        ("restore", "`tenure undelete` or `tenure snapshot rollback`"),
        ("rollback", "`tenure snapshot rollback`"),
        ("logs", "`tenure jobs` or `tenure audit list`"),
        ("whoami", "`tenure quota`"),
        ("version", "`tenure --version`"),
        ("snapshots", "`tenure snapshot list`"),
        ("hlep", "`tenure help`"),
        ("help crate", "`tenure create`"),
        ("snapshot ls", "`tenure snapshot list`"),
        ("snapshot rolback", "`tenure snapshot rollback`"),
        ("snapshot help", "`tenure help snapshot`"),
        ("create a --memroy 2G", "--memory"),
        ("create a --ram=2G", "--memory"),
        ("create a --cpus 2", "--cores"),
        ("delete web1 -f", "--yes"),
        ("stop web1 -f", "--force"),
        ("list -json", "--json"),
        ("--verison", "--version"),
    ],
)
def test_a_near_miss(lab, line, hint):
    result = lab.cli(*line.split())
    assert (result.status, result.stdout, lab.cluster.requests) == (2, "", [])
    assert result.stderr.endswith(f" Did you mean {hint}?\n")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("xylophone", "No such command: xylophone. See `tenure help`."),
        ("snapshot", "snapshot needs a command. Use create, list, rollback or delete."),
        ("snapshot web1", "No such command: snapshot web1. Use create, list"),
        ("start a --yse", "No such option: --yse. See `tenure help start`."),
        ("create --name a", "`tenure create NAME`"),
        ("list web1", "Too many arguments: web1. To see one VM, use `tenure show`."),
        ("destroy web1", "For one VM, use `tenure delete web1`."),
        ("list --state runing", "Did you mean running?"),
        ("create a --image debain-13", "Did you mean debian-13?"),
        ("create a --size smal", "Did you mean small?"),
    ],
)
def test_other_mistakes_say_what_to_do(lab, line, said):
    result = lab.cli(*line.split())
    assert (result.status, lab.cluster.writes) == (2, [])
    assert said in result.stderr


def test_the_value_of_a_mistyped_option_is_not_repeated(lab):
    assert "hunter2" not in lab.cli("create", "a", "--pasword=hunter2").stderr


def test_the_words_of_other_tools_lead_to_real_commands_and_options():
    program, leaves = commands.application([]), every_command()
    flags = {flag for c in (program, *leaves.values()) for p in c.params for flag in p.opts}
    assert suggestions._COMMAND_WORDS.keys() <= {"help", *flags, *map(" ".join, leaves)}
    assert suggestions._SUBCOMMAND_WORDS.keys() <= {words[-1] for words in leaves}
    assert suggestions._OPTION_WORDS.keys() <= flags


def test_a_mistyped_vm_is_looked_for_among_the_callers_own_only(lab):
    lab.create("alice", "shop1")
    for line in ("show shpo1", "delete shop-01 --yes", "console shop", "ssh shp1"):
        result = lab.cli(*line.split(), user="alice")
        assert (result.status, "Did you mean shop1?" in result.stderr) == (3, True), line
        assert "shop1" not in lab.cli(*line.split(), user="bob").stderr
    assert list(lab.rows()) == ["shop1"]
    assert "Did you mean" not in str(lab.audit())


def test_a_vm_with_another_number_is_no_typo(lab):
    lab.create("alice", "web1")
    assert "web1" not in lab.cli("delete", "web2", "--yes", user="alice").stderr


def test_undelete_looks_in_the_trash(lab):
    lab.set_site(trash="24h")
    lab.create("alice", "shop")
    lab.ok("alice", "delete", "shop")
    assert "Did you mean shop?" in lab.cli("undelete", "shpo", user="alice").stderr


@pytest.mark.parametrize(
    ("line", "reserved"),
    [
        ("create a", "web-image"),
        ("create a --image web-imag", "web-image"),
        ("create a --image debian-13 --size hug", "huge"),
        ("create a --image debian-13 --network dm", "dmz"),
        ("configure {vm} --size hug", "huge"),
        ("configure {vm} --network dm", "dmz"),
        ("rebuild {vm} --image zzz", "web-image"),
    ],
)
def test_only_what_is_in_the_callers_catalog_is_suggested(lab, line, reserved):
    for user in ("alice", "bob"):
        lab.create(user, user)
    lab.set_site(
        defaults=None,
        images={"web-image": {"template": 9000, "allow": ["@web"]}},
        sizes={"huge": {"cores": 8, "allow": ["@web"]}},
    )
    member, other = (lab.cli(*line.format(vm=u).split(), user=u) for u in ("alice", "bob"))
    assert (member.status, reserved in member.stderr) == (2, True)
    assert (other.status, reserved in other.stderr) == (2, False)
