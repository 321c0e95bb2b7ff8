"""Each kind of change, killed before and after each of its API writes and ledger commits."""

import itertools

import pytest

from tests.faults.crashing import run_until
from tests.faults.invariants import check_history, check_settled, reconcile_and_check
from tests.support.lab import BOTH_DATABASES


def kills(lab, prepare, user, operation, *vms, **options):
    """Yield, once for each moment, the moments up to the one at which the job has just died."""
    moments = []
    for last in itertools.count():
        prepare()
        if (moment := run_until(lab, last, user, operation, *vms, **options)) is None:
            break
        moments.append(moment)
        yield moments
    sends = [moment for moment in moments if "commit" not in moment]
    assert len(sends) >= 2
    assert len(moments) >= 8 + 2 * len(sends)


def reconcile(lab):
    lab.lapse_claims()
    lab.clock.skip("5m")
    lab.ok("admin", "reconcile")
    check_settled(lab)


def remove(lab):
    if lab.rows():
        lab.ok("alice", "delete", "web1")


def provide(lab):
    if not lab.rows():
        lab.create("alice", "web1")


@pytest.mark.parametrize(
    ("database", "image"),
    [
        ("sqlite", "debian-13"),
        ("postgresql", "debian-13"),
        ("sqlite", "rocky-iso"),
        ("sqlite", "alpine"),
    ],
)
@pytest.mark.slow
def test_a_killed_create_leaves_a_whole_running_guest_or_nothing(lab, image):
    lab.set_site(quotas={"default": {"vms": 1}})
    request = {"name": "web1", "image": image, "cores": 2, "tags": "a"}
    for moments in kills(lab, lambda: remove(lab), "alice", "create", request):
        reconcile(lab)
        if "before POST start" in moments:
            guest = lab.guest("web1")
            assert (guest.status, guest.config["tags"], lab.row("web1").cores) == (
                "running",
                "a",
                2,
            )
        elif "after PUT config" not in moments:
            assert lab.rows() == {}
    check_history(lab)


@BOTH_DATABASES
def test_a_killed_configure_leaves_the_guest_running_as_before_or_as_asked(lab):
    before, asked = {"cores": 1, "ip": "127.60.0.50"}, {"cores": 3, "ip": "127.60.0.99"}
    lab.create("alice", "web1", **before)

    def reset():
        lab.ok("alice", "configure", {"name": "web1", **before})

    for moments in kills(lab, reset, "alice", "configure", {"name": "web1", **asked}):
        reconcile(lab)
        row = lab.row("web1")
        wanted = asked if "after PUT config" in moments else before
        assert ({"cores": row.cores, "ip": row.ip}, lab.guest("web1").status) == (wanted, "running")
    check_history(lab)


@BOTH_DATABASES
def test_a_killed_delete_is_finished_once_it_has_sent_its_stop(lab):
    for moments in kills(lab, lambda: provide(lab), "alice", "delete", "web1"):
        reconcile(lab)
        if "after POST stop" in moments:
            assert lab.row("web1").state == "deleted"
        else:
            assert lab.guest("web1").status == "running"
    check_history(lab)


def test_a_killed_rollback_leaves_the_guest_running_and_the_row_true(lab):
    lab.create("alice", "web1", cores=3, ip="127.60.0.99")
    lab.ok("alice", "snapshot", "web1", snapshot="first")

    def change():
        lab.ok("alice", "configure", {"name": "web1", "cores": 1, "ip": "127.60.0.50"})

    for moments in kills(lab, change, "alice", "rollback", "web1", snapshot="first"):
        reconcile(lab)
        cores = 3 if "after POST rollback" in moments else 1
        assert (lab.row("web1").cores, lab.guest("web1").status) == (cores, "running")
    check_history(lab)


def test_a_killed_reaper_s_delete_is_never_finished_by_reconcile(lab):
    lab.set_site(leases={"default": "1d", "grace": "1d"})

    def overdue():
        provide(lab)
        for _ in range(1 if lab.row("web1").reaped else 2):
            lab.clock.skip("2d")
            if not lab.row("web1").reaped:
                lab.ok("admin", "reap")

    for moments in kills(lab, overdue, "admin", "reap"):
        reconcile(lab)
        was_sent = any(moment.startswith("after DELETE") for moment in moments)
        assert lab.row("web1").state == ("deleted" if was_sent else "active")
    check_history(lab)


def test_a_reaper_killed_while_stopping_a_restarted_vm_starts_the_grace_over(lab):
    lab.set_site(leases={"default": "1d", "grace": "7d"})
    vmid = lab.create("alice", "web1").vmid
    lab.clock.skip("2d")
    lab.ok("admin", "reap")
    lab.cluster.start(vmid)
    lab.clock.skip("8d")
    assert run_until(lab, "after POST shutdown", "admin", "reap")
    reconcile(lab)
    lab.ok("admin", "reap")
    assert lab.guest("web1").status == "stopped"


@pytest.mark.parametrize(
    ("operation", "writes"),
    [
        ("create", ["POST clone", "PUT config", "POST start"]),
        ("configure", ["POST shutdown", "PUT config", "POST start"]),
        ("delete", ["POST stop", "DELETE"]),
    ],
)
def test_running_a_killed_command_again_just_works(lab, operation, writes):
    request = {"name": "web1"} | ({} if operation == "delete" else {"cores": 2})
    for when, write in itertools.product(("before", "after"), writes):
        if operation == "create":
            remove(lab)
        else:
            lab.ok("alice", "ensure", {"name": "web1", "cores": 1})
        assert run_until(lab, f"{when} {write}", "alice", operation, request)
        lab.lapse_claims()
        lab.clock.skip("5m")
        lab.ok("alice", operation, request)
        found = [(guest.status, int(guest.config["cores"])) for guest in lab.guests().values()]
        assert found == ([] if operation == "delete" else [("running", 2)])
    reconcile_and_check(lab)


def test_a_reconcile_that_is_killed_too_is_settled_by_the_next(lab):
    def half_made():
        assert run_until(lab, "after POST clone", "alice", "create", "web1")
        lab.lapse_claims()

    for _ in kills(lab, half_made, "admin", "reconcile"):
        reconcile(lab)
        assert lab.guests() == {}


@BOTH_DATABASES
@pytest.mark.parametrize("moment", ["after POST clone", "after PUT config"])
def test_a_half_made_guest_that_an_admin_started_is_kept_weeks_later(lab, moment):
    assert run_until(lab, moment, "alice", "create", "web1")
    lab.cluster.start(lab.row("web1").vmid)
    lab.clock.skip("3w")
    reconcile_and_check(lab)
    assert (lab.row("web1").owner, lab.guest("web1").status) == ("alice", "running")


def test_a_killed_delete_spares_the_guest_that_took_its_vmid(lab):
    vmid = lab.create("alice", "web1").vmid
    assert run_until(lab, "before DELETE", "alice", "delete", "web1")
    lab.cluster.clone(vmid, 500)
    lab.cluster.delete(vmid)
    lab.cluster.clone(500, vmid, name="web1", pool="tenure")
    with lab.cluster.recording() as requests:
        reconcile_and_check(lab, outsiders=[500, vmid])
    assert not any(request.is_write for request in requests)
    assert lab.row("web1").state == "deleted"


def test_a_killed_delete_is_given_up_if_the_guest_was_protected_meanwhile(lab):
    vmid = lab.create("alice", "web1").vmid
    assert run_until(lab, "before DELETE", "alice", "delete", "web1")
    lab.cluster.set_config(vmid, protection=1)
    lab.lapse_claims()
    assert lab.run("admin", "reconcile").error["code"] == "protected"
    lab.cluster.set_config(vmid, protection=None)
    reconcile_and_check(lab)
    assert lab.guest("web1").status == "running"
