"""Many like VMs are printed as a few lines, and nothing that matters is lost."""

import random
import re

import pytest

from tenure.cli import folding
from tests.support.lab import public_key

NAMES = [f"web-{number:02}" for number in range(1, 9)]


@pytest.mark.parametrize(
    ("names", "folded"),
    [
        ("web-01 web-03 web-02", "web-01 … web-03"),
        ("a1 a2", "a1, a2"),
        ("a1 a2 a3 a5 a6 a7 db", "a1 … a3, a5 … a7, db"),
        ("a8 a9 a10", "a8 … a10"),
        ("a1 a02 a3", "a1, a02, a3"),
        ("a1 a2 a2 a3", "a1, a2, a2, a3"),
        ("a1.lab2.org a2.lab2.org a3.lab2.org", "a1.lab2.org … a3.lab2.org"),
        ("10.0.0.254 10.0.0.255 10.0.1.0", "10.0.0.254, 10.0.0.255, 10.0.1.0"),
    ],
)
def test_ranges(names, folded):
    assert folding.ranges(names.split()) == folded


def test_ranges_give_back_exactly_the_names():
    pool = [f"{stem}{n:0{width}}" for stem in ("a", "b-") for width in (1, 3) for n in range(120)]
    for seed in range(50):
        names = random.Random(seed).sample(pool, seed * 9 + 1)
        found = []
        for item in folding.ranges(names).split(", "):
            stem, first, last = re.fullmatch(r"(\D+)(\d+)(?: … \1(\d+))?", item).groups()
            numbers = range(int(first), int(last or first) + 1)
            found += [f"{stem}{number:0{len(first)}}" for number in numbers]
        assert sorted(found) == sorted(names)


def test_warnings_that_differ_in_one_word_become_one():
    texts = [f"No VM {name}. It is skipped." for name in NAMES]
    assert folding.sentences([*texts, "Another.", *["The same."] * 6], fold=True) == [
        "No VM web-01 … web-08. It is skipped. (8 times)",
        "Another.",
        "The same. (6 times)",
    ]
    assert folding.sentences(texts[:5], fold=True) == texts[:5]
    assert folding.sentences(texts, fold=False) == texts


def test_a_plan_folds_like_vms_and_shows_the_one_that_differs(lab):
    vms = [*(f"{{name: {name}}}" for name in NAMES), "{name: web-09, cores: 2}"]
    batch = f"{{name: lab, vms: [{', '.join(vms)}]}}"
    lines = lab.cli("plan", "-", stdin=batch, user="alice").stdout.splitlines()
    assert lines[0] == "+ web-01 … web-08 (8 VMs): create"
    assert re.fullmatch(r"    VMIDs 8000 … 8007 on pve.*; owner alice", lines[1])
    assert "    ip: 127.60.0.50 … 127.60.0.57" in lines
    assert [line.split(":")[0] for line in lines if line.startswith("+")][1:] == ["+ web-09"]
    assert "9 to create. Add -v to see each VM." in lines

    unfolded = lab.cli("plan", "-", "-v", stdin=batch, user="alice").stdout
    assert (unfolded.count(": create ("), "…" in unfolded) == (9, False)
    assert len(lab.cli("plan", "-", "--json", stdin=batch).json["vms"]) == 9


def test_a_class_folds_although_each_person_has_other_keys(lab):
    keys = {f"s{number}": [public_key(f"s{number}")] for number in range(1, 8)}
    keys["s7"].append(public_key("one more"))
    lab.set_site(users={user: {"ssh_keys": keys[user]} for user in keys}, teams={"lab": [*keys]})
    batch = "{name: lab, vms: [{name: 'vm-{user}', for_each: '@lab'}]}"
    many, one = lab.cli("plan", "-", stdin=batch).stdout.split("+ vm-s7: create")
    assert many.startswith("+ vm-s1 … vm-s6 (6 VMs): create")
    assert ("owners s1 … s6" in many, "ssh_keys: 1 key for each owner" in many) == (True, True)
    assert re.search(r"ssh_keys: \.\.\.\S+, \.\.\.", one)


def test_a_few_vms_are_not_folded(lab):
    result = lab.cli("create", *NAMES[:5])
    assert result.stdout.count(": created as ") == result.stderr.count(": cloning") == 5


def test_results_and_progress_fold_but_passwords_do_not(lab):
    result = lab.cli("create", *NAMES, "--generate-password", user="alice")
    lines = result.stdout.splitlines()
    assert lines[0] == "web-01 … web-08 (8 VMs): created, running"
    assert lines[2:4] == ["  addresses 127.60.0.50 … 127.60.0.57", "  ssh debian@<address>"]
    assert [line.split(": password")[0] for line in lines[4:]] == NAMES
    assert result.stderr.count(": cloning") == 1
    assert "8 of 8 VMs done" in result.stderr


def test_a_deletion_names_exactly_its_vms_and_sets_anothers_apart(lab):
    lab.ok("alice", "create", *NAMES)
    lab.create("bob", "web-09")
    names = [name for name in [*NAMES, "web-09"] if name != "web-04"]
    lines = lab.cli("delete", *names, "--dry-run").stdout.splitlines()
    assert lines[0] == "- web-01 … web-03, web-05 … web-08 (7 VMs): delete"
    assert lines[1].startswith("    VMIDs 8000 … 8002, 8004 … 8007 on ")
    assert re.fullmatch(r"- web-09: delete \(VMID 8008 on pve\d, owner bob\)", lines[2])


def test_a_rebuild_still_says_that_the_boot_disk_goes(lab):
    lab.ok("alice", "create", *NAMES)
    text = lab.cli("rebuild", *NAMES, "--dry-run").stdout
    assert text.startswith("~ web-01 … web-08 (8 VMs): rebuild, with a restart\n")
    assert re.search(r"boot_disk: .*vm-<VMID>-disk.* -> new", text)


def test_each_distinct_failure_and_warning_is_shown_once(lab):
    lab.ok("alice", "create", *({"name": name, "node": "pve2"} for name in NAMES))
    lab.create("alice", "db", node="pve3")
    assert lab.cli("undelete", *NAMES).stderr.count("warning: web-01 … web-08 (8 VMs): ") == 1
    lab.cluster.set_online("pve2", False)
    lab.cluster.fail_task("qmshutdown", "a broken disk")
    lab.cluster.fail_task("qmstop", "a broken disk")
    result = lab.cli("stop", *NAMES, "db")
    many, one = (line for line in result.stderr.splitlines() if line.startswith("tenure:"))
    assert result.status == 1
    assert many.startswith("tenure: web-01 … web-08 (8 VMs): ")
    assert "a broken disk" not in many
    assert (one.startswith("tenure: db: "), "a broken disk" in one) == (True, True)
    assert lab.cli("stop", *NAMES, "db", "-v").stderr.count("tenure: web-") == 8


def test_a_range_can_be_printed_in_ascii(lab):
    result = lab.process("create", *NAMES, "--dry-run", env={"PYTHONIOENCODING": "ascii"})
    assert result.stdout.startswith("+ web-01 ... web-08 (8 VMs): create")


def test_a_rebuild_names_every_snapshot_that_it_destroys(lab):
    lab.ok("alice", "create", *NAMES)
    for snapshot in ("before-the-first-upgrade-of-all", "before-the-second-upgrade-of-all"):
        lab.ok("alice", "snapshot", *NAMES, snapshot=snapshot)
    lab.ok("alice", "snapshot", "web-05", snapshot="thesis")
    text = lab.cli("rebuild", *NAMES, "--discard-snapshots", "--dry-run").stdout
    many, one = text.split("~ web-05: rebuild")
    assert ("before-the-second-upgrade-of-all" in many, "thesis" in many) == (True, False)
    assert "thesis" in one


def test_a_live_vm_does_not_hide_among_those_that_are_destroyed_from_the_trash(lab):
    lab.set_site(trash="1d")
    lab.ok("alice", "create", *NAMES)
    lab.ok("alice", "delete", *NAMES[:-1])
    lines = lab.cli("delete", *NAMES, "--now", "--dry-run").stdout.splitlines()
    assert lines[0] == "- web-01 … web-07 (7 VMs): delete, from the trash"
    assert lines[2].startswith("- web-08: delete (VMID ")
