"""Whoever changes the plugin line and the file name keeps their groups and variables."""

import pytest

from tests.inventory.running import LDAP, block, login
from tests.support.peer import peer_environment

LIVE_FACTS = {"snapshots", "qmpstatus", "agent_interfaces", "lxc_interfaces"}
CONSTRUCTED = {
    "facts_prefix": "pve_",
    "group_prefix": "Pve-",
    "want_proxmox_nodes_ansible_host": True,
    "qemu_extended_statuses": True,
    "hostname": "{{ name }}.lab",
    "lxc_hostname": "ct{{ vmid }}",
    "filters": ["pve_name != 'off'"],
    "compose": {"size": "pve_cores | int * 2", "site": "'north'"},
    "groups": {"big": "size > 2"},
    "keyed_groups": [{"key": "pve_tags_parsed", "prefix": "tag"}],
}


@pytest.mark.parametrize(
    ("options", "not_carried"),
    [
        ({"want_facts": False}, set()),
        ({"want_facts": True}, {f"proxmox_{fact}" for fact in LIVE_FACTS}),
        ({"want_facts": True, **CONSTRUCTED}, set()),
    ],
    ids=["without facts", "with facts", "with live facts and expressions"],
)
def test_both_plugins_give_the_same_groups_and_variables(
    ansible, lab, cluster, options, not_carried
):
    lab.create("alice", "web1", agent=True, cores=2, tags="a,b-c", notes="x=1,y=2", meta=LDAP)
    lab.ok("alice", "snapshot", "web1", snapshot="before")
    lab.create("bob", "box", image="alpine")
    cluster.add_vm(100, "off", node="pve2", scsihw="virtio-scsi-pci", description=block(LDAP))
    cluster.add_container(101, "idle", node="pve3", tags="x")
    cluster.add_pool("Empty-Pool")
    cluster.grant("/pool/Empty-Pool", "Pool.Audit")
    cluster.grant("/", "Sys.Audit")
    options = login(cluster) | options
    trust = {"REQUESTS_CA_BUNDLE": str(cluster.ca_file)}

    ours = ansible.list(options, env=trust)
    theirs = ansible.list(
        options | {"plugin": "community.proxmox.proxmox"},
        name="cluster.proxmox.yml",
        env=trust | peer_environment(),
    )

    assert theirs.warnings == ours.warnings == []
    assert len(theirs.hosts) >= 6
    assert theirs.groups <= ours.groups
    assert {g: hosts for g, hosts in ours.members.items() if g in theirs.groups} == theirs.members
    assert ours.hosts.keys() == theirs.hosts.keys()
    missing = set()
    for name, expected in theirs.hosts.items():
        found = ours.hosts[name]
        missing |= expected.keys() - found.keys()
        added = found.keys() - expected.keys()
        assert all(key.startswith(("inv__", "ansible_host", "ansible_user")) for key in added)
        shared = expected.keys() & found.keys()
        assert {key: found[key] for key in shared} == {key: expected[key] for key in shared}
    assert missing == not_carried
