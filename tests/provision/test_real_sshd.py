"""The whole way: the command, the image, Ansible, and a real sshd."""

import json

import pytest

from tests.provision.conftest import ADDRESS, use_port
from tests.provision.guest import guest_image, running_guest

pytestmark = pytest.mark.usefixtures("steps")


@pytest.mark.slow
def test_the_zabbix_agent_is_installed_and_configured_once(lab, steps, podman, image):
    agent = {
        "zabbix_server": "127.0.0.9",
        "zabbix_agent_server_active": "",
        "zabbix_agent_port": 20050,
        "zabbix_agent_settings": {"ListenIP": ADDRESS},
    }
    steps["zabbix"] = {"role": "tenure.pve.zabbix_agent", "vars": agent}
    lab.set_site(runner={"engine": "podman", "image": image}, provision={"steps": steps})
    with running_guest(guest_image(podman), ADDRESS) as guest:
        use_port(lab, guest.port)
        assert guest.shell("ls /usr/sbin | grep zabbix || true") == ""
        with guest.cloud_init(lab, "mon1"):
            first = lab.process(
                "create", "mon1", "--provision=zabbix,greet", "--timeout=15", "--json", "-vvvv"
            )

        assert first.status == 0, first.stderr[-3000:]
        assert first.json["vms"][0]["steps"] == {"zabbix": "changed", "greet": "changed"}
        settings = guest.shell("grep '^[A-Z]' /etc/zabbix/zabbix_agentd.conf").split()
        assert {"Server=127.0.0.9", "Hostname=mon1", f"ListenIP={ADDRESS}"} <= set(settings)
        running = guest.shell("pgrep --oldest zabbix_agentd")

        second = lab.process("provision", "mon1", "--step", "zabbix", "--json")

        assert (second.status, second.json["changed"]) == (0, False), second.stderr
        assert guest.shell("pgrep --oldest zabbix_agentd") == running
        assert lab.row("mon1").host_keys.splitlines()[0] == guest.host_key

    assert [entry["isolation"] for entry in lab.audit(action="provision")] == ["podman"] * 2
    assert lab.cli("audit", "verify").status == 0
    kept = b"".join(path.read_bytes() for path in lab.state_dir.rglob("*") if path.is_file())
    for secret in ("PRIVATE KEY", "canary-provision-secret"):
        assert secret.encode() not in kept
        assert secret not in first.stdout + first.stderr


def test_a_playbook_with_no_launcher_provisions_what_it_creates(lab, guest):
    answers = {"vm_name": "web1", "provision": "greet", "tower_job_id": 7}

    with guest.cloud_init(lab, "web1"):
        result = lab.playbook("tenure.pve.create", "-e", json.dumps(answers))

    assert result.status == 0, result.stdout
    assert guest.shell("cat /tmp/greeting") == f"hello {lab.row('web1').owner}"
    assert [entry["steps"] for entry in lab.audit(action="provision")] == [{"greet": "changed"}]
