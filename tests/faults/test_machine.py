"""A short, seeded run of the state machine. `python -m tests.faults.machine` makes a long one."""

import pytest

from tests.faults.machine import run_machine


@pytest.mark.parametrize(("database", "examples"), [("sqlite", 6), ("postgresql", 2)])
def test_the_invariants_hold_in_any_order_of_events(request, database, examples):
    server = request.getfixturevalue("postgres") if database == "postgresql" else None
    counts = run_machine(8 if database == "sqlite" else 3, examples, steps=30, postgres=server)
    assert counts["steps"] >= 30
