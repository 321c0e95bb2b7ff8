"""A job must never wait for a place in a storage's queue that one of its own VMs has left."""

import time

import pytest

from tenure.lifecycle.disk_steps import FreeVolume
from tests.faults.crashing import run_until
from tests.faults.invariants import check_settled, reconcile_and_check
from tests.lifecycle.test_rebuild import volume


@pytest.mark.parametrize("at_once", [1, 64])
def test_one_reconcile_finishes_deletes_that_were_killed_in_their_turn(lab, monkeypatch, at_once):
    monkeypatch.setattr("tenure.lifecycle.execution.executor._MOST_VMS_AT_ONCE", at_once)
    names = ["web1", "web2"]
    for name in names:
        lab.create("alice", name)
    for name in names:
        assert run_until(lab, "before DELETE", "alice", "delete", name)
        assert lab.row(name).pending.queues
        lab.lapse_claims()

    reconcile_and_check(lab)

    assert lab.guests() == {}


def test_vms_of_one_job_each_take_two_turns_in_a_row(lab, monkeypatch):
    def after_a_pause(step, state, storages=FreeVolume.storages):
        time.sleep(0.2)  # Another VM takes the turn meanwhile.
        return storages(step, state)

    monkeypatch.setattr(FreeVolume, "storages", after_a_pause)
    # Away from the template's node, a rebuild destroys a spare guest and then frees the old disk.
    names = [f"web{number}" for number in range(6)]
    lab.ok("alice", "create", *({"name": name, "node": "pve2"} for name in names))
    old = {volume(lab, name) for name in names}

    lab.ok("alice", "rebuild", *names)

    assert not old & {volume(lab, name) for name in names}
    check_settled(lab)
