"""What a job asks of a cluster that is busy, or full of other people's guests."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import pytest

from tenure.clock import Clock
from tests.support.lab import SITE


def asked(lab, ending):
    return [r for r in lab.cluster.requests if r.method == "GET" and r.path.endswith(ending)]


def add_outsiders(lab, count):
    for n in range(count):
        lab.cluster.add_vm(100 + n, name=f"other-{n}", ipconfig0=f"ip=127.60.0.{50 + n}/24")


def reads_of_outsiders(lab):
    vmids = (int(request.path.split("/")[-2]) for request in asked(lab, "/config"))
    return Counter(vmid for vmid in vmids if vmid < 8000)


def test_a_running_task_is_followed_in_its_nodes_list_and_asked_once_it_has_left(lab):
    lab.cluster.tune(clone_seconds=0.5)
    lab.ok(lab.context("alice", clock=Clock()), "create", *"abcdef")
    assert [guest.status for guest in lab.guests().values()] == ["running"] * 6
    assert list(Counter(request.path for request in asked(lab, "/status")).values()) == [1] * 12


def test_tasks_are_followed_by_their_own_status_if_the_list_fails(lab):
    lab.cluster.tune(clone_seconds=0.2)
    lab.cluster.fail("GET", "*/tasks", 403, "Permission check failed", times=None)
    lab.create("alice", "web1")
    assert lab.guest("web1").status == "running"
    assert all(request.status == 200 for request in lab.cluster.writes)


def test_a_task_that_stays_on_the_list_after_its_end_is_not_waited_for(lab, monkeypatch):
    def with_ended_ones(proxmox, node):
        return proxmox.api.get("nodes", node, "tasks", source="all")

    monkeypatch.setattr("tenure.proxmox.client.Proxmox.running_tasks", with_ended_ones)
    lab.create("alice", "web1")
    assert lab.guest("web1").status == "running"
    assert lab.clock.skipped < 120


def test_a_task_that_is_missing_from_the_list_is_not_taken_for_ended(lab, monkeypatch):
    monkeypatch.setattr("tenure.proxmox.client.Proxmox.running_tasks", lambda *_: [])
    followed = Event()
    lab.cluster.after("GET", "*qmclone*/status", lambda _: followed.set())
    with ThreadPoolExecutor(1) as pool:
        with lab.cluster.hold_tasks("qmclone"):
            creating = pool.submit(lab.ok, lab.context("alice", clock=Clock()), "create", "web1")
            assert followed.wait(60)
            assert len(lab.cluster.writes) == 1
        creating.result()
    assert lab.guest("web1").status == "running"


@pytest.mark.parametrize("command", ["create web1", "apply batch.yml --yes"])
def test_a_command_reads_each_other_guest_once(lab, monkeypatch, command):
    monkeypatch.chdir(lab.folder)
    (lab.folder / "batch.yml").write_text("name: one\nvms: [{name: web1}]")
    add_outsiders(lab, 30)
    assert lab.cli(*command.split(), user="alice").status == 0
    assert reads_of_outsiders(lab) == dict.fromkeys(range(100, 130), 1)
    assert lab.row("web1").ip == "127.60.0.80"


def test_on_an_exclusive_network_a_second_create_takes_at_most_40_requests(lab):
    lab.set_site(networks={"dev": SITE["networks"]["dev"] | {"exclusive": True}})
    add_outsiders(lab, 60)
    lab.create("alice", "first")
    before = len(lab.cluster.requests)
    assert lab.cli("create", "web1", user="alice").status == 0
    assert len(lab.cluster.requests) - before <= 40
    assert lab.row("web1").ip == "127.60.0.111"


def test_an_address_of_another_guest_is_refused_until_that_guest_gives_it_up(lab):
    add_outsiders(lab, 1)
    lab.create("alice", "first")
    command = ("create", "web1", "--ip", "127.60.0.50", "--json")
    refused = lab.cli(*command, user="alice")
    assert (refused.status, refused.json["error"]["code"]) == (3, "address_taken")
    assert lab.row("web1") is None
    lab.cluster.set_config(100, ipconfig0="ip=127.60.0.9/24")
    assert lab.cli(*command, user="alice").status == 0
    assert lab.row("web1").ip == "127.60.0.50"


def test_a_plan_that_is_shown_has_the_address_that_the_vm_gets(lab):
    add_outsiders(lab, 3)
    shown = lab.cli("create", "web1", "--dry-run", "--json", user="alice").json["vms"][0]["ip"]
    assert shown == lab.create("alice", "web1").ip == "127.60.0.53"


def test_a_guest_whose_status_is_slow_holds_up_no_other(lab, monkeypatch):
    lab.ok("alice", "create", "web1", "web2")
    both_are_asked = Barrier(2)

    def power(*_):
        both_are_asked.wait(30)
        return "running"

    monkeypatch.setattr("tenure.proxmox.client.Proxmox.power", power)
    listed = lab.cli("list", "--json", user="alice").json["vms"]
    assert [vm["power"] for vm in listed] == ["running", "running"]
