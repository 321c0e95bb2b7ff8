"""Filters on the commands that change many VMs, `--unique`, and what `show` and `list` add."""

import re


def names(done):
    assert done.status == 0, done.stderr
    return [vm["name"] for vm in done.json["vms"]]


def test_node_and_image_choose_vms_for_each_command(lab):
    lab.create("alice", "web1", node="pve1")
    lab.create("alice", "web2", node="pve2")
    lab.create("alice", "box", node="pve1", image="alpine")
    lab.create("bob", "other", node="pve1")
    for words in (
        ["reboot"],
        ["sync-keys"],
        ["snapshot", "create", "--name", "clean"],
        ["snapshot", "rollback", "--name", "clean"],
        ["snapshot", "delete", "--name", "clean"],
        ["transfer", "--to", "carol"],
    ):
        filters = ("--node", "pve1", "--image", "debian-13")
        assert names(lab.cli(*words, *filters, "--yes", "--json", user="alice")) == ["web1"]
    assert {name for name, vm in lab.rows().items() if vm.owner == "carol"} == {"web1"}


def test_the_node_is_the_one_that_the_guest_is_on_now(lab):
    lab.cluster.migrate(lab.create("alice", "web1", node="pve1").vmid, "pve2")
    assert not lab.ok("alice", "stop", "web1", filter={"node": "pve1"}).changed
    assert not lab.ok("alice", "stop", "web1", filter={"image": "alpine"}).changed
    assert names(lab.cli("stop", "--node", "pve2", "--json", user="alice")) == ["web1"]
    assert lab.guest("web1").status == "stopped"


def test_a_snapshot_is_named_once(lab):
    lab.create("alice", "web1", tags="a")
    for words in (
        ["rollback", "--tag", "a"],
        ["create", "clean", "--tag", "a"],
        ["create", "web1", "one", "--name", "two"],
    ):
        assert lab.cli("snapshot", *words, "--yes", user="alice").status == 2
    assert lab.client("alice").list_snapshots("web1") == []


def test_unique_makes_another_vm_each_time(lab):
    for _ in range(2):
        assert lab.cli("create", "ci.example.org", "--unique", user="alice").status == 0
    assert [bool(re.fullmatch(r"ci-\w{8}\.example\.org", name)) for name in lab.rows()] == [
        True
    ] * 2


def test_show_has_the_use_and_the_template(lab):
    vmid = lab.create("alice", "web1").vmid
    lab.cluster.set_usage(vmid, cpu=0.255, mem=300 * 2**20, netin=5, netout=7, uptime=90000)
    (vm,) = lab.cli("show", "web1", "--json", user="alice").json["vms"]
    assert (vm["template"], [*vm["usage"].values()]) == (9000, [90000, 25.5, 300, 5, 7])
    assert "1 day, 1:00:00" in lab.cli("show", "web1", user="alice").stdout
    lab.ok("alice", "stop", "web1")
    assert lab.cli("show", "web1", "--json", user="alice").json["vms"][0]["usage"] is None


def test_list_shows_the_node_to_admins_only(lab):
    lab.create("alice", "web1", node="pve2")
    assert "pve2" in lab.cli("list", "--all").stdout
    assert "pve2" not in lab.cli("list", user="alice").stdout
