"""`exclusive`: a create reads only the outside guests that it has never seen."""

import pytest

from tests.support.lab import SITE


@pytest.fixture(autouse=True)
def exclusive(lab):
    lab.set_site(networks={"dev": SITE["networks"]["dev"] | {"exclusive": True}})
    lab.cluster.grant("/vms", "VM.Audit")


def outsider(lab, vmid, name, last_byte):
    lab.cluster.add_vm(vmid, name=name, ipconfig0=f"ip=127.60.0.{last_byte}/24")


def read_by_create(lab, name, **fields):
    before = len(lab.cluster.requests)
    lab.create("alice", name, **fields)
    paths = [request.path for request in lab.cluster.requests[before:]]
    return {vmid for vmid in (100, 101) if any(f"/{vmid}/config" in path for path in paths)}


def test_a_create_reads_a_guest_once_and_keeps_clear_of_its_address(lab):
    outsider(lab, 100, "first", 51)
    assert read_by_create(lab, "a") == {100}
    outsider(lab, 101, "second", 52)
    assert read_by_create(lab, "b") == {101}
    assert read_by_create(lab, "c", ip="127.60.0.99") == set()
    assert lab.row("b").ip == "127.60.0.53"
    assert read_by_create(lab, "d", network="infra") == {100, 101}


def test_a_new_guest_under_a_known_vmid_is_read(lab):
    outsider(lab, 100, "first", 10)
    lab.create("alice", "a")
    lab.cluster.delete(100)
    outsider(lab, 100, "second", 51)
    assert lab.create("alice", "b").ip == "127.60.0.52"


def test_reconcile_reports_a_trespasser_and_creates_then_avoid_it(lab):
    outsider(lab, 100, "first", 10)
    lab.create("alice", "a")
    assert lab.ok("admin", "reconcile").drift == []
    lab.cluster.set_config(100, ipconfig0="ip=127.60.0.51/24")
    drift = lab.ok("admin", "reconcile").drift
    assert [(entry["kind"], entry["vmid"]) for entry in drift] == [("trespasser", 100)]
    assert lab.create("alice", "b").ip == "127.60.0.52"
