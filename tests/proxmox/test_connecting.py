import certifi
import pytest

from tenure.clock import Clock
from tenure.errors import InvalidError
from tenure.proxmox.client import Proxmox
from tenure_demo.cluster import running_cluster
from tests.support import schema
from tests.support.lab import Lab


def test_a_private_ca_is_used_whatever_the_environment_says(lab, monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "CURL_CA_BUNDLE"):
        monkeypatch.setenv(name, certifi.where())
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    assert lab.create("alice", "web1").vmid in lab.guests()


@pytest.mark.parametrize("trust", ["ca_file", "fingerprint", "insecure"])
@pytest.mark.parametrize("login", ["token", "password"])
def test_every_login_works_with_every_kind_of_trust(lab, login, trust):
    ways = {"ca_file": "ca.pem", "fingerprint": lab.cluster.fingerprint, "insecure": True}
    lab.set_site(proxmox={"ca_file": None, trust: ways[trust]})
    if login == "password":
        (lab.folder / "password").write_bytes(f"{lab.cluster.password}\r\n".encode("utf-8-sig"))
        lab.set_site(
            proxmox={"token_id": None, "user": lab.cluster.user, "password_file": "password"}
        )
    assert lab.cli("create", "web1", user="alice").status == 0
    assert lab.guest("web1").status == "running"


@pytest.mark.parametrize(
    "access",
    [{"ca_file": certifi.where()}, {"ca_file": None}, {"ca_file": None, "fingerprint": "ab" * 32}],
)
def test_an_untrusted_certificate_is_one_error_and_nothing_is_sent(lab, access):
    lab.set_site(proxmox=access)
    result = lab.cli("create", "web1", "--json")
    assert (result.status, result.json["error"]["code"]) == (2, "untrusted_certificate")
    assert len(result.stderr.splitlines()) == 1
    assert lab.cluster.requests == []


def test_a_certificate_of_the_right_ca_for_another_name_is_not_trusted(lab):
    # The same loopback address, in a spelling that the certificate does not list.
    lab.set_site(proxmox={"url": lab.cluster.url.replace("127.0.0.1", "127.1")})
    assert lab.cli("list", "--json").json["error"]["code"] == "untrusted_certificate"
    assert lab.cluster.requests == []


def test_a_wrong_token_is_one_error_after_one_try(lab):
    (lab.folder / "token").write_text("wrong")
    for words in (["create", "web1"], ["list"]):
        with lab.cluster.recording() as requests:
            result = lab.cli(*words, "--json")
        assert (result.status, result.json["error"]["code"], len(requests)) == (
            2,
            "login_failed",
            1,
        )


def test_a_page_that_is_not_the_api_is_one_error(lab):
    lab.cluster.fail("*", "*", 200, "<html>Sign in</html>", html=True, times=None)
    result = lab.cli("create", "web1", "--json")
    assert (result.status, result.json["error"]["code"]) == (2, "not_proxmox")


@pytest.mark.parametrize("segment", ["..", ".", "", "a/b", "a?b", "a#b", "%2e%2e", "a\n"])
def test_no_path_segment_can_change_the_route(lab, segment):
    api = Proxmox.of_site(lab.file, Clock()).api
    with pytest.raises(InvalidError):
        api.request("DELETE", ("nodes", "pve1", "qemu", 9000, "snapshot", segment), {})
    assert lab.cluster.requests == []


def test_version_8_serves_a_whole_life_and_its_error_texts_come_through(tmp_path):
    with running_cluster(version=8) as cluster:
        lab = Lab(cluster, tmp_path)
        lab.create("alice", "web1", disk="8G")
        cluster.fail("PUT", "*/config", 500, "only in the reason phrase")
        failed = lab.run("alice", "configure", {"name": "web1", "cores": 2})
        assert "only in the reason phrase" in failed.error["message"]
        lab.ok("alice", "delete", "web1")
        lab.close()
        assert lab.guests() == {}
        assert not schema.available() or schema.violations(cluster.requests) == []
