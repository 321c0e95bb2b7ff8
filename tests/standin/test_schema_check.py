import pytest

from tenure_demo.records import Request
from tests.support import schema

pytestmark = pytest.mark.skipif(not schema.available(), reason=schema.UNAVAILABLE)

VM = "/nodes/pve1/qemu/100"


def test_good_requests_pass(cluster, api, vm):
    nic = "virtio=BC:24:11:00:00:01,bridge=vmbr0,tag=60,firewall=1"
    api("PUT", f"{vm}/config", net0=nic, ipconfig0="ip=dhcp", boot="order=scsi0", delete="net1")
    api("PUT", f"{vm}/config", cpu="host,flags=+aes", cicustom="vendor=local:snippets/a.yml")
    api.run("PUT", f"{vm}/resize", disk="scsi0", size="8G")
    api.run("DELETE", vm, purge=1)
    assert schema.violations(cluster.requests) == []


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"coers": "2"}, "coers"),
        ({"cores": "two"}, "integer"),
        ({"cores": "0"}, "minimum"),
        ({"onboot": "True"}, "boolean"),
        ({"ostype": "linux"}, "enumeration"),
        ({"name": "a_b"}, "DNS name"),
        ({"tags": "a:b"}, "tag"),
        ({"description": "x" * 8193}, "8192"),
        ({"sshkeys": "ssh-rsa AAAA"}, "urlencoded"),
        ({"net0": "virtio,brigde=vmbr0"}, "brigde"),
        ({"net0": "virtio,tag=5000"}, "4094"),
        ({"net0": "virtio,trunks=x"}, "pattern"),
        ({"net99": "virtio"}, "net99"),
        ({"ipconfig0": "ip=127.0.0.9"}, "ipconfig0"),
        ({"ipconfig0": "ip=dhcp,gateway=127.0.0.1"}, "gateway"),
        ({"boot": "sequence=scsi0"}, "sequence"),
        ({"scsi1": "ceph:8,cache=fast"}, "enumeration"),
        ({"cicustom": "usr=local:snippets/a.yml"}, "usr"),
        ({"cpu": "host,flag=+aes"}, "flag"),
        ({"delete": "cores,coers"}, "coers"),
    ],
)
def test_a_bad_parameter_is_named_for_both_versions(params, named):
    found = schema.violations([Request("PUT", f"{VM}/config", params)])
    assert [line.partition(":")[0] for line in found] == ["api-schema-8", "api-schema-9"]
    assert all(named in line for line in found)


@pytest.mark.parametrize(
    ("method", "path", "named"),
    [
        ("GET", f"{VM}/configs", "no such path"),
        ("POST", f"{VM}/resize", "no such method"),
        ("POST", f"{VM}/clone", "newid"),
        ("GET", "/nodes/pve1/qemu/12/config", "vmid"),
        ("DELETE", f"{VM}/", "segment"),
    ],
)
def test_a_bad_call_is_named(method, path, named):
    assert named in schema.violations([Request(method, path, {})])[0]


def test_a_parameter_that_only_version_9_knows_is_a_violation():
    found = schema.violations([Request("PUT", f"{VM}/config", {"allow-ksm": "1"})])
    assert [line.partition(":")[0] for line in found] == ["api-schema-8"]
