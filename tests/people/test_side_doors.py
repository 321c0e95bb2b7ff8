"""Rules that must hold on the way through another command, or after people have moved."""

from datetime import timedelta

import pytest

from tenure.api import Consent
from tests.people.conftest import refusal, row, set_people
from tests.support.lab import order_of, public_key

ROWS = row("alice"), row("dana"), row("erin", "net101")


@pytest.fixture
def lab(lab):
    set_people(lab, *ROWS, managers={"net101": ["dana"]}, trash="1d")
    return lab


def test_a_new_boot_order_does_not_turn_a_data_disk_into_the_boot_disk(lab):
    lab.create("alice", "web1", disks=["10G"], power="stopped")
    lab.ok("alice", "configure", {"name": "web1", "boot": "order=scsi1;scsi0"})
    before = dict(lab.guest("web1").config)
    assert refusal(lab.run("alice", "rebuild", "web1")) == "cannot_rebuild"
    removal = lab.run("alice", "configure", "web1", remove_disk="scsi0")
    assert refusal(removal) == "not_an_extra_disk"
    assert lab.guest("web1").config == before


@pytest.mark.parametrize(
    ("operation", "options", "slot"),
    [("configure", {"remove_disk": "scsi1"}, "scsi1"), ("rebuild", {}, "scsi0")],
)
def test_a_yes_does_not_hold_for_a_new_disk_with_the_old_ones_name(lab, operation, options, slot):
    lab.create("alice", "web1", disks=["10G"], team="web", full=True, power="stopped")
    first = lab.guest("web1").config[slot]

    def replace_the_disk_and_agree(_question):
        lab.ok("carol", operation, "web1", **options)
        if operation == "rebuild":
            lab.ok("carol", "rebuild", "web1")
        else:
            lab.ok("carol", "configure", {"name": "web1", "disks": ["10G"]})
        assert lab.guest("web1").config[slot] == first
        return True

    request = order_of(operation, "web1", **options)
    result = lab.client("alice").run(request, Consent(ask=replace_the_disk_and_agree))
    assert (result.status, result.error.code) == ("refused", "plan_changed")
    assert lab.guest("web1").config[slot] == first


def test_a_manager_can_grow_and_undelete_a_vm_on_its_teams_quota(lab):
    lab.set_site(quotas={"teams": {"net101": {"cores": 4}}})
    lab.create("dana", "lab1", owner="erin", team="net101", cores=1, power="stopped")
    lab.ok("dana", "configure", {"name": "lab1", "cores": 2})
    lab.ok("erin", "delete", "lab1")
    lab.ok("dana", "undelete", "lab1")
    assert refusal(lab.run("dana", "configure", {"name": "lab1", "cores": 5})) == "over_quota"
    assert lab.row("lab1").cores == 2


def test_someone_who_left_a_team_cannot_renew_on_its_terms(lab):
    lab.set_site(leases={"max": "7d", "teams": {"net101": {"default": "30d", "max": "365d"}}})
    vm = lab.create("erin", "web1", team="net101", power="stopped")
    set_people(lab, row("erin"), row("alice", "net101"))
    longer = {"name": "web1", "lease": "300d"}
    assert refusal(lab.run("erin", "renew", longer)) == "lease_too_long"
    lab.ok("erin", "renew", "web1")
    assert lab.row("web1").expires == vm.expires
    lab.ok("alice", "renew", longer)
    assert lab.row("web1").expires > vm.expires + timedelta(days=200)


def test_an_offer_of_a_managed_vm_ends_when_its_giver_stops_managing(lab):
    set_people(lab, row("dana", "net101"), row("erin", "net101"), transfers="accept")
    lab.create("dana", "lab1", owner="erin", team="net101", power="stopped")
    lab.ok("dana", "transfer", "lab1", to="bob")
    lab.set_site(managers={"net101": ["carol"]})
    assert refusal(lab.run("bob", "transfer", "lab1", accept=True)) == "no_such_vm"
    assert lab.row("lab1").owner == "erin"


def test_a_renamed_vm_can_roll_back_when_its_old_name_is_taken(lab):
    lab.create("alice", "web1", cores=1, power="stopped")
    lab.ok("alice", "snapshot", "web1", snapshot="first")
    lab.ok("alice", "configure", {"name": "web1", "cores": 2})
    lab.ok("alice", "rename", "web1", new_name="shop")
    other = lab.create("bob", "web1", power="stopped")
    lab.ok("alice", "rollback", "shop", snapshot="first")
    assert (lab.row("shop").cores, lab.guest("shop").config["name"]) == (1, "shop")
    assert lab.row("web1") == other

    lab.ok("alice", "delete", "shop")
    lab.ok("alice", "undelete", "shop", new_name="store")
    lab.ok("alice", "rollback", "store", snapshot="first")
    assert lab.guest("store").config["name"] == "store"


def test_a_copy_has_no_protection_and_stays_disconnected(lab):
    vm = lab.create("alice", "web1", power="stopped")
    nic = lab.guest("web1").config["net0"]
    lab.cluster.set_config(vm.vmid, protection=1, net0=f"{nic},link_down=1")
    lab.ok("alice", "clone", "web1", new_name="web2")
    config = lab.guest("web2").config
    assert (config.get("protection"), "link_down=1" in config["net0"]) == (0, True)


def test_a_copy_for_someone_else_says_that_old_keys_open_it(lab):
    set_people(lab, row("dana"), row("alice", "net101"), row("erin", "net101"))
    lab.create("dana", "lab1", owner="alice", power="stopped")
    (copy,) = lab.ok("dana", "clone", {"name": "lab1", "owner": "erin"}, new_name="lab2").vms
    (warning,) = (text for text in copy["warnings"] if "SSH keys of lab1" in text)
    assert ("by hand" in warning, "sync-keys" in warning) == (True, False)
    (own,) = lab.ok("alice", "clone", "lab1", new_name="lab3").vms
    assert not any("SSH keys" in warning for warning in own["warnings"])


def test_a_transfer_does_not_call_the_receivers_own_key_old(lab):
    set_people(lab, row("alice", "net101"), row("erin", "net101"), row("dana"))
    lab.create("alice", "web1", team="net101", power="stopped")
    warning = lab.ok("alice", "transfer", "web1", to="erin").vms[0]["warnings"][0]
    assert warning.endswith(f"log in: ...{public_key('alice')[-8:]} of alice.")


def test_a_name_that_someone_else_chose_cannot_divert_the_owners_ssh(lab):
    for name in ("web1", "web2"):
        lab.create("alice", name, team="web", power="stopped")
    lab.ok("carol", "rename", "web1", new_name="git.example.org")
    lab.ok("alice", "rename", "web2", new_name="shop.example.org")
    lab.create("dana", "mail.example.org", owner="erin", power="stopped")

    def needs_naming(user):
        left_out = lab.client(user).ssh_config().left_out
        return [why.split()[0] for why in left_out if "that of another machine" in why]

    assert needs_naming("alice") == ["git.example.org"]
    assert needs_naming("erin") == ["mail.example.org"]


def test_a_managed_vm_keeps_its_terms_in_a_team_that_has_none(lab):
    set_people(lab, row("dana"), row("erin", "net101;chess"))
    lab.set_site(leases={"max": "90d", "teams": {"net101": {"max": "2d"}}})
    vm = lab.create("dana", "lab1", owner="erin", power="stopped")
    lab.ok("erin", "configure", {"name": "lab1", "team": "chess"})
    assert refusal(lab.run("erin", "renew", {"name": "lab1", "lease": "30d"})) == "lease_too_long"
    assert lab.row("lab1").expires == vm.expires


def test_a_copy_gets_no_unfiltered_nic_on_a_network_with_ipfilter(lab):
    lab.set_site(networks={"infra": lab.site["networks"]["infra"] | {"ipfilter": True}})
    vm = lab.create("alice", "web1", power="stopped")
    second = {"net1": "virtio=BC:24:11:00:00:99,bridge=vmbr0,tag=30"}
    lab.cluster.set_config(vm.vmid, **second, ipconfig1="ip=127.30.0.9/24")
    assert refusal(lab.run("alice", "clone", "web1", new_name="web2")) == "not_admin"
    assert list(lab.guests()) == [vm.vmid]
