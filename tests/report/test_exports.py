"""`metrics` and `hosts`, and the programs that read them."""

import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.machine import need

RULES = Path(__file__).parents[2] / "jobs" / "prometheus-rules.yml"


def samples(lab):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(lab.cli("metrics").stdout)
        for sample in family.samples
    }


def test_metrics_have_use_quotas_failures_and_the_last_runs(lab):
    lab.set_site(quotas={"default": {"memory": "8G"}}, trash="1d")
    lab.ok("alice", "create", *({"name": name, "memory": "2G"} for name in "abc"))
    lab.ok("alice", "delete", "b")
    assert samples(lab)["tenure_last_reconcile_timestamp_seconds",] == 0
    lab.cluster.delete(lab.row("c").vmid)
    assert lab.run("alice", "stop", "a", "c").status == "failed"
    for operation in ("reap", "reconcile"):
        lab.ok("admin", operation)

    found, now = samples(lab), lab.clock.now().timestamp()
    assert all(name.startswith("tenure_") for name, *_ in found)
    assert [found["tenure_vms", s] for s in ("active", "trashed", "lost", "stuck")] == [1, 1, 1, 0]
    assert found["tenure_allocated_memory_bytes", "alice", ""] == 2 * 2**30
    assert found["tenure_quota_allowed_memory_bytes", "user", "alice"] == 8 * 2**30
    assert [found["tenure_jobs_failed_total", name] for name in ("stop", "create")] == [1, 0]
    for name in ("reap", "reconcile"):
        assert found[f"tenure_last_{name}_timestamp_seconds",] == pytest.approx(now, abs=600)
    assert lab.cli("metrics", user="alice").status == 3


def test_promtool_accepts_the_metrics_and_the_rules(lab):
    need(shutil.which("promtool"), "promtool")
    lab.set_site(quotas={"teams": {"web": {"memory": "8G"}}})
    lab.create("alice", "web1", team="web")
    text = lab.cli("metrics").stdout
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    subprocess.run(["promtool", "check", "rules", RULES], check=True)
    words = RULES.read_text().translate(str.maketrans("([{)", "    ")).split()
    assert {word for word in words if word.startswith("tenure_")} <= {n for n, *_ in samples(lab)}


def names(lab, user=None):
    result = lab.cli("hosts", "--domain", "VMs.test.", user=user)
    assert result.status == 0, result.stderr
    return [line.split()[1].removesuffix(".vms.test") for line in result.stdout.splitlines()]


def test_hosts_has_only_addresses_that_are_surely_the_vms(lab):
    lab.set_site(trash="1d")
    lab.ok(
        "alice", "create", "good", "trashed", "gone", "moved", "a.b", {"name": "dh", "ip": "dhcp"}
    )
    lab.create("carol", "teams", team="web")
    lab.create("bob", "bobs")
    with lab.ledger.write() as db:
        db.vms.save(db.vms.live("good").replace(shared_with=("bob",)))
    lab.ok("alice", "delete", "trashed")
    lab.cluster.delete(lab.row("gone").vmid)
    lab.cluster.set_config(lab.row("moved").vmid, ipconfig0=f"ip={lab.row('teams').ip}/24")
    assert names(lab, "alice") == ["good", "teams"]
    assert names(lab, "bob") == ["bobs"]
    lab.ok("admin", "reconcile")
    assert names(lab) == ["bobs", "good"]


@pytest.mark.parametrize("domain", ["", "a b", "a..b", "x\n127.0.0.9 y", "-a.test", "a." * 100])
def test_a_bad_domain_is_refused(lab, domain):
    assert lab.cli("hosts", f"--domain={domain}", "--json").json["error"]["code"] == "bad_value"


def test_dnsmasq_answers_from_the_hosts_file(lab):
    dnsmasq = shutil.which("dnsmasq") or shutil.which("dnsmasq", path="/usr/sbin")
    need(dnsmasq, "dnsmasq")
    address, file = lab.create("alice", "web1").ip, lab.folder / "hosts"
    file.write_text(lab.cli("hosts", "--domain", "vms.test").stdout)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    only_this_file = ["--conf-file=/dev/null", "--no-resolv", "--no-hosts", f"--addn-hosts={file}"]
    on_loopback = ["--bind-interfaces", "--listen-address=127.0.0.1", f"--port={port}"]
    with subprocess.Popen([dnsmasq, "--no-daemon", *only_this_file, *on_loopback]) as server:
        try:
            assert ask_for_address(port, b"\4web1\3vms\4test\0") == address
        finally:
            server.terminate()


def ask_for_address(port, encoded_name):
    """One DNS query for an A record. The address is the end of the answer."""
    query = bytes.fromhex("0001 0100 0001 0000 0000 0000") + encoded_name + b"\0\1\0\1"
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(1)
        client.connect(("127.0.0.1", port))
        for _ in range(100):
            try:
                client.send(query)
                return socket.inet_ntoa(client.recv(512)[-4:])
            except OSError:
                time.sleep(0.1)
    return None
