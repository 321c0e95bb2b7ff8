"""What Proxmox's own code does under load, on a refusal, and during a backup."""

import pytest

from tenure_demo.records import NO_USER_NAME, NO_WORKER
from tests.faults.crashing import run_until
from tests.faults.invariants import check_settled, reconcile_and_check
from tests.support.keys import TWO_RSA_KEYS


def settings(guest):
    return {k: str(v) for k, v in (guest.config | guest.pending).items() if k != "digest"}


def warnings(result):
    return " ".join(warning for vm in result.as_json()["vms"] for warning in vm["warnings"])


def message(result):
    return " ".join(result.as_json()["error"].values())


def test_200_vms_come_and_go_while_proxmox_stumbles(lab):
    volumes = lab.cluster.volumes()
    lab.set_site(networks={"dev": {"bridge": "vmbr0", "subnet": "127.60.0.0/23"}})
    lab.cluster.tune(no_user_name_rate=0.1, no_worker_rate=0.02, seed=1)
    names = [f"vm{number}" for number in range(200)]

    lab.ok("alice", "create", *({"name": name, "ssh_keys": TWO_RSA_KEYS} for name in names))
    guests = lab.guests().values()
    assert sorted(guest.name for guest in guests if guest.status == "running") == sorted(names)
    assert all(guest.config["sshkeys"].count("ssh-rsa") == 2 for guest in guests)
    lab.ok("alice", "delete", *names)

    strikes = lab.cluster.strikes()
    assert min(strikes[NO_USER_NAME], strikes[NO_WORKER]) >= 10, strikes
    assert (lab.guests(), lab.rows(), lab.cluster.volumes()) == ({}, {}, volumes)


@pytest.mark.parametrize("task", ["qmclone", "qmstart", "qmstop", "qmdestroy"])
def test_a_task_that_did_not_start_is_sent_again(lab, task):
    lab.cluster.fail_worker_start(task)
    vmid = lab.create("alice", "web1").vmid
    assert [(g.vmid, g.status) for g in lab.guests().values()] == [(vmid, "running")]
    lab.ok("alice", "delete", "web1")
    assert (lab.guests(), lab.cluster.strikes()[NO_WORKER]) == ({}, 1)


@pytest.mark.parametrize("image", ["rocky-iso", "alpine"])
def test_the_stub_of_a_create_that_did_not_start_is_reported(lab, image):
    lab.cluster.fail_worker_start()
    result = lab.ok("alice", "create", {"name": "web1", "image": image})
    assert "destroy 8000" in warnings(result)
    assert (lab.row("web1").vmid, lab.guest("web1").status) == (8001, "running")


@pytest.mark.parametrize("power", ["running", "stopped"])
def test_a_refused_change_of_network_leaves_the_guest_as_it_was(lab, power):
    lab.set_site(networks={"other": {"bridge": "vmbr1", "subnet": "127.61.0.0/24"}})
    lab.cluster.add_bridge("vmbr1")
    row, before = lab.create("alice", "web1", power=power), settings(lab.guest("web1"))
    lab.cluster.grant("/sdn/zones/localnetwork/vmbr1", "SDN.Use")
    # The plan would see a grant that is missing from the start.
    old_bridge = "/sdn/zones/localnetwork/vmbr0"
    lab.cluster.before("PUT", "*/config", lambda _: lab.cluster.revoke("SDN.Use", old_bridge))
    started_with = []
    lab.cluster.before(
        "POST", "*/start", lambda _: started_with.append(settings(lab.guest("web1")))
    )

    result = lab.cli("configure", "web1", "--network", "other", "--yes", "--json", user="alice")

    assert "SDN.Use" in result.json["error"]["message"]
    assert (settings(lab.guest("web1")), lab.guest("web1").status) == (before, power)
    assert all(seen == before for seen in started_with)
    assert (lab.row("web1").ip, lab.row("web1").network) == (row.ip, "dev")
    assert power == "running" or (result.status, result.json["changed"]) == (2, False)


def store_half(lab, vmid):
    """As Proxmox does: some keys are stored, and then the write is refused."""
    lab.cluster.before("PUT", "*/config", lambda _: lab.cluster.set_config(vmid, memory=256))
    lab.cluster.fail("PUT", "*/config", 500, "invalid bootorder")


@pytest.mark.parametrize("killed", [None, "before POST start", "after a commit"])
def test_half_a_write_is_put_back_before_the_vm_starts(lab, killed):
    vmid, before = lab.create("alice", "web1", memory=1024).vmid, settings(lab.guest("web1"))
    store_half(lab, vmid)
    change = ("alice", "configure", {"name": "web1", "memory": 256, "cores": 2})
    if killed:
        assert run_until(lab, 13 if killed == "after a commit" else killed, *change)
        reconcile_and_check(lab)
    else:
        assert lab.run(*change).status == "failed"
    assert (settings(lab.guest("web1")), lab.guest("web1").status) == (before, "running")
    assert lab.row("web1").memory_mib == 1024


def test_what_cannot_be_put_back_is_named_and_the_vm_stays_stopped(lab):
    vmid = lab.create("alice", "web1", memory=1024).vmid
    store_half(lab, vmid)
    lab.cluster.fail("PUT", "*/config", 500, "no", times=None)

    result = lab.run("alice", "configure", {"name": "web1", "memory": 256, "cores": 2})

    assert (result.status, result.changed) == ("failed", True)
    assert "memory is 256, and was 1024" in warnings(result)
    assert (lab.guest("web1").status, lab.row("web1").memory_mib) == ("stopped", 256)


def test_a_failed_start_shows_its_cause_and_the_vm_runs_as_before(lab):
    lab.create("alice", "web1", memory=1024)
    lab.cluster.fail_start_for_memory()

    result = lab.run("alice", "configure", {"name": "web1", "memory": "32G"})

    assert "Cannot allocate memory" in message(result)
    assert "task log" not in message(result)
    guest = lab.guest("web1")
    assert (guest.status, int(guest.config["memory"])) == ("running", 1024)


def test_a_missing_privilege_at_the_end_of_a_task_exits_2(lab):
    lab.create("alice", "web1", power="stopped")
    lab.cluster.before("PUT", "*/resize", lambda _: lab.cluster.revoke("Datastore.AllocateSpace"))
    result = lab.cli("configure", "web1", "--disk", "50G", "--json", user="alice")
    assert (result.status, result.json["error"]["code"]) == (2, "missing_privilege")
    assert "Datastore.AllocateSpace" in result.stderr


@pytest.mark.parametrize(
    ("command", "lacking"),
    [
        (["stop", "web1"], "VM.PowerMgmt"),
        (["delete", "web1", "--yes"], "VM.PowerMgmt"),
        (["snapshot", "create", "web1"], "VM.Snapshot"),
        (["configure", "web1", "--tags", "a"], "VM.Config.Options"),
        (["create", "web2"], "VM.Clone"),
        (["create", "web2"], "VM.Config.Cloudinit VM.Config.Network"),
        (["create", "web2"], "VM.Audit"),
        (["stop", "web1"], "VM.Audit"),
    ],
)
def test_a_token_without_the_right_exits_2_and_names_it(lab, command, lacking):
    vmid = lab.create("alice", "web1").vmid
    for privilege in lacking.split():
        lab.cluster.revoke(privilege)
    result = lab.cli(*command, user="alice")
    assert result.status == 2, result.stderr
    assert any(privilege in result.stderr for privilege in lacking.split())
    assert [(g.vmid, g.status) for g in lab.guests().values()] == [(vmid, "running")]


def test_destroys_on_one_storage_take_turns_and_lose_no_disk(lab):
    volumes, names = lab.cluster.volumes(), [f"vm{number}" for number in range(40)]
    lab.ok("alice", "create", *({"name": name, "power": "stopped"} for name in names))
    lab.cluster.tune(free_seconds=0.01)
    lab.ok("alice", "delete", *names)
    assert lab.cluster.volumes() == volumes


@pytest.mark.parametrize("warns", [False, True])
def test_a_disk_that_stays_is_reported_in_the_result_and_the_audit(lab, warns):
    volumes = lab.cluster.volumes()
    lab.create("alice", "web1", full=True)
    lab.cluster.leave_disks(warns=warns)
    result = lab.ok("alice", "delete", "web1")
    assert (left := lab.cluster.volumes() - volumes)
    assert all(f"pvesm free {volume}" in warnings(result) for volume in left)
    assert set(lab.audit(action="delete")[-1]["volumes_left"]) == left


def test_a_backup_neither_restarts_the_grace_nor_passes_for_a_start(lab):
    vmid = lab.create("alice", "web1", lease="1h").vmid
    idle = lab.create("alice", "web2", power="stopped").vmid
    lab.clock.skip("2h")
    lab.ok("admin", "reap")
    reaped = lab.row("web1").reaped
    lab.clock.skip("1d")
    with lab.cluster.backup(vmid), lab.cluster.backup(idle):
        lab.ok("admin", "reap")
        lab.ok("admin", "reconcile")
        assert lab.ok("alice", "start", "web2").changed
    assert lab.row("web1").reaped == reaped
    assert (lab.guest("web1").status, lab.guest("web2").status) == ("stopped", "running")


@pytest.mark.parametrize("qmpstatus", ["paused", "suspended"])
@pytest.mark.parametrize("operation", ["start", "stop", "reboot", "delete"])
def test_a_paused_vm_is_shown_as_that_and_obeys(lab, qmpstatus, operation):
    vmid = lab.create("alice", "web1").vmid
    lab.cluster.pause(vmid, qmpstatus)
    assert lab.cli("show", "web1", "--json").json["vms"][0]["power"] == "paused"
    assert lab.ok("alice", operation, "web1").changed
    found = [(g.status, g.qmpstatus or g.status) for g in lab.guests().values()]
    expected = {"stop": [("stopped", "stopped")], "delete": []}
    assert found == expected.get(operation, [("running", "running")])


@pytest.mark.parametrize("fields", [{"image": "alpine"}, {"node": "pve2"}])
def test_a_guest_left_outside_the_pool_is_reported_and_not_made_twice(lab, fields):
    lab.cluster.fail_pool_join()

    result = lab.run("alice", "create", {"name": "web1", **fields})

    assert (result.status, list(lab.guests()), lab.row("web1").state) == ("failed", [8000], "stuck")
    assert "pveum pool modify tenure --vms 8000" in message(result)
    assert "pveum pool modify" in message(lab.run("admin", "reconcile"))
    lab.cluster.delete(8000)
    reconcile_and_check(lab)
    assert lab.rows() == {}


def test_the_disks_of_a_vm_that_could_not_join_the_pool_are_reported(lab):
    volumes = lab.cluster.volumes()
    lab.cluster.fail_pool_join()
    result = lab.run("alice", "create", {"name": "web1", "image": "rocky-iso"})
    (left,) = lab.cluster.volumes() - volumes
    assert (result.status, lab.guests()) == ("failed", {})
    assert f"pvesm free {left}" in warnings(result)


def test_a_clone_that_cleared_up_after_the_pool_s_lock_is_sent_again(lab):
    lab.cluster.fail_pool_join()
    lab.create("alice", "web1", node="pve1")
    check_settled(lab)


@pytest.mark.parametrize("slow", ["status/current", "config"])
def test_a_slow_cluster_is_waited_for_or_named(lab, monkeypatch, slow):
    lab.create("alice", "web1")
    monkeypatch.setattr("tenure.lifecycle.execution.step_runner._FRESH_SECONDS", 1)
    monkeypatch.setattr("tenure.lifecycle.execution.step_runner.RETRY_SECONDS", 0)
    lab.cluster.delay("GET", f"*/{slow}", 1.1, times=None)

    result = lab.run("alice", "stop", "web1")

    if slow == "config":
        assert "cluster was too slow" in message(result)
    assert lab.guest("web1").status == ("running" if slow == "config" else "stopped")
