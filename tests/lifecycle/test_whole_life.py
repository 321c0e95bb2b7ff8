import pytest

from tests.support.lab import BOTH_DATABASES

pytestmark = BOTH_DATABASES


@pytest.mark.parametrize("image", ["debian-13", "debian-local", "rocky-iso", "alpine"])
def test_each_operation_rehearsed_refused_done_and_repeated(lab, image):
    volumes = lab.cluster.volumes()

    def take(operation, fields=None, **options):
        vm = {"name": "web1", **(fields or {})}
        with lab.cluster.recording() as requests:
            rows = lab.rows()
            assert lab.ok("alice", operation, vm, dry_run=True, **options).changed
            if rows:
                assert lab.run("bob", operation, vm, **options).status == "refused"
            assert lab.rows() == rows
        assert not any(request.is_write for request in requests)
        assert lab.ok("alice", operation, vm, **options).changed
        if operation not in ("reboot", "rollback"):
            with lab.cluster.recording() as requests:
                assert not lab.ok("alice", operation, vm, **options).changed
            assert not any(request.is_write for request in requests)

    take("create", {"image": image, "cores": 2, "memory": "2G", "tags": "a,b", "notes": "hi"})
    guest = lab.guest("web1")
    assert (guest.status, guest.pool, int(guest.config["cores"])) == ("running", "tenure", 2)
    assert lab.row("web1").ip == "127.60.0.50"
    take("snapshot", snapshot="first")
    take("configure", {"cores": 3, "network": "infra"})
    assert (int(lab.guest("web1").config["cores"]), lab.row("web1").cores) == (3, 3)
    assert (lab.guest("web1").status, lab.row("web1").ip) == ("running", "127.30.0.1")
    take("rollback", snapshot="first")
    assert (lab.row("web1").cores, lab.row("web1").ip) == (2, "127.60.0.50")
    take("snapshot_delete", snapshot="first")
    take("configure", {"disk": "30G"})
    assert lab.row("web1").disk_mib == 30 * 1024
    take("stop")
    assert lab.guest("web1").status == "stopped"
    take("start")
    take("reboot")
    assert lab.guest("web1").status == "running"
    take("delete")
    assert (lab.guests(), lab.rows(), lab.cluster.volumes()) == ({}, {}, volumes)
