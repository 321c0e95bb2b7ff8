"""Guests that are paused, have no net0, or share an address."""

from tenure.inventory.build import build
from tenure.inventory.options import Options
from tenure.inventory.readings import Details, Readings
from tenure.proxmox.inventory_reads import ClusterContents
from tests.inventory.running import LDAP, block

MAC = "bc:24:11:00:00:01"
REPORTED = [{"name": "eth0", "mac-address": MAC, "ip-addresses": ["127.60.0.7/24"]}]


def inventory_of(*guests, **options):
    """Each guest is its status in the listing, and what was read about it."""
    rows = [
        {"vmid": vmid, "node": "pve1", "type": "qemu", "status": status}
        for vmid, (status, _) in enumerate(guests, 100)
    ]
    details = {vmid: details for vmid, (_, details) in enumerate(guests, 100)}
    return build(Readings(ClusterContents(rows), details, []), Options(**options), None)


def test_a_paused_vm_is_not_among_the_running_ones():
    live = {"status": "running", "qmpstatus": "paused"}
    found = inventory_of(
        ("paused", Details({"name": "listed"})), ("running", Details({"name": "asked"}, live))
    )
    assert found.groups["proxmox_all_paused"].hosts == ["listed", "asked"]
    assert found.groups["proxmox_all_running"].hosts == []


def test_the_lowest_nic_gives_the_address_and_the_network():
    nics = {"net10": "virtio,bridge=vmbr1,link_down=1", "net2": f"virtio={MAC},bridge=vmbr0,tag=60"}
    config = {"description": block(LDAP), **nics}
    static = config | {"name": "static", "ipconfig2": "ip=127.60.0.9/24"}
    found = inventory_of(
        ("running", Details(static)),
        ("running", Details(config | {"name": "leased"}, interfaces=REPORTED)),
        networks={(None, "60"): "dev"},
    )
    assert [host["ansible_host"] for host in found.hosts.values()] == ["127.60.0.9", "127.60.0.7"]
    assert found.groups["net_dev"].hosts == ["static", "leased"]


def test_two_running_guests_with_one_address_cost_a_warning():
    def guest(name):
        return "running", Details({"name": name, "net0": f"virtio={MAC}"}, interfaces=REPORTED)

    (warning,) = inventory_of(guest("one"), guest("two")).warnings
    assert "one (100) and two (101) are running with the same address, 127.60.0.7" in warning


def test_a_fact_that_is_used_and_not_gathered_names_its_option(ansible):
    compose = {"address": "proxmox_agent_interfaces[1]['ip-addresses'][0]"}
    (warning,) = ansible.without_site(want_facts=True, compose=compose).warnings
    assert "proxmox_agent_interfaces, which is only set with `want_live_facts: true`" in warning
