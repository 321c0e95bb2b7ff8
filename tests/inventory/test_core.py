"""Hosts, owners and the cost in requests, without Ansible."""

import pytest

from tenure.errors import FailedError
from tenure.inventory.build import build
from tenure.inventory.options import Options, Reads
from tenure.inventory.readings import take_readings
from tenure.inventory.site import inventory_for, read_ownership
from tests.inventory.running import LDAP, block


def everything(lab, **reads):
    options, ownership = Options(Reads(**reads)), read_ownership(lab.file, lab.clock)
    return build(
        take_readings(lab.context("admin").proxmox, options.reads, ownership), options, ownership
    )


def test_a_user_gets_their_own_and_their_teams_vms_and_an_admin_every_guest(lab, cluster):
    lab.create("alice", "shared", team="web")
    lab.create("alice", "private")
    lab.create("carol", "carols")
    secret = lab.create("bob", "bobs", meta={"service": "secret", "instance": "dev"})
    cluster.add_vm(100, "old", description=block("broken"))

    with cluster.recording() as requests:
        carols = inventory_for(lab.context("carol"))

    assert carols.hosts.keys() == {"shared", "carols"}
    assert not {"owner_bob", "svc_secret", "proxmox_nodes"} & carols.groups.keys()
    assert carols.warnings == []
    assert not {100, secret.vmid} & {request.vmid for request in requests}
    assert inventory_for(lab.context("dave")).hosts == {}
    admins = inventory_for(lab.context("admin"))
    assert admins.hosts.keys() == {guest.name for guest in cluster.guests().values()}
    assert admins.groups["unowned"].hosts == ["old"]


def test_a_newcomer_under_our_vmid_has_neither_our_owner_nor_our_address(lab, cluster):
    vm = lab.create("alice", "web1")
    notes = lab.guest("web1").config["description"]
    cluster.delete(vm.vmid)
    cluster.add_vm(vm.vmid, "web1", description=notes)

    inventory = everything(lab)

    assert not {"tenure_owner", "ansible_host", "ansible_user"} & inventory.hosts["web1"].keys()
    assert inventory.groups["unowned"].hosts == ["web1"]
    assert inventory_for(lab.context("alice")).hosts == {}


def test_without_facts_a_row_needs_the_name_to_match(lab, cluster):
    lab.create("alice", "kept", meta=LDAP)
    gone = lab.create("alice", "gone")
    cluster.delete(gone.vmid)
    cluster.add_vm(gone.vmid, "newcomer")

    inventory = everything(lab, facts=False)

    assert inventory.groups["owner_alice"].hosts == ["kept"]
    assert inventory.hosts["kept"]["ansible_host"] == lab.row("kept").ip
    assert "svc_ldap" not in inventory.groups


def test_the_address_comes_from_the_ledger_then_the_configuration_then_the_guest(lab, cluster):
    vm = lab.create("alice", "ours", agent=True)
    cluster.set_config(vm.vmid, ipconfig0="ip=127.1.0.1/24")
    running = {"status": "running", "pool": "tenure"}
    for vmid, name, address in ((100, "static", "127.2.0.1/24"), (101, "dynamic", "dhcp")):
        net0 = "virtio=BC:24:11:00:00:01,bridge=vmbr0"
        cluster.add_vm(vmid, name, agent=1, net0=net0, ipconfig0=f"ip={address}", **running)
        report = {"hardware-address": "bc:24:11:00:00:01", "name": "eth0"}
        cluster.set_agent(
            vmid, interfaces=[report | {"ip-addresses": [{"ip-address": "127.3.0.1"}]}]
        )
    cluster.add_container(102, "box", **running)
    dhcp = cluster.guest(102).config["net0"]
    # The stand-in's containers report only what is configured, so this one gets its lease late.
    leased = dhcp.replace("ip=dhcp", "ip=127.4.0.1/24")
    cluster.before("GET", "*/interfaces", lambda _: cluster.set_config(102, net0=leased))

    hosts = everything(lab).hosts

    addresses = [hosts[name]["ansible_host"] for name in ("ours", "static", "dynamic", "box")]
    assert addresses == [vm.ip, "127.2.0.1", "127.3.0.1", "127.4.0.1"]


def test_only_a_guest_with_a_service_an_instance_and_a_link_is_managed(lab, cluster):
    cluster.add_vm(100, "yes", description=block(LDAP | {"environment": "Pre Prod"}))
    cluster.add_vm(101, "half", description=block({"service": "ldap", "instance": " "}))
    cluster.add_vm(102, "cut", description=block(LDAP), net0="virtio,bridge=vmbr0,link_down=1")
    cluster.add_vm(103, "mould", description=block(LDAP), template=True)

    inventory = everything(lab)

    for group in ("svin_ldap_dev", "env_preprod", "net_unknown", "no_failover"):
        assert inventory.groups[group].hosts == ["yes"]
    assert inventory.hosts["cut"]["inv__data"] == LDAP


def test_a_change_of_metadata_moves_the_vm_and_keeps_its_notes(lab):
    lab.create("alice", "web1", notes="# Mine", meta=LDAP)
    lab.ok("alice", "configure", {"name": "web1", "meta": {"instance": "prod"}})

    inventory = everything(lab)

    assert inventory.groups["svin_ldap_prod"].hosts == ["web1"]
    assert "svin_ldap_dev" not in inventory.groups
    assert inventory.hosts["web1"]["proxmox_description"].startswith("# Mine\n")


def test_a_lagging_listing_does_not_decide_what_is_a_template(lab, cluster):
    vm = lab.create("alice", "promoted")
    cluster.tune(listing_lag=600)
    cluster.set_config(vm.vmid, template=1)
    cluster.delete(9001)
    cluster.add_vm(9001, "successor")

    inventory = everything(lab)

    assert inventory.groups["proxmox_all_templates"].hosts == ["promoted", "debian-13"]
    assert inventory.hosts["successor"]["proxmox_template"] is False
    assert "tenure_owner" not in inventory.hosts["promoted"]


def test_a_vm_joins_expiring_when_its_warning_period_starts(lab):
    lab.create("alice", "brief", lease="4d")
    lab.create("alice", "lasting")
    assert everything(lab).groups["expiring"].hosts == []

    lab.clock.skip("2d")

    assert everything(lab).groups["expiring"].hosts == ["brief"]


def test_each_guest_costs_one_request_and_one_more_if_only_it_knows_its_address(lab, cluster):
    cluster.tune(listing_lag=600)
    for n in range(12):
        where = {"node": f"pve{n % 3 + 1}", "status": "running", "pool": "tenure"}
        cluster.add_vm(100 + n, f"vm{n}", agent=1, ipconfig0=f"ip=127.1.0.{n + 1}/24", **where)
        cluster.add_container(200 + n, f"ct{n}", node=where["node"])
    cluster.add_vm(300, "dynamic", agent=1, status="running", pool="tenure")
    cluster.add_vm(301, "agentless", status="running")
    cluster.add_vm(302, "asleep", agent=1)
    cluster.grant("/", "Sys.Audit")

    for node_details in (False, True):
        with cluster.recording() as with_facts:
            everything(lab, node_details=node_details)
        with cluster.recording() as without:
            everything(lab, facts=False, node_details=node_details)

        assert len(without) <= 5  # Which cluster it is, its listing, and one for each node.
        assert len(with_facts) == len(without) + len(cluster.guests()) + 1
    assert cluster.writes == []


def test_guests_on_an_offline_node_stay_listed_with_their_owner(lab, cluster):
    vm = lab.create("alice", "web1", node="pve2")
    cluster.set_online("pve2", False)

    with cluster.recording() as requests:
        inventory = inventory_for(lab.context("alice"))

    assert inventory.hosts["web1"]["ansible_host"] == vm.ip
    assert ["pve2" in warning for warning in inventory.warnings] == [True]
    paths = [request.path for request in requests]
    assert paths == ["/nodes/localhost/certificates/info", "/cluster/resources"]


def test_a_guest_or_a_node_that_fails_midway_costs_only_its_own_facts(lab, cluster):
    cluster.add_vm(100, "vanishing")
    cluster.add_vm(101, "cut-off", node="pve2")
    cluster.add_vm(102, "fine", description=block(LDAP))
    cluster.before("GET", "*/100/config", lambda _: cluster.delete(100))
    cluster.fail("GET", "/nodes/pve2/*", 595, "No route to host", times=None)

    inventory = everything(lab)

    failed = {
        name for name, host in inventory.hosts.items() if "proxmox_fact_gathering_error" in host
    }
    assert failed == {"vanishing", "cut-off"}
    assert len(inventory.warnings) == 2
    assert inventory.groups["svin_ldap_dev"].hosts == ["fine"]


def test_an_api_that_dies_midway_is_an_error(lab, cluster):
    cluster.drop_request("GET", "*", skip=1, times=None)

    with pytest.raises(FailedError, match="did not answer"):
        everything(lab)


def test_a_dotted_name_that_a_user_chose_is_never_dialled(lab, cluster):
    lab.create("alice", "dc1.corp.example.org", ip="dhcp")
    lab.create("alice", "plain", ip="dhcp")
    fixed = lab.create("alice", "www.example.org")
    cluster.add_vm(100, "old.example.org")

    hosts = everything(lab).hosts

    assert hosts["dc1.corp.example.org"]["ansible_host"].endswith(".invalid")
    assert hosts["www.example.org"]["ansible_host"] == fixed.ip
    assert "ansible_host" not in hosts["plain"] | hosts["old.example.org"]


def test_a_vm_goes_by_its_name_in_the_ledger(lab):
    lab.cluster.add_vm(101, "db")
    lab.cluster.add_vm(102, "MixedCase")
    adoptions = ({"vmid": 101, "name": "db-test"}, {"vmid": 102})
    lab.ok("admin", "adopt", *(each | {"owner": "alice"} for each in adoptions))
    hosts = inventory_for(lab.context("alice")).hosts
    assert {name: host["proxmox_name"] for name, host in hosts.items()} == {
        "db-test": "db",
        "MixedCase": "MixedCase",
    }


def test_a_guest_that_gets_no_answer_costs_its_neighbours_nothing(lab):
    lab.set_site(proxmox={"parallel": 1})
    for vmid in range(100, 112):
        lab.cluster.add_vm(vmid, f"vm{vmid}")
    for vmid in (100, 104, 108):
        lab.cluster.fail("GET", f"*/{vmid}/config", 595, "Connection refused", times=None)
    inventory = inventory_for(lab.context("admin"))
    failed = [name for name, host in inventory.hosts.items() if "proxmox_memory" not in host]
    assert (failed, len(inventory.warnings)) == (["vm100", "vm104", "vm108"], 3)
