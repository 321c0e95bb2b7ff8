"""Changes made in Proxmox after which cloud-init makes new host keys."""

import pytest

from tenure.provision import hostkeys
from tenure.provision.endpoint import locate
from tests.support.lab import public_key

OLD, NEW, THIRD = map(public_key, ("old", "new", "third"))


@pytest.fixture
def contact(lab, monkeypatch):
    """Reach web1 while its server shows a key. Returns the key that the ledger then holds."""

    def contact(shown):
        monkeypatch.setattr(hostkeys, "_scan", lambda _: shown)
        context = lab.context("alice")
        hostkeys.pin_on_first_contact(context, locate(context, lab.row("web1")))
        return lab.row("web1").host_keys

    lab.create("alice", "web1", node="pve1")
    assert contact(OLD) == OLD
    return contact


@pytest.mark.parametrize(
    "change",
    [
        {"ciupgrade": 0},
        {"ipconfig1": "ip=dhcp"},
        {"name": "renamed"},
        {"net0": "virtio=BC:24:11:00:00:77,bridge=vmbr0,tag=60"},
        "pve2",
    ],
    ids=str,
)
def test_a_new_instance_id_explains_new_keys_once(lab, contact, change):
    if change == "pve2":
        lab.cluster.migrate(8000, change)
    else:
        lab.cluster.set_config(8000, **change)

    assert [contact(OLD), contact(NEW), contact(THIRD)] == [OLD, NEW, NEW]
    assert "forget_host_key" in [entry["action"] for entry in lab.audit()]


@pytest.mark.parametrize("change", [{"cores": 2}, {"ipconfig0": "ip=127.60.0.99/24"}], ids=str)
def test_other_changes_explain_no_new_keys_at_the_known_address(lab, contact, change):
    lab.cluster.set_config(8000, **change)

    assert contact(NEW) == OLD
