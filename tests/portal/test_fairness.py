"""What one visitor can cost the others."""

from contextlib import ExitStack

import pytest
import sqlalchemy as sa

from tenure.api import kept_months
from tenure.errors import RefusedError
from tenure.lifecycle import rates
from tenure.lifecycle.console_slots import ConsoleSlot
from tenure.portal.limits import MOST_REQUESTS_OF_A_USER
from tests.portal.serving import words
from tests.support.lab import BOTH_DATABASES


def test_all_readers_share_one_replay_of_the_month_and_see_only_their_own(lab, served, monkeypatch):
    replays, spans = [], kept_months.spans
    monkeypatch.setattr(kept_months, "spans", lambda *args: replays.append(args) or spans(*args))
    lab.create("alice", "web1")
    lab.clock.skip("1h")
    admin, bob = served.visitor("admin"), served.visitor("bob")
    assert "alice" in words(admin.get("/report")).partition("Allocated in")[2]
    assert "alice" not in words(bob.get("/report"))
    assert bob.get("/report?month=2001-01").status_code == 400
    assert len(replays) == 1
    lab.clock.skip("1h")
    assert bob.get("/report").ok
    assert len(replays) == 2


def test_consoles_links_and_sign_ins_are_limited_for_each_hour(lab, served, monkeypatch):
    monkeypatch.setattr(rates, "OPENINGS_AN_HOUR", 3)
    lab.create("alice", "web1")
    served.visitor("alice")
    slot = ConsoleSlot(lab.client("alice")._context, lab.row("web1"), "vnc")
    slot.take()
    slot.give_up(None)
    for once_more in (slot.take, lambda: served.link_for("alice")):
        with pytest.raises(RefusedError, match="in one hour"):
            once_more()
    assert len(lab.audit(action="console_open")) == 1
    served.visitor("bob")
    lab.clock.skip("2h")
    served.visitor("alice")


def test_one_user_cannot_take_every_thread(served):
    alice, bob = served.visitor("alice"), served.visitor("bob")
    with ExitStack() as stack:
        for _ in range(MOST_REQUESTS_OF_A_USER):
            stack.enter_context(served.portal.requests.held_by("alice"))
        assert (alice.get("/").status_code, bob.get("/").status_code) == (429, 200)
    assert alice.get("/").ok


def test_my_vms_reads_the_table_only_through_its_indexes(lab, served):
    lab.create("alice", "web1")
    alice, steps = served.visitor("alice"), []

    def explain(_connection, cursor, statement, parameters, *_):
        if "FROM vms" in statement:
            plan = cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)
            steps.extend(row[3] for row in plan)

    sa.event.listen(sa.Engine, "before_cursor_execute", explain)
    try:
        assert alice.get("/").ok
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", explain)
    scans = {step for step in steps if step.startswith("SCAN vms")}
    assert scans == {"SCAN vms USING INDEX shared_vms"}, steps


@BOTH_DATABASES
def test_my_vms_has_what_is_shared_and_only_ones_own_trash(lab, served):
    for owner, name in (("alice", "lent"), ("alice", "hers"), ("bob", "his")):
        lab.create(owner, name)
    lab.ok("alice", "delete", "hers")
    lab.ok("bob", "delete", "his")
    served.visitor("alice").send("/vms/lent/share", with_user="bob")
    overview = lab.client("bob").overview()
    assert [[vm.name for vm in vms] for vms in (overview.vms, overview.trash)] == [
        ["lent"],
        ["his"],
    ]
