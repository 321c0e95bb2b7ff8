"""Honest mistakes change nothing, and the error names what was typed."""

import pytest


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("create a --memory 2", "tenure: memory: 2 MiB is less than 16 MiB (write 2G"),
        ("create a --password-file -", "password: it must have 5 to 256 characters."),
        ("create a --meta service=ldap,instance=dev", "Repeat --meta"),
        ("create a b --ip 127.60.0.77", "ip 127.60.0.77 is used for 2 VMs."),
        ("create a b --image debian-12", "tenure: a: The site has no image debian-12."),
        ("configure a --lease 3d", ". Use `tenure renew`."),
        ("play site.yml --limit a", "--limit. Options for ansible-playbook go after `--`."),
        ("--as alice list", "--as. Options follow the command."),
        ("stop --all", "--all needs a filter"),
        ("report --only foo", "'--only': 'foo' is"),
        ("schema", "site, batch. See"),
    ],
)
def test_on_the_command_line(lab, line, said):
    result = lab.cli(*line.split(), stdin="abc")
    assert (result.status, lab.cluster.writes) == (2, [])
    assert said in result.stderr


@pytest.mark.parametrize(
    ("vms", "said"),
    [
        ("[a, b]", "vms must be a list of mappings. Write each entry like {name: web1}."),
        ("[{name: 'a-{user}', for_each: web}]", 'web is a team, not a user. Write "@web".'),
        ("[{name: a}, {name: b, vcpus: 12}]", "tenure: b: vcpus is 12"),
    ],
)
def test_in_a_batch_file(lab, vms, said):
    result = lab.cli("apply", "-", "--yes", stdin=f"{{name: lab, vms: {vms}}}")
    assert (result.status, lab.cluster.writes) == (2, [])
    assert said in result.stderr


def test_a_password_after_its_flag_becomes_no_name_and_is_not_repeated(lab, monkeypatch):
    monkeypatch.setattr("tenure.cli.session.Session.ask_password", lambda _: "hunter2")
    result = lab.cli("create", "db1", "--password", "hunter2", "--json")
    assert (result.status, lab.guests(), lab.audit()) == (2, {}, [])
    assert "hunter2" not in result.stdout + result.stderr


def test_a_comma_in_a_metadata_value_is_no_mistake(lab):
    assert lab.cli("create", "a", "--meta", "base=dc=example,dc=org").status == 0
    assert lab.cli("show", "a", "--json").json["vms"][0]["meta"] == {"base": "dc=example,dc=org"}


def test_a_mistyped_node_in_the_site_file_is_no_outage(lab):
    lab.set_site(proxmox={"nodes": ["pve7"]})
    result = lab.cli("create", "a", "--json")
    assert (result.status, result.json["error"]["code"]) == (2, "unknown_node")


def test_a_batch_is_told_that_its_transferred_vm_has_left(lab):
    lab.ok("alice", "apply", "a", batch="lab")
    lab.ok("alice", "transfer", "a", to="bob")
    assert "transferred" in lab.run("alice", "apply", "a", batch="lab").error["message"]


def test_a_remote_commands_password_option_is_not_ours(lab):
    result = lab.cli("ssh", "nothing", "--json", "--", "tool", "--password", "x")
    assert result.json["error"]["code"] == "no_such_vm"


def test_a_json_flag_for_the_remote_command_is_not_tenures(lab):
    result = lab.cli("ssh", "nothing", "--as", "alice", "--", "lsblk", "--json")
    assert (result.status, result.stdout) == (3, "")
    assert "alice has no VM nothing" in result.stderr
