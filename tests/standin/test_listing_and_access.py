import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from tenure_demo.cluster import running_cluster
from tests.standin.client import ApiError, Client, eventually


def test_the_listing_lags_in_its_statistics_only(cluster, api, vm):
    cluster.tune(listing_lag=3600)
    cluster.start(8000)
    api.outcome(api.clone(8001))
    rows = api.listing()
    assert rows[8000]["status"] == "stopped"
    place = {"id": "qemu/8001", "type": "qemu", "vmid": 8001, "node": "pve1", "pool": "tenure"}
    assert rows[8001] == place | {"status": "unknown"}
    cluster.refresh_listing()
    assert api.listing()[8000]["status"] == "running"
    cluster.tune(listing_lag=0.02)
    cluster.stop(8000)
    eventually(lambda: api.listing()[8000]["status"] == "stopped")


def test_an_offline_node_does_not_answer(cluster, api, vm):
    cluster.set_online("pve1", False)
    assert api.listing()[8000]["status"] == "unknown"
    assert api("GET", "/nodes")[0]["status"] == "offline"
    with pytest.raises(ApiError, match="595"):
        api("GET", f"{vm}/config")


def test_pool_and_capacity_are_hidden_without_their_privileges(cluster, api, vm):
    assert api.listing()[8000]["pool"] == "tenure"
    assert [node["maxmem"] for node in api("GET", "/nodes")] == [64 * 1024**3] * 3
    assert api("GET", "/pools") == [{"poolid": "tenure"}]
    assert api("GET", "/pools/tenure")["members"][0]["name"] == "Copy-of-VM-debian-13"
    cluster.revoke("Pool.Audit")
    cluster.revoke("Sys.Audit")
    assert "pool" not in api.listing()[8000]
    assert "maxmem" not in api("GET", "/cluster/resources", type="node")[0]


def test_storages_files_and_bridges_are_listed(api):
    storages = api("GET", "/nodes/pve2/storage", content="images")
    assert {s["storage"]: (s["type"], s["shared"]) for s in storages if s["avail"]} == {
        "ceph": ("rbd", 1),
        "local-lvm": ("lvmthin", 0),
    }
    files = [file["volid"] for file in api("GET", "/nodes/pve2/storage/local/content")]
    assert files == ["local:iso/rocky-10.iso", "local:vztmpl/alpine.tar.xz"]
    bridges = api("GET", "/nodes/pve2/network", type="any_bridge")
    assert [bridge["iface"] for bridge in bridges] == ["vmbr0"]


def test_a_missing_vm_is_403_where_only_the_pool_gave_the_right(cluster, api, vm):
    cluster.delete(8000)
    with pytest.raises(ApiError, match="403"):
        api("POST", f"{vm}/status/stop")
    with pytest.raises(ApiError, match="500 Configuration file"):
        api("GET", f"{vm}/config")
    cluster.revoke("VM.Audit", "/vms")
    with pytest.raises(ApiError, match="403"):
        api("GET", f"{vm}/config")
    assert api("GET", "/cluster/nextid", vmid=8000) == "8000"


def test_permissions_resolve_pools_inheritance_and_token_limits(cluster, api, vm):
    def held(path):
        return api("GET", "/access/permissions", path=path)[path]

    assert held("/vms/8000").items() >= {"VM.Audit": 1, "VM.Allocate": 0}.items()
    assert held("/nodes/pve2") == {"Sys.Audit": 1}
    cluster.grant("/vms/100", "VM.Console")
    assert held("/vms/100") == {"VM.Console": 1}
    cluster.add_token("tenure@pve!narrow", "secret", privsep=True)
    api.use_token("tenure@pve!narrow", "secret")
    assert api.listing() == {}
    cluster.grant("/", "VM.Audit", "VM.Backup", to="tenure@pve!narrow")
    assert held("/vms/9000") == {"VM.Audit": 1}


def test_an_ungranted_token_logs_in_and_sees_nothing():
    with running_cluster(granted=False) as cluster, Client(cluster.connection) as api:
        assert api.listing() == api("GET", "/access/permissions") == {}


def test_version_8_has_its_own_agent_privilege():
    with running_cluster(version=8) as cluster, Client(cluster.connection) as api:
        assert api("GET", "/version")["release"] == "8.2"
        cluster.add_vm(100, "a", status="running", pool="tenure", agent=1)
        assert api("POST", "/nodes/pve1/qemu/100/agent/ping") == {"result": {}}
        cluster.revoke("VM.Monitor")
        with pytest.raises(ApiError, match=r"403 .*VM.Monitor"):
            api("POST", "/nodes/pve1/qemu/100/agent/ping")
        with pytest.raises(ValueError, match="invalid privilege"):
            cluster.grant("/vms", "VM.GuestAgent.Audit")


def test_a_password_gives_a_ticket_that_can_expire(cluster, api):
    del api.headers["Authorization"]
    with pytest.raises(ApiError, match="401"):
        api("POST", "/access/ticket", username=cluster.user, password="wrong")
    login = api("POST", "/access/ticket", username=cluster.user, password=cluster.password)
    api.cookies["PVEAuthCookie"] = login["ticket"]
    assert api.listing().keys() == {9000, 9001}
    assert cluster.writes == []
    cluster.expire_tickets()
    with pytest.raises(ApiError, match="401"):
        api.listing()


def test_the_ca_has_no_key_usage_and_the_fingerprint_is_the_servers(cluster, api):
    ca = x509.load_pem_x509_certificate(cluster.ca_file.read_bytes())
    assert x509.KeyUsage not in {type(extension.value) for extension in ca.extensions}
    with api.get(f"{api.base}/version", stream=True) as response:
        served = response.raw.connection.sock.getpeercert(binary_form=True)
    fingerprint = x509.load_der_x509_certificate(served).fingerprint(hashes.SHA256())
    assert fingerprint.hex(":").upper() == cluster.fingerprint
