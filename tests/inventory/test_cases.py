"""What breaks other inventories, through a real Ansible: the installed one and the image's."""

import socket

from tests.inventory.running import LDAP, block

MAC = "BC:24:11:00:00:01"


def vms(*numbers):
    return {f"vm{number}" for number in numbers}


def nic(name, mac, *addresses):
    listed = [{"ip-address": address, "prefix": 24} for address in addresses]
    return {"name": name, "hardware-address": mac.lower(), "ip-addresses": listed}


def test_ten_guests_give_exactly_the_tree(each_ansible, cluster):
    roles = [{"component": "front"}] * 2
    roles += [{"component": "ldap", "subcomponent": sub} for sub in ("roldap", "roldap", "rwldap")]
    stacks = [{"fostack": 1}, {"fostack": 2}, {"fostack": "1"}, {"fostack": "2"}, {}]
    for n in range(10):
        instance, vlan = ("dev", 60) if n < 5 else ("prod", 30)
        notes = "# Ours\n\n" + block(LDAP | {"instance": instance} | roles[n % 5] | stacks[n % 5])
        cluster.add_vm(100 + n, f"vm{n}", description=notes, net0=f"virtio,bridge=vmbr0,tag={vlan}")

    listed = each_ansible.without_site(networks={30: "infra", 60: "dev"})

    dev, prod = vms(0, 1, 2, 3, 4), vms(5, 6, 7, 8, 9)
    assert {g: hosts for g, hosts in listed.members.items() if not g.startswith("proxmox_")} == {
        **dict.fromkeys(("net_dev", "env_dev", "svin_ldap_dev"), dev),
        **dict.fromkeys(("net_infra", "env_prod", "svin_ldap_prod"), prod),
        "fostack_1": vms(0, 2, 5, 7),
        "fostack_2": vms(1, 3, 6, 8),
        "no_failover": vms(4, 9),
        "svcm_ldap_front": vms(0, 1, 5, 6),
        "svcm_ldap_roldap": vms(2, 3, 7, 8),
        "svcm_ldap_rwldap": vms(4, 9),
    }
    children = listed.children
    assert {g for g in children.pop("all") if not g.startswith("proxmox_")} == {
        "managed",
        "ungrouped",
    }
    assert children == {
        "managed": {"by_network", "by_environment", "by_failover_stack", "svc_ldap"},
        "by_network": {"net_dev", "net_infra"},
        "by_environment": {"env_dev", "env_prod"},
        "by_failover_stack": {"fostack_1", "fostack_2", "no_failover"},
        "svc_ldap": {"svin_ldap_dev", "svin_ldap_prod", "svcm_ldap_front", "svcm_ldap_ldap"},
        "svcm_ldap_ldap": {"svcm_ldap_roldap", "svcm_ldap_rwldap"},
    }
    assert {k: v for k, v in listed.hosts["vm7"].items() if k.startswith("inv__")} == {
        "inv__data": LDAP | {"instance": "prod"} | roles[2] | stacks[2],
        "inv__service": "ldap",
        "inv__instance": "prod",
        "inv__component": "ldap",
        "inv__subcomponent": "roldap",
        "inv__fostack": "1",
        "inv__network": "infra",
        "inv__environment": "prod",
    }
    assert listed.warnings == []


def test_unusable_notes_cost_one_warning_and_come_back_whole(each_ansible, cluster):
    unusable = {
        "broken": block('{"service": "ldap",'),
        "array": block([LDAP]),
        "twice": f"{block(LDAP)}\n\n{block(LDAP)}",
        "number": block("42"),
        "pairs": block("a, b=c"),
        "listed": block(LDAP | {"service": ["ldap"]}),
        "endless": block(LDAP | {"x": float("inf")}),
        "surrogate": block(LDAP | {"x": "\ud800"}),
        "tagged": block(LDAP | {"x": {"__ansible_vault": "x"}}),
        "deep": block('{"x": ' + "[" * 400 + "]" * 400 + "}"),
    }
    fine = {
        "crlf": f"Ours\n{block(LDAP)}\nend".replace("\n", "\r\n"),
        "just42": "42",
        "prose": "a, b=c",
        "settings": "a=b,c=d",
    }
    for vmid, (name, notes) in enumerate((unusable | fine).items(), 100):
        cluster.add_vm(vmid, name, description=notes)

    listed = each_ansible.without_site()

    assert [warning.split()[0] for warning in listed.warnings] == list(unusable)
    assert listed.members["svin_ldap_dev"] == {"crlf"}
    for name, notes in (unusable | fine).items():
        assert listed.hosts[name]["proxmox_description"] == notes


def test_metadata_steers_nothing_and_stays_literal(each_ansible, lab):
    jinja = "{{ lookup('env', 'HOME') }}"
    meta = LDAP | {"ansible_host": "127.9.9.9", "ansible_ssh_common_args": "-v", "x": jinja}
    lab.create("alice", "web1", notes=jinja, meta=meta | {"groups": ["admins"]})
    lab.cluster.set_config(lab.row("web1").vmid, args=jinja)

    listed = each_ansible.with_site(compose={"copied": "inv__data.x"})

    host = listed.hosts["web1"]
    assert host["inv__data"] == meta | {"groups": ["admins"]}
    assert host["ansible_host"] == lab.row("web1").ip
    assert {key for key in host if not key.startswith(("proxmox_", "inv__", "tenure_"))} == {
        "ansible_host",
        "ansible_user",
        "copied",
    }
    assert "admins" not in listed.groups
    _, printed, _ = each_ansible.run(
        *("ansible", "web1", "-i", lab.folder / "cluster.tenure.yml", "-m", "debug", "-a"),
        "msg={{ [inv__data.x, copied, proxmox_description, proxmox_args] }}",
    )
    assert printed.count(jinja) == 5


def test_a_service_of_another_team_cannot_be_joined(each_ansible, lab):
    lab.set_site(services={"ldap": ["@web"]})
    lab.create("alice", "ours", meta=LDAP | {"instance": "x_y"})
    lab.create("bob", "bobs")
    attempts = [{"meta": {"service": s, "instance": "y"}} for s in ("ldap", "LDAP", "ldap_x")]
    for fields in (*attempts, {"notes": block(LDAP)}):
        assert lab.run("bob", "create", {"name": "theirs", **fields}).status == "refused"
        assert lab.run("bob", "configure", {"name": "bobs", **fields}).status == "refused"
    lab.ok("bob", "configure", {"name": "bobs", "meta": {"service": "ldapx", "instance": "y"}})

    members = each_ansible.with_site().members

    assert {group: hosts for group, hosts in members.items() if group.startswith("svin_")} == {
        "svin_ldap_x_y": {"ours"},
        "svin_ldapx_y": {"bobs"},
    }


def test_components_never_form_a_cycle(each_ansible, cluster):
    pairs = {"same": ("db", "DB"), "down": ("a", "b"), "further": ("b", "c"), "up": ("c", "a")}
    for vmid, (name, (outer, inner)) in enumerate(pairs.items(), 100):
        meta = LDAP | {"component": outer, "subcomponent": inner}
        cluster.add_vm(vmid, name, description=block(meta))

    listed = each_ansible.without_site()

    assert {g: inner for g, inner in listed.children.items() if g.startswith("svcm_")} == {
        "svcm_ldap_a": {"svcm_ldap_b"},
        "svcm_ldap_b": {"svcm_ldap_c"},
    }
    assert listed.members["svcm_ldap_db"] == {"same"}
    assert listed.members["svcm_ldap_a"] == {"up"}


def test_the_agents_address_is_the_one_on_net0(each_ansible, cluster):
    noise = [
        nic("lo", "00:00:00:00:00:00", "127.0.0.1", "::1"),
        nic("tun0", "", "fe80::1%5"),
        nic("docker0", "02:42:00:00:00:01", "172.17.0.1"),
    ]
    reports = {
        "busy": [*noise, nic("eth0", MAC, "fe80::1%5", "2001:db8::7", "169.254.0.7", "192.0.2.7")],
        "six": [*noise, nic("eth0", MAC, "fe80::2", "2001:db8::6")],
        "booting": noise,
        "garbled": [42, {"ip-addresses": "x"}, nic("eth0", MAC, None, "-oX=y", "2001:db8::1%a b")],
        "hanging": None,
    }
    for vmid, (name, report) in enumerate(reports.items(), 100):
        net0 = f"virtio={MAC},bridge=vmbr0"
        cluster.add_vm(vmid, name, status="running", pool="tenure", agent=1, net0=net0)
        cluster.set_agent(vmid, answers=report is not None, interfaces=report)

    hosts = each_ansible.without_site().hosts

    assert {name: hosts[name].get("ansible_host") for name in reports} == {
        "busy": "192.0.2.7",
        "six": "2001:db8::6",
        "booting": None,
        "garbled": None,
        "hanging": None,
    }
    assert hosts["hanging"]["proxmox_cores"] == 1


def test_names_clash_with_no_group_and_teams_share_none(each_ansible, lab, cluster):
    lab.set_site(teams={"a-b": ["alice"], "a.b": ["bob"], "c-d": ["carol"]})
    for user, team in (("alice", "a-b"), ("bob", "a.b"), ("carol", "c-d")):
        lab.create(user, f"of-{user}", team=team)
    names = ["ns1.lab", "all", "managed", "123", "localhost", "pve1", "twin", "twin", "twin-106"]
    for vmid, name in enumerate(names, 100):
        cluster.add_vm(vmid, name)

    listed = each_ansible.with_site()

    assert listed.members["unowned"] == {
        *("ns1.lab", "all-101", "managed-102", "123", "localhost-104", "pve1-105"),
        *("twin-106", "twin-107", "twin-106-108"),
    }
    assert listed.hosts["twin-106"]["proxmox_vmid"] == 106
    teams = {g: hosts for g, hosts in listed.members.items() if g.startswith("team_")}
    assert sorted(map(sorted, teams.values())) == [["of-alice"], ["of-bob"], ["of-carol"]]
    assert teams["team_c_d"] == {"of-carol"}
    assert listed.warnings == []


def test_no_cluster_is_an_error_and_never_an_empty_inventory(each_ansible, cluster):
    cluster.add_token("tenure@pve!blind", "secret", privsep=True)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        faults = {
            "cannot be reached": {"url": f"https://127.0.0.1:{unanswered.getsockname()[1]}"},
            "rejects the login": {"token_secret": "canary"},
            "cannot see any guest": {"token_id": "blind", "token_secret": "secret"},
        }
        for cause, options in faults.items():
            listed = each_ansible.without_site(**options)

            assert listed.status != 0
            assert listed.stdout == ""
            assert cause in " ".join(listed.stderr.split())
            assert "canary" not in listed.stderr


def test_a_stopped_clone_does_not_lead_to_its_running_original(each_ansible, lab):
    vm = lab.create("alice", "web1")
    lab.cluster.clone(vm.vmid, 150, name="backup")

    listed = each_ansible.with_site()

    addresses = [listed.hosts[name]["ansible_host"] for name in ("web1", "backup")]
    assert addresses == [vm.ip, "no-address.invalid"]
