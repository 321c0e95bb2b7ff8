"""The plugin's options, and the places that its cluster and ledger can come from."""

import shutil
from pathlib import Path

import pytest
import yaml

from tests.inventory.running import LDAP, Listed, block, login
from tests.support import postgres

EXAMPLE = Path(__file__).parents[2] / "jobs" / "cluster.tenure.yml"


def test_a_new_vm_is_listed_at_once_although_the_listing_lags(ansible, lab, cluster):
    cluster.tune(listing_lag=600)
    vm = lab.create("alice", "web1", team="web", lease="1d", meta=LDAP)
    assert lab.context("alice").proxmox.listing().guests[vm.vmid].name is None

    for listed in (ansible.without_site(), ansible.with_site()):
        assert listed.hosts["web1"]["ansible_host"] == vm.ip
        assert listed.hosts["web1"]["ansible_user"] == "debian"
        assert listed.members["proxmox_all_running"] == {"web1"}

    host = listed.hosts["web1"]
    assert (host["tenure_owner"], host["tenure_team"]) == ("alice", "web")
    assert host["tenure_expires"] == f"{vm.expires:%Y-%m-%dT%H:%M:%SZ}"
    for group in ("owner_alice", "team_web", "expiring", "net_dev"):
        assert listed.members[group] == {"web1"}


@pytest.mark.parametrize("database", ["postgresql"])
def test_the_example_works_from_the_environment_of_an_awx_credential(each_ansible, lab, cluster):
    lab.create("alice", "web1", tags="Blue")
    site = {key: lab.site[key] for key in ("images", "teams", "networks")}
    (lab.folder / "injected").write_text(yaml.safe_dump(site))
    environment = {
        "TENURE_CONFIG": str(lab.folder / "injected"),
        "PVE_API_ENDPOINT": cluster.url,
        "PVE_API_USERNAME": cluster.token_id,
        "PVE_API_PASSWORD": cluster.token_secret,
        "TENURE_CA_FILE": str(lab.folder / "ca.pem"),
        "TENURE_LEDGER": lab.site["ledger"].replace("@", f":{postgres.PASSWORD}@"),
        "TENURE_IDENTITY": "",
    }
    source = shutil.copy(EXAMPLE, lab.folder)

    listed = Listed(
        *each_ansible.run("ansible-inventory", "--list", "--export", "-i", source, env=environment)
    )

    assert set().union(*listed.members.values()) == {"web1"}
    assert listed.members["owner_alice"] == listed.members["tag_blue"] == {"web1"}
    assert listed.warnings == []
    assert cluster.token_secret not in listed.stdout


def test_a_site_without_a_ledger_gets_none_and_loads_no_database_code(ansible, lab, cluster):
    cluster.add_vm(100, "old")

    listed = ansible.list({"config": "tenure.yml"}, env={"PYTHONPROFILEIMPORTTIME": "1"})

    assert "old" in listed.hosts
    assert "unowned" not in listed.groups
    assert {"managed", "by_network", "by_environment", "no_failover"} <= listed.groups
    assert not lab.state_dir.exists()
    assert "tenure.inventory.build" in listed.stderr
    assert "sqlalchemy" not in listed.stderr


def test_a_warm_cache_asks_nothing_and_still_reads_the_ledger(each_ansible, lab, cluster):
    lab.create("alice", "web1", notes="{{ 6 * 7 }}", meta=LDAP)
    cache = {"cache": True, "cache_plugin": "jsonfile", "cache_connection": f"{lab.folder}/cache"}
    assert "inv__data" not in each_ansible.with_site(want_facts=False, **cache).hosts["web1"]
    cold = each_ansible.with_site(**cache)
    lab.ok("alice", "transfer", "web1", to="bob")

    with cluster.recording() as requests:
        warm = each_ansible.with_site(**cache)

    assert requests == []
    assert warm.hosts["web1"] == cold.hosts["web1"] | {"tenure_owner": "bob"}
    assert warm.members["svin_ldap_dev"] == {"web1"}
    assert all(cluster.token_secret not in p.read_text() for p in lab.folder.glob("cache/*"))


def test_the_login_may_be_a_password_in_the_environment_or_a_template(ansible, cluster):
    env = {"PROXMOX_URL": cluster.url, "PROXMOX_USER": cluster.user, "SECRET": cluster.password}
    options = {"password": "{{ lookup('env', 'SECRET') }}", "validate_certs": False}

    assert "debian-13" in ansible.list(options, env=env).hosts


def test_the_files_vlan_names_outrank_the_sites(ansible, lab, cluster):
    lab.set_site(networks={"lan": {"bridge": "vmbr1"}})
    nics = {"a": "vmbr0,tag=60", "b": "vmbr0,tag=30", "c": "vmbr0,tag=7", "d": "vmbr1"}
    for vmid, (name, nic) in enumerate(nics.items(), 100):
        cluster.add_vm(vmid, name, net0=f"virtio,bridge={nic}", description=block(LDAP))

    hosts = ansible.with_site(networks={60: "lab"}).hosts

    assert [hosts[name]["inv__network"] for name in nics] == ["lab", "infra", "unknown", "lan"]


def test_a_misspelt_option_is_named(ansible):
    (warning,) = ansible.with_site(want_fact=False).warnings

    assert "want_fact is not an option, and is ignored. Did you mean want_facts?" in warning


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "names no cluster"),
        ({"config": "tenure.yml", "user": "a@pve"}, "both config and user"),
        ({"user": "a@pve"}, "login is not complete"),
        ({"config": "tenure.yml", "networks": {"dev": 60}}, "is not a VLAN number"),
        ({"config": "tenure.yml", "strict": True, "filters": ["nothing"]}, "filter nothing fails"),
        ({"config": "tenure.yml", "strict": True, "compose": {"x": "nothing"}}, "Could not set x"),
    ],
)
def test_a_wrong_file_ends_the_run_with_its_cause(ansible, options, cause):
    listed = ansible.list(options)

    assert (listed.status != 0, listed.stdout) == (True, "")
    assert cause in " ".join(listed.stderr.split())


def test_an_unknown_ca_is_not_trusted(ansible, cluster):
    listed = ansible.list(login(cluster))

    assert (listed.status, cluster.requests) == (2, [])
    assert "is not trusted" in " ".join(listed.stderr.split())
