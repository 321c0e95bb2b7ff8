"""`tenure inventory`."""

import pytest

from tests.inventory.running import LDAP, block


@pytest.fixture(params=["none", "podman"])
def engine(request, lab):
    image = request.getfixturevalue("image") if request.param == "podman" else None
    lab.set_site(runner={"engine": request.param, "image": image})


def files_under(folder):
    return {path for path in folder.rglob("*") if not path.name.endswith(("-wal", "-shm"))}


@pytest.mark.usefixtures("engine")
def test_a_user_sees_their_own_vms_as_plain_text_and_nothing_is_left_behind(lab, cluster):
    lab.create("alice", "web1", meta=LDAP | {"motto": "{{ 6 * 7 }} \U0001f600"})
    lab.create("bob", "bobs", meta={"service": "secret", "instance": "dev"})
    (lab.folder / "tmp").mkdir()
    before, audit = files_under(lab.folder), lab.audit()

    result = lab.process(
        "inventory", "--list", "-vvvv", user="alice", env={"TMPDIR": str(lab.folder / "tmp")}
    )

    hosts = result.json["_meta"]["hostvars"]
    assert hosts.keys() == {"web1"}
    assert hosts["web1"]["inv__data"]["motto"] == "{{ 6 * 7 }} \U0001f600"
    assert result.json["owner_alice"] == {"hosts": ["web1"]}
    for word in ("__ansible_unsafe", "bob", "secret", cluster.token_secret):
        assert word not in result.stdout + result.stderr
    assert (files_under(lab.folder), lab.audit()) == (before, audit)


@pytest.mark.usefixtures("engine")
def test_an_admin_sees_the_whole_cluster_and_no_ledger_is_made(lab, cluster):
    cluster.add_vm(100, "old", description=block(LDAP))
    cluster.add_vm(101, "odd", description=block("{"))

    result = lab.cli("inventory", "--graph")

    assert result.status == 0, result.stderr
    assert "  |  |  |--@svin_ldap_dev:\n  |  |  |  |--old\n" in result.stdout
    assert "  |--@proxmox_nodes:\n  |  |--pve1\n" in result.stdout
    assert "odd (101) is not managed" in result.stderr
    assert not lab.state_dir.exists()


@pytest.mark.usefixtures("engine")
def test_a_wrong_token_is_bad_set_up(lab):
    (lab.folder / "token").write_text("canary")

    result = lab.cli("inventory", "--list", "--json")

    assert (result.status, result.json["status"]) == (2, "invalid")
    assert result.json["error"]["message"] == "Proxmox rejects the login of tenure@pve!runner."
    assert result.json["error"]["hint"].startswith("Check the token")


def test_a_host_is_named_by_name_or_vmid_and_anothers_does_not_exist(lab):
    vm = lab.create("alice", "web1")

    by_name = lab.cli("inventory", "--host", "web1", user="alice")
    by_vmid = lab.cli("inventory", "--host", vm.vmid, "--json", user="alice")
    refused = lab.cli("inventory", "--host", "web1", "--json", user="bob")

    assert by_name.json["ansible_host"] == vm.ip
    assert (by_vmid.json["status"], by_vmid.json["host"]) == ("ok", by_name.json)
    assert (refused.status, refused.json["error"]["code"]) == (3, "no_such_vm")


@pytest.mark.parametrize("flags", [(), ("--list", "--graph"), ("--graph", "--host", "x")])
def test_it_takes_exactly_one_of_its_three_flags(lab, cluster, flags):
    assert lab.cli("inventory", *flags).status == 2
    assert cluster.requests == []


def test_a_host_is_found_whatever_the_case_of_its_name(lab):
    vm = lab.create("alice", "web1")

    assert lab.cli("inventory", "--host", "WEB1", user="alice").json["proxmox_vmid"] == vm.vmid


def test_host_means_the_ledgers_vm_whatever_else_has_its_name(lab):
    vm = lab.create("alice", "web1")
    lab.cluster.set_config(vm.vmid, name="web1-old")
    lab.cluster.add_vm(101, "web1")
    assert lab.cli("inventory", "--host", "web1", "--json").json["host"]["proxmox_vmid"] == vm.vmid
