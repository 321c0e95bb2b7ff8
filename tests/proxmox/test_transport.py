"""What the connection promises, beyond logins and certificates."""

import logging
import socket
import subprocess
import sys
import threading
import warnings
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tenure.errors import InvalidError
from tenure.proxmox.client import Proxmox
from tenure.proxmox.errors import NoAnswerError, ProxmoxError, UnreachableError

CONFIG = ("nodes", "pve1", "qemu", 9000, "config")


@pytest.fixture
def api(lab):
    with closing(Proxmox.of_site(lab.file, lab.clock).api) as api:
        yield api


def output_of(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True)


def test_help_does_not_import_the_transport():
    script = "import sys; from tenure.cli.main import run; run(['--help']); print(*sys.modules)"
    assert not {"proxmoxer", "requests", "urllib3"} & set(output_of(script).split())


def test_insecure_neither_warns_nor_silences_others(lab):
    lab.set_site(proxmox={"ca_file": None, "insecure": True})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        filters = list(warnings.filters)
        with closing(Proxmox.of_site(lab.file, lab.clock).api) as api:
            assert api.get("version")["version"]
        assert warnings.filters == filters
    assert not [warning for warning in caught if "urllib3" in warning.category.__module__]
    assert "proxmoxer.backends.https" not in output_of(
        "import sys, tenure.proxmox.connection; print(*sys.modules)"
    )


def test_a_netrc_does_not_replace_the_token(lab, monkeypatch):
    (lab.folder / "netrc").write_text("default login someone password other")
    monkeypatch.setenv("NETRC", str(lab.folder / "netrc"))
    assert lab.context("alice").proxmox.listing().guests


def test_the_clusters_time_is_that_of_its_last_answer(api):
    assert api.cluster_time is None
    api.get("version")
    assert abs(api.cluster_time - datetime.now(UTC)) < timedelta(minutes=1)


def test_only_a_read_is_sent_again(lab, api):
    lab.cluster.fail("GET", "*/config", 500, "user name not set", times=2)
    assert api.get(*CONFIG)["template"]
    lab.cluster.fail("PUT", "*/config", 500, "user name not set")
    with pytest.raises(ProxmoxError, match="user name not set"):
        api.request("PUT", CONFIG, {"cores": 2})
    lab.cluster.drop_request("PUT", "*/config")
    with pytest.raises(NoAnswerError):
        api.request("PUT", CONFIG, {"cores": 2})
    assert [request.method for request in lab.cluster.requests] == ["GET"] * 3 + ["PUT"] * 2


def test_a_redirect_is_not_the_api(lab, api):
    lab.cluster.fail("GET", "*", 302, "Found")
    with pytest.raises(InvalidError, match="HTTP 302"):
        api.get("version")


def test_a_write_whose_handshake_fails_was_not_delivered(lab):
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=lambda: server.accept()[0].close(), daemon=True).start()
        lab.set_site(proxmox={"url": f"https://127.0.0.1:{server.getsockname()[1]}"})
        with pytest.raises(UnreachableError):
            lab.context("alice").proxmox.api.request("PUT", CONFIG, {"cores": 2})


def test_the_most_verbose_log_holds_no_secret(lab, caplog):
    caplog.set_level(logging.DEBUG, "tenure")
    caplog.set_level(logging.DEBUG)
    (lab.folder / "password").write_text(lab.cluster.password)
    lab.set_site(proxmox={"token_id": None, "user": lab.cluster.user, "password_file": "password"})
    lab.create("alice", "web1", password="guest-secret")
    assert "cipassword" in caplog.text
    assert "guest-secret" not in caplog.text
    assert lab.cluster.password not in caplog.text


def test_a_users_name_is_sent_in_the_form_that_proxmox_decodes(lab):
    lab.set_site(proxmox={"token_id": "jörg;50%@pve!runner"})
    session = Proxmox.of_site(lab.file, lab.clock).api._session
    assert session.login_headers["Authorization"].startswith("PVEAPIToken=j%F6rg%3B50%25@pve!")
