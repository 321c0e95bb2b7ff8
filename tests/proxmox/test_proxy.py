"""A cluster that can be reached only through a proxy."""

import stat

import pytest

from tenure.errors import InvalidError
from tenure.model.cluster import ProxmoxAccess
from tenure.model.validation import validate
from tenure.proxmox.discovery import certificate_of
from tenure.proxmox.errors import NoAnswerError
from tenure_demo.certs import make_certificates
from tests.inventory.running import Ansible
from tests.support.proxy import connect_proxy

LOGIN, QUOTED = "kim:hunter2/é@x", "kim:hunter2%2Fé@x"


@pytest.fixture
def proxy(lab):
    with connect_proxy(lab.cluster.url, LOGIN) as proxy:
        proxy.url = f"http://{QUOTED}@{proxy.address}"
        lab.set_site(proxmox={"url": proxy.hidden_url, "proxy": proxy.url})
        yield proxy


def test_a_real_job_goes_through_it_and_leaves_no_password_behind(lab, proxy):
    result = lab.process("create", "web1")
    assert result.status == 0, result.stderr
    assert lab.guest("web1").status == "running"
    assert set(proxy.tunnels) == {proxy.hidden_url.removeprefix("https://")}
    kept = b"".join(path.read_bytes() for path in lab.state_dir.rglob("*") if path.is_file())
    assert b"hunter2" not in kept + result.stdout.encode() + result.stderr.encode()


@pytest.mark.parametrize("pinned", [True, False])
def test_the_certificate_is_checked_behind_it(lab, proxy, pinned):
    lab.set_site(proxmox={"ca_file": None, "fingerprint": "ab" * 32 if pinned else None})
    assert lab.cli("create", "web1", "--json").json["error"]["code"] == "untrusted_certificate"
    assert lab.cluster.requests == []


def test_an_answer_that_is_lost_behind_it_may_have_been_carried_out(lab, proxy):
    path = ("nodes", "pve1", "qemu", lab.create("alice", "web1").vmid, "config")
    lab.cluster.lose_answer("PUT", "*/config")
    with pytest.raises(NoAnswerError):
        lab.context("alice").proxmox.api.request("PUT", path, {"cores": 2})


def test_a_proxy_with_tls_is_checked_by_the_systems_cas(lab, monkeypatch):
    certificates = make_certificates()
    with connect_proxy(lab.cluster.url, tls=certificates.server_context) as proxy:
        pinned = {"ca_file": None, "fingerprint": lab.cluster.fingerprint}
        lab.set_site(
            proxmox=pinned | {"url": proxy.hidden_url, "proxy": f"https://{proxy.address}"}
        )
        assert f"or of the proxy https://{proxy.address}" in lab.cli("create", "web1").stderr
        assert proxy.tunnels == []
        (lab.folder / "system.pem").write_bytes(certificates.ca_pem)
        monkeypatch.setenv("SSL_CERT_FILE", str(lab.folder / "system.pem"))
        assert certificate_of(lab.file.site.proxmox).fingerprint == lab.cluster.fingerprint
        assert lab.create("alice", "web1").vmid in lab.guests()


def test_a_refusal_names_the_proxy_and_not_its_password(lab, proxy):
    lab.set_site(proxmox={"proxy": f"http://kim:hunter3@{proxy.address}"})
    result = lab.cli("create", "web1", "--json")
    assert result.json["error"]["code"] == "unreachable"
    assert f"407 Proxy Authentication Required) through the proxy http://{proxy.address}" in (
        result.stderr
    )
    assert "hunter3" not in result.stdout + result.stderr


def test_https_proxy_is_not_used_and_the_error_names_the_key(lab, proxy, monkeypatch):
    lab.set_site(proxmox={"proxy": None})
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    result = lab.cli("create", "web1")
    assert "ignores HTTPS_PROXY: to use a proxy, set proxmox.proxy" in result.stderr
    assert "hunter2" not in result.stderr
    assert proxy.tunnels == []


def test_init_and_doctor_go_through_it(lab, proxy):
    lab.config = lab.folder / "new" / "tenure.yml"
    where = ("--url", proxy.hidden_url, "--fingerprint", lab.cluster.fingerprint)
    secret = ("--token-secret-file", lab.folder / "token")
    result = lab.cli("init", *where, *secret, "--proxy", proxy.url, "--engine", "none")
    assert result.status == 0, result.stderr
    assert stat.S_IMODE(lab.config.stat().st_mode) == 0o600
    lab.config.chmod(0o644)
    doctor = lab.cli("doctor").stdout
    assert "verified by its fingerprint" in " ".join(doctor.split())
    assert "the proxy's password" in " ".join(doctor.split())
    assert "hunter2" not in doctor + result.stdout + result.stderr


def test_the_inventory_takes_the_sites_proxy_or_its_own(lab, proxy):
    ansible = Ansible(lab)
    hosts = ansible.with_site().hosts.keys()
    assert hosts == {guest.name for guest in lab.cluster.guests().values()}
    assert ansible.without_site(url=proxy.hidden_url, proxy=proxy.url).hosts.keys() == hosts


@pytest.mark.parametrize(
    "text",
    ["socks5://kim:hunter2@p:1080", "http://kim:hunter2/x@p", "kim:hunter2", "kim:hunter2@p:99999"],
)
def test_a_bad_proxy_is_refused_without_being_repeated(text):
    with pytest.raises(InvalidError, match="not an HTTP proxy") as caught:
        validate(ProxmoxAccess, {"url": "pve1", "user": "kim@pve", "proxy": text})
    assert "hunter2" not in str(caught.value)
