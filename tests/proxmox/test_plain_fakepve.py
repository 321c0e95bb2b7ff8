"""fakepve as its authors wrote it, so that the product cannot lean on this project's own layer."""

import asyncio
import threading
from types import SimpleNamespace

import pytest
from fakepve import FakePve
from fakepve.certs import make_cert

from tests.support.lab import Lab


@pytest.fixture
def plain(tmp_path):
    pve, loop = FakePve(host="127.0.0.1", port=0), asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    pve.apitokens["tenure@pve!runner"] = "secret"
    pve.pools["tenure"] = set()
    disks = {
        "scsi0": "local-lvm:base-9000-disk-0,size=4G",
        "ide2": "local-lvm:vm-9000-cloudinit,media=cdrom",
    }
    config = {"cores": 1, "memory": 1024, "net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0", **disks}
    pve.add_vm(9000, "debian-13", template=True, config=config)
    certificate, key, _ = make_cert(str(tmp_path))
    asyncio.run_coroutine_threadsafe(pve.start(certificate, key), loop).result(30)
    cluster = SimpleNamespace(
        url=f"https://127.0.0.1:{pve.port}",
        ca_file=tmp_path / certificate,
        token_id="tenure@pve!runner",
        token_secret="secret",
        follow_clock=lambda _: None,
    )
    lab = Lab(cluster, tmp_path)
    yield lab, pve
    lab.close()
    asyncio.run_coroutine_threadsafe(pve.stop(), loop).result(30)
    loop.call_soon_threadsafe(loop.stop)


def test_a_whole_life(plain):
    lab, pve = plain
    request = {
        "name": "web1",
        "cores": 2,
        "tags": "Web,db",
        "notes": "hi\n",
        "password": "secret1",
        "disks": [8],
    }
    lab.ok("alice", "create", request)
    assert not lab.ok("alice", "create", request).changed
    lab.ok(
        "alice", "configure", {"name": "web1", "memory": "2G", "ip": "127.60.0.99"}, restart=False
    )
    assert lab.run("bob", "create", {"name": "b", "ip": "127.60.0.99"}).status == "refused"
    # fakepve has no handler for `GET feature`, and so confirms none.
    assert lab.run("alice", "snapshot", "web1", snapshot="first").error["code"] == "no_snapshots"
    for operation in ("reboot", "stop", "start"):
        lab.ok("alice", operation, "web1")
    assert (pve.vm(8000).status, str(pve.vm(8000).config["memory"])) == ("running", "2048")
    assert lab.row("web1").disk_mib == 12 * 1024
    lab.ok("alice", "delete", "web1")
    assert [guest.vmid for guest in pve._guests()] == [9000]


def test_a_resize_that_is_accepted_and_does_nothing_is_no_success(plain):
    lab, pve = plain
    assert lab.run("alice", "create", {"name": "web1", "disk": "8G"}).error["code"] == "no_effect"
    assert [guest.vmid for guest in pve._guests()] == [9000]
