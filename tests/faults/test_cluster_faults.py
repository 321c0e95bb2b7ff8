"""The cluster loses answers, times out, changes under a job, or goes away."""

import threading
import time

import pytest
from requests import ReadTimeout

from tenure.ledger.database import LedgerError
from tenure.lifecycle.execution import create_guest
from tests.faults.crashing import run_until
from tests.faults.invariants import check_settled, count_clones, reconcile_and_check
from tests.support.lab import BOTH_DATABASES
from tests.support.postgres import free_port

STORAGE_LOCK = "clone failed: cfs-lock 'storage-ceph' error: got lock request timeout"
FILE_LOCK = "can't lock file '/var/lock/qemu-server/lock-9000.conf' - got timeout"
FULL = {"full": True, "storage": "ceph"}


def sent(lab, ending):
    return [request for request in lab.cluster.writes if request.path.endswith(ending)]


@BOTH_DATABASES
@pytest.mark.parametrize("node", ["pve1", "pve2"], ids=["refused at once", "lost in the task"])
def test_an_outsider_who_takes_the_vmid_first_keeps_it(lab, node):
    def take(request):
        lab.cluster.add_vm(request.vmid, "theirs", node=node, pool="tenure")

    lab.cluster.before("POST", "*/clone", take)
    assert lab.create("alice", "web1").vmid == 8001
    assert [r.path for r in lab.cluster.writes if r.vmid == 8000] == [sent(lab, "/clone")[0].path]
    assert lab.cluster.guest(8000).name == "theirs"
    reconcile_and_check(lab, outsiders=[8000])


def test_an_outsider_who_takes_a_vmid_that_was_asked_for_ends_the_create(lab):
    lab.cluster.before("POST", "*/clone", lambda _: lab.cluster.add_vm(8005, "x", pool="tenure"))
    assert lab.run("alice", "create", {"name": "web1", "vmid": 8005}).error["code"] == "vmid_taken"
    assert (len(lab.cluster.writes), lab.rows(), list(lab.guests())) == (1, {}, [8005])


@BOTH_DATABASES
@pytest.mark.parametrize("as_task", [False, True], ids=["HTTP 500", "failed task"])
@pytest.mark.parametrize("times", [3, None], ids=["passing", "lasting"])
def test_lock_time_outs_are_retried_with_backoff_to_a_deadline(lab, as_task, times):
    if as_task:
        lab.cluster.fail_task("qmclone", STORAGE_LOCK, times=times)
    else:
        lab.cluster.fail("POST", "*/clone", 500, FILE_LOCK, times=times)
    pauses, sleep = [], lab.clock.sleep
    lab.clock.sleep = lambda seconds: (pauses.append(seconds), sleep(seconds * 10))
    report = lab.run("alice", "create", {"name": "web1", **FULL})
    if times:
        assert (report.status, len(sent(lab, "/clone")), len(lab.guests())) == ("ok", 4, 1)
    else:
        assert "timeout" in report.error["message"]
        assert pauses[0] <= 0.2 < 2.5 <= max(pauses) <= 5
        assert (lab.guests(), lab.rows()) == ({}, {})
    check_settled(lab)


def test_full_clones_to_one_storage_are_bounded(lab):
    lab.set_site(proxmox={"full_clones": 2})
    lab.cluster.tune(clone_seconds=0.2)
    running = count_clones(lab)
    lab.ok("alice", "create", *({"name": f"web{number}", **FULL} for number in range(6)))
    assert (len(running), max(running) <= 2) == (6, True)


@BOTH_DATABASES
@pytest.mark.parametrize("fault", ["lose_answer", "drop_request"])
@pytest.mark.parametrize("image", ["debian-13", "alpine"])
def test_a_guest_whose_making_got_no_answer_is_made_once(lab, fault, image):
    getattr(lab.cluster, fault)("WRITE", "*")
    vm = lab.create("alice", "web1", image=image)
    assert list(lab.guests()) == [vm.vmid] == [8000]
    assert len(sent(lab, ("/clone", "/lxc"))) == (1 if fault == "lose_answer" else 2)
    check_settled(lab)


def test_a_proxy_s_error_page_does_not_prove_that_nothing_happened(lab):
    clones = []
    lab.cluster.before("POST", "*/clone", clones.append)
    lab.cluster.fail("POST", "*/clone", 500, "<h1>Error</h1>", html=True)
    context = lab.context("alice")
    is_free = context.proxmox.vmid_is_free

    def deliver_late(vmid):
        if clones:
            request = clones.pop()
            context.proxmox.api.request("POST", request.path.split("/")[1:], request.params)
        return is_free(vmid)

    context.proxmox.vmid_is_free = deliver_late
    lab.ok(context, "create", "web1")
    assert list(lab.guests()) == [8000]
    check_settled(lab)


def test_a_clone_that_arrives_after_it_was_given_up_is_still_ours(lab, monkeypatch):
    lab.cluster.drop_request("POST", "*/clone")
    find_created_guest, api = create_guest.find_created_guest, lab.context("alice").proxmox.api

    def then_deliver(runner):
        found = find_created_guest(runner)
        if len(late := sent(lab, "/clone")) == 1:
            api.request("POST", late[0].path.split("/")[1:], late[0].params)
        return found

    monkeypatch.setattr(create_guest, "find_created_guest", then_deliver)
    lab.create("alice", "web1")
    assert list(lab.guests()) == [8000]


def test_a_queued_clone_is_awaited_past_the_minute_and_then_undone(lab):
    with lab.cluster.hold_tasks("qmclone", queued=True):
        assert run_until(lab, "after POST clone", "alice", "create", "web1")
        lab.lapse_claims()
        lab.clock.skip("10m")
        asked, reports = threading.Event(), []
        lab.cluster.after("GET", "*/tasks", lambda _: asked.set(), skip=2)
        thread = threading.Thread(target=lambda: reports.append(lab.run("admin", "reconcile")))
        thread.start()
        assert asked.wait(60)
        assert lab.row("web1").state == "creating"
    thread.join()
    assert (reports[0].status, lab.guests(), lab.rows()) == ("ok", {}, {})


@pytest.mark.parametrize("skip", range(4))
def test_any_one_lost_answer_changes_nothing_about_the_result(lab, skip):
    request = {"name": "web1", "disk": "10G", "disks": [{"size": 1}]}
    for operation, vm in (
        ("create", request),
        ("configure", request | {"cores": 2, "disk": "20G"}),
        ("delete", "web1"),
    ):
        rule = lab.cluster.lose_answer("WRITE", "*", skip=skip % 2 if vm == "web1" else skip)
        report = lab.ok("alice", operation, vm)
        assert rule.fired
        assert report.vms[0]["disk_gib"] == (11 if operation == "create" else 21)
        check_settled(lab)


def test_a_reboot_whose_answer_was_lost_is_not_sent_again(lab):
    lab.create("alice", "web1")
    lab.cluster.lose_answer("POST", "*/reboot")
    assert lab.run("alice", "reboot", "web1").error["code"] == "no_answer"
    reconcile_and_check(lab)
    assert (len(sent(lab, "/reboot")), lab.guest("web1").status) == (1, "running")


def test_a_retry_checks_the_guest_s_identity_again(lab):
    vmid = lab.create("alice", "web1", power="stopped").vmid

    def replace(_):
        lab.cluster.delete(vmid)
        lab.cluster.add_vm(vmid, "web1", pool="tenure")

    lab.cluster.before("DELETE", "*", replace)
    lab.cluster.fail("DELETE", "*", 500, FILE_LOCK)
    lab.ok("alice", "delete", "web1")
    assert (len(sent(lab, str(vmid))), list(lab.guests())) == (1, [vmid])


def test_a_job_that_slept_between_its_look_and_its_request_looks_again(lab, monkeypatch):
    vmid = lab.create("alice", "web1", power="stopped").vmid
    now = time.time

    def sleep_for_an_hour(progress):
        if progress.text == "destroying":
            monkeypatch.setattr(time, "time", lambda: now() + 3600)
            lab.cluster.delete(vmid)
            lab.cluster.add_vm(vmid, "theirs", pool="tenure")

    lab.ok(lab.context("alice", on_progress=sleep_for_an_hour), "delete", "web1")
    assert lab.cluster.guest(vmid).name == "theirs"


def test_a_lock_is_waited_for_to_a_deadline(lab):
    vmid = lab.create("alice", "web1").vmid
    lab.cluster.lock(vmid)
    with lab.cluster.recording() as requests:
        report = lab.run("alice", "delete", "web1")
    assert (report.error["code"], f"qm unlock {vmid}" in report.error["hint"]) == ("locked", True)
    assert not any(request.is_write for request in requests)
    check_settled(lab)
    lab.cluster.after("GET", "*/config", lambda _: lab.cluster.unlock(vmid), skip=4)
    lab.ok("alice", "delete", "web1")


@BOTH_DATABASES
def test_without_quorum_a_change_fails_with_that_cause_and_leaves_nothing(lab):
    before = lab.create("alice", "web1", power="stopped")
    lab.cluster.set_quorum(False)
    for operation, vm in (("create", "web2"), ("configure", {"name": "web1", "cores": 4})):
        assert lab.run("alice", operation, vm).error["code"] == "no_quorum"
    assert [(vm.id, vm.cores) for vm in lab.rows().values()] == [(before.id, 1)]
    check_settled(lab)


def test_a_restart_that_loses_quorum_halfway_stays_owed(lab):
    lab.create("alice", "web1")
    lab.cluster.before("PUT", "*/config", lambda _: lab.cluster.set_quorum(False))
    assert lab.run("alice", "configure", {"name": "web1", "cores": 4}).error["code"] == "no_quorum"
    lab.cluster.set_quorum(True)
    reconcile_and_check(lab)
    assert lab.guest("web1").status == "running"


def test_a_node_that_is_down_fails_its_vms_only_and_loses_none(lab):
    for name, node in (("web1", "pve1"), ("web2", "pve2")):
        lab.create("alice", name, node=node)
    lab.cluster.set_online("pve2", False)
    report = lab.run("alice", "delete", "web1", "web2")
    assert [vm["error"] and vm["error"]["code"] for vm in report.vms] == [None, "unreachable"]
    assert [drift["kind"] for drift in lab.ok("admin", "reconcile").drift] == ["unknown"]
    assert lab.row("web2").state == "active"


def test_a_clone_that_never_reached_its_node_holds_no_quota(lab):
    lab.cluster.fail("POST", "*/clone", 595, "No route to host")
    assert lab.run("alice", "create", "web1").error["code"] == "unreachable"
    assert lab.rows() == {}


def test_a_node_that_goes_down_in_mid_create_leaves_a_counted_row_until_it_is_back(lab):
    lab.cluster.after("PUT", "*/config", lambda _: lab.cluster.set_online("pve2", False))
    assert lab.run("alice", "create", {"name": "web1", "node": "pve2"}).status == "failed"
    assert lab.run("admin", "reconcile").status == "failed"
    assert lab.row("web1").state == "creating"
    lab.cluster.set_online("pve2", True)
    reconcile_and_check(lab)
    assert lab.guests() == {}


@pytest.mark.parametrize("where", ["write", "task"])
def test_a_node_that_hangs_is_given_up_within_a_minute(lab, where):
    lab.create("alice", "web1")
    context, waits = lab.context("alice"), []
    adapter = context.proxmox.api._session.adapters["https://"]
    send, writes = adapter.send, len(lab.cluster.writes)

    def hang(request, **options):
        is_due = request.method == "POST" if where == "write" else len(lab.cluster.writes) > writes
        if not waits and not is_due:
            return send(request, **options)
        waits.append(options["timeout"][1])
        lab.clock.skipped += waits[-1]
        raise ReadTimeout("timed out")

    adapter.send = hang
    assert lab.run(context, "stop", "web1").error["code"] == "no_answer"
    assert sum(waits) < 60
    reconcile_and_check(lab)


def test_the_next_url_is_used_when_the_first_is_down(lab):
    lab.set_site(proxmox={"url": [f"https://127.0.0.1:{free_port()}", lab.cluster.url]})
    lab.create("alice", "web1")
    assert len(sent(lab, "/clone")) == 1


def test_a_read_that_hangs_at_one_url_leaves_time_for_the_next(lab):
    first = f"https://127.0.0.1:{free_port()}"
    lab.set_site(proxmox={"url": [first, lab.cluster.url]})
    context = lab.context("alice")
    adapter = context.proxmox.api._session.adapters["https://"]
    send = adapter.send

    def hang(request, **options):
        if not request.url.startswith(f"{first}/"):
            return send(request, **options)
        lab.clock.skipped += options["timeout"][1]
        raise ReadTimeout("timed out")

    adapter.send = hang
    lab.ok(context, "create", "web1")


@pytest.mark.parametrize("how", ["grows old", "is revoked"])
def test_a_ticket_is_renewed_in_mid_job(lab, how):
    (lab.folder / "password").touch(mode=0o600)
    (lab.folder / "password").write_text(lab.cluster.password)
    login = {"user": lab.cluster.user, "password_file": "password"}
    lab.set_site(proxmox=login | {"token_id": None, "token_secret_file": None})
    age = (lambda: lab.clock.skip("90m")) if how == "grows old" else lab.cluster.expire_tickets
    lab.cluster.after("PUT", "*/config", lambda _: age())
    lab.create("alice", "web1")
    assert sum(request.path == "/access/ticket" for request in lab.cluster.requests) == 2


def test_a_guest_under_ha_is_awaited_and_can_be_deleted(lab):
    lab.cluster.manage_with_ha(lab.create("alice", "web1").vmid)
    lab.clock.sleep = time.sleep
    for operation, status in (("stop", "stopped"), ("start", "running")):
        lab.ok("alice", operation, "web1")
        assert lab.guest("web1").status == status
    lab.ok("alice", "delete", "web1")
    assert lab.guests() == {}
    assert {"hastop", "hastart"} <= {task.type for task in lab.cluster.tasks()}


def test_a_clone_whose_worker_died_is_stuck_and_counted_until_its_vmid_is_free(lab):
    lab.set_site(quotas={"default": {"vms": 1}})
    lab.cluster.after(
        "POST", "*/clone", lambda _: lab.cluster.kill_task(lab.cluster.tasks()[0].upid)
    )
    with lab.cluster.hold_tasks("qmclone"):
        report = lab.run("alice", "create", "web1")
    assert (report.vms[0]["state"], len(lab.cluster.writes)) == ("stuck", 1)
    assert "qm unlock 8000" in f"{report.error} {report.vms[0]['warnings']}"
    assert lab.run("alice", "create", "web2").error["code"] == "over_quota"
    assert lab.run("alice", "delete", "web1").error["code"] == "stuck"
    lab.cluster.delete(8000)
    reconcile_and_check(lab)
    lab.create("alice", "web1")


def test_an_undo_that_fails_leaves_the_row_for_reconcile(lab):
    lab.cluster.fail_task("qmstart", "no memory")
    lab.cluster.fail("DELETE", "*", 500, "storage is offline")
    report = lab.run("alice", "create", "web1")
    assert ("no memory" in report.error["message"], lab.row("web1").state) == (True, "creating")
    reconcile_and_check(lab)
    assert lab.guests() == {}


def test_nothing_is_sent_or_undone_once_the_audit_cannot_be_written(lab, monkeypatch):
    def refuse():
        raise LedgerError("ledger_unavailable", "The disk is full.")

    lab.cluster.after("POST", "*/clone", lambda _: monkeypatch.setattr(lab.ledger, "write", refuse))
    assert lab.run("alice", "create", "web1").error["code"] == "ledger_unavailable"
    assert len(lab.cluster.writes) == 1
    monkeypatch.undo()
    reconcile_and_check(lab)


def test_no_full_clone_follows_one_that_may_still_be_running(lab):
    lab.set_site(proxmox={"full_clones": 1})
    with lab.cluster.hold_tasks("qmclone"):
        lab.cluster.fail("GET", "*/tasks*", 596, "Connection timed out", times=None)
        lab.run("alice", "create", *({"name": name, **FULL} for name in "abc"))
        assert len(sent(lab, "/clone")) == 1
    lab.cluster.clear_faults()
    reconcile_and_check(lab)


def test_a_volume_in_the_way_is_not_taken_for_a_race(lab):
    lab.cluster.fail_task("qmclone", "clone failed: rbd: create error: File exists", times=None)
    assert "File exists" in lab.run("alice", "create", "web1").error["message"]
    assert (len(sent(lab, "/clone")), lab.rows()) == (1, {})


def test_a_privilege_that_doctor_does_not_know_is_not_sent_to_doctor(lab):
    lab.cluster.fail("PUT", "*/config", 403, "Permission check failed (/, Sys.Modify)")
    error = lab.run("alice", "create", {"name": "web1", "tags": "registered"}).error
    assert ("Sys.Modify" in error["message"], "doctor" in error["hint"]) == (True, False)


def test_a_slow_shutdown_under_ha_gets_its_whole_timeout(lab):
    lab.create("alice", "web1")
    context = lab.context("alice")
    began = lab.clock.monotonic()
    # As under HA: the request is taken at once, and the guest follows when it is ready.
    context.proxmox.send = lambda _call: None
    lab.cluster.before(
        "GET",
        "*/status/current",
        lambda _: lab.clock.monotonic() - began > 200 and lab.cluster.stop(8000),
        times=None,
    )
    lab.ok(context, "stop", "web1", timeout=300)
    assert lab.guest("web1").status == "stopped"


def test_a_container_whose_answer_was_lost_gets_no_write_while_it_is_being_made(lab):
    context, looks = lab.context("alice"), iter([True, True, False])
    running = []

    def has_running_task(_node, _vmid):
        running.append(next(looks, False))
        return running[-1]

    context.proxmox.has_running_task = has_running_task
    lab.cluster.lose_answer("POST", "*/lxc")
    at_the_next_write = []
    lab.cluster.before("WRITE", "*/lxc/*", lambda _: at_the_next_write.extend(running))
    lab.ok(context, "create", {"name": "box", "image": "alpine"})
    assert at_the_next_write == [True, True, False]
