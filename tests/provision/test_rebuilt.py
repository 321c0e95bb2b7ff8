"""The steps and the keys of a rebuilt VM, and of a copy."""

import pytest

from tenure.model.sshkeys import provisioning_public_key
from tests.provision.conftest import guest_keys
from tests.support.lab import public_key

pytestmark = pytest.mark.usefixtures("steps", "silent")


def own_key(lab, name):
    return provisioning_public_key(lab.file.provision_secret(), lab.row(name).id)


def test_a_rebuild_runs_the_vm_s_own_steps_again_in_their_order(lab):
    lab.create("alice", "web1")
    lab.create("alice", "plain")
    lab.run("alice", "provision", {"name": "web1", "provision": "greet,fragile"}, ssh_timeout=1)
    lab.ok("alice", "rename", "web1", new_name="shop")

    shop, plain = lab.run("alice", "rebuild", "shop", "plain", ssh_timeout=1).vms

    # Nothing answers SSH here, so the second job gets no further than the login.
    assert list(shop["steps"]) == ["greet", "fragile"]
    assert lab.audit(job=shop["provision_job"], action="reserve")[0]["vm"] == "shop"
    assert (plain["error"], plain.get("steps")) == (None, None)


def test_a_rebuilt_vm_gets_only_the_present_keys(lab):
    lab.create("alice", "web1")
    lab.ok("alice", "transfer", "web1", to="bob")
    lab.ok("bob", "rebuild", "web1")
    assert set(guest_keys(lab, "web1")) == {public_key("bob"), own_key(lab, "web1")}


def test_a_copy_gets_its_own_provisioning_key_and_not_its_source_s(lab):
    lab.create("alice", "web1")
    lab.ok("alice", "clone", "web1", new_name="web2")
    assert set(guest_keys(lab, "web2")) == {public_key("alice"), own_key(lab, "web2")}
