"""Steps and host keys against a real sshd, with the worker called directly."""

import subprocess

import pytest

from tenure.cli.session import gate_user
from tests.provision.conftest import ADDRESS, booted, guest_keys
from tests.support.lab import ME

pytestmark = pytest.mark.usefixtures("steps")


def ssh_with(lab, config, name):
    (lab.folder / "ssh.conf").write_text(config)
    own = ["-i", lab.folder / ".ssh/id_ed25519", "-o", f"UserKnownHostsFile={lab.folder}/known"]
    command = ["ssh", "-F", lab.folder / "ssh.conf", "-o", "BatchMode=yes", *own, name, "whoami"]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def test_a_failed_step_leaves_the_vm_up_and_can_be_run_again(lab, guest):
    batch = "{name: lab, vms: [{name: web1, provision: [fragile, greet]}]}"
    with guest.cloud_init(lab, "web1"):
        failed = lab.cli("apply", "-", "--yes", "--json", user="alice", stdin=batch)

    assert failed.status == 1
    assert failed.json["vms"][0]["steps"] == {"fragile": "failed", "greet": "skipped"}
    assert "Need the flag" in failed.stderr
    assert "tenure provision web1 --step fragile,greet" in failed.stderr
    assert lab.guest("web1").status == "running"

    guest.shell("touch /tmp/flag")
    again = lab.cli("provision", "web1", "--step", "fragile,greet", user="alice")

    assert again.stdout == "web1: step fragile: nothing to change\nweb1: step greet: done\n"
    assert guest.shell("cat /tmp/greeting") == "hello alice"
    assert [entry["outcome"] for entry in lab.audit(action="provision")] == ["failed", "ok"]


def test_one_vms_key_does_not_open_another(lab, guest):
    lab.create(ME, "web1")
    lab.create(ME, "web2")
    guest.authorize(*guest_keys(lab, "web2"))

    result = lab.cli("provision", "web1", "--step=greet", "--json")

    assert (result.status, result.json["error"]["code"]) == (1, "key_denied")
    assert lab.row("web1").host_keys is None


def test_a_changed_host_key_is_an_alarm_until_it_is_forgotten(lab, guest, own_key):
    assert lab.cli("create", "web1", "--wait", "--ssh-key", own_key).status == 0
    guest.authorize(*guest_keys(lab, "web1"))
    assert lab.row("web1").host_keys.splitlines()[0] == guest.host_key
    assert ssh_with(lab, lab.cli("ssh-config").stdout, "web1").stdout == "debian\n"

    guest.renew_host_keys()

    assert "verification failed" in ssh_with(lab, lab.cli("ssh-config").stdout, "web1").stderr
    refused = lab.cli("provision", "web1", "--step=greet", "--json")
    assert refused.json["error"]["code"] == "host_key_changed"
    fresh = lab.cli("ssh-config", "web1", "--forget-host-key").stdout
    assert ssh_with(lab, fresh, "web1").stdout == "debian\n"
    assert len(lab.audit(action="forget_host_key")) == 1


def test_a_reused_address_and_new_cloud_init_data_raise_no_alarm(lab, guest, own_key):
    def logs_in(name):
        return ssh_with(lab, lab.cli("ssh-config").stdout, name).stdout == "debian\n"

    booted(lab, guest, ME, "web1", ssh_keys=own_key)
    assert logs_in("web1")

    lab.ok(ME, "configure", {"name": "web1", "searchdomain": "example.org"})
    guest.renew_host_keys()
    assert logs_in("web1")

    lab.ok(ME, "delete", "web1")
    guest.renew_host_keys()
    booted(lab, guest, ME, "web1", ssh_keys=own_key, ip=ADDRESS)
    assert logs_in("web1")


def test_ssh_runs_a_command_and_passes_on_its_status(lab, guest, own_key):
    booted(lab, guest, ME, "web1", ssh_keys=own_key)
    key = lab.folder / ".ssh/id_ed25519"

    result = lab.process("ssh", "web1", "--", "-i", key, "whoami; exit 7")

    assert (result.status, result.stdout) == (7, "debian\n")


def test_wait_finds_a_dhcp_address_through_the_agent(lab, guest):
    vm = lab.create(ME, "web1", ip="dhcp", agent=True)
    mac = lab.guest("web1").config["net0"].split(",")[0].split("=")[1]
    nic = {"name": "eth0", "hardware-address": mac, "ip-addresses": [{"ip-address": ADDRESS}]}
    lab.cluster.set_agent(vm.vmid, interfaces=[nic])

    result = lab.cli("create", "web1", "--wait", "--timeout=10", "--json")

    assert (result.status, result.json["vms"][0]["ip"]) == (0, ADDRESS)


def test_through_the_gate_the_configuration_holds_ones_own_vms_and_no_path(lab, guest):
    lab.create("bob", "web1")
    lab.create("alice", "web2")

    token = gate_user.set("bob")
    try:
        config = lab.cli("ssh-config").stdout
    finally:
        gate_user.reset(token)

    assert [line for line in config.splitlines() if line.startswith("Host ")] == ["Host web1"]
    assert guest.host_key in config
    assert "File" not in config


def test_no_key_is_kept_from_an_address_that_the_vm_has_left(lab, guest):
    vm = lab.create(ME, "web1")
    lab.cluster.set_config(vm.vmid, ipconfig0="ip=127.60.0.90/24")

    assert lab.cli("ssh", "web1", "--json").json["error"]["code"] == "readdressed"
    config = lab.cli("ssh-config")

    assert (config.stdout, "left out: The address of web1" in config.stderr) == ("", True)
    assert lab.row("web1").host_keys is None
