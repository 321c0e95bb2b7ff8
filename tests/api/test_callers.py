"""Every public method of the client, called by someone who has no right to it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import timedelta
from types import SimpleNamespace

import pytest

from tenure.api import AuditFilter, Client, Consent, Filter, RunningJob
from tenure.errors import InvalidError, RefusedError
from tenure.launcher.isolation import Isolation
from tenure.launcher.play import Play
from tenure.model.caller import Caller
from tenure.model.operations import OPERATIONS
from tests.support.lab import order_of

HERS = "secret-project"
YES = Consent(yes=True)
METHODS = sorted(
    name for name, member in vars(Client).items() if callable(member) and name[0] != "_"
)

# How bob reaches for alice's VM or job, or for an admin's right. `w` is the `world` below.
CALLS = {
    "audit_entries": lambda c, w: c.audit_entries(AuditFilter(vm=HERS)),
    "audit_head": lambda c, w: c.audit_head(),
    "back_up_ledger": lambda c, w: c.back_up_ledger(w.folder / "copy.db"),
    "catalog": lambda c, w: c.catalog(),
    "check_operation": lambda c, w: c.check_operation("adopt"),
    "checked": lambda c, w: c.checked("list"),
    "choose_vms": lambda c, w: c.choose_vms(Filter(owner="alice")),
    "expiring_vms": lambda c, w: c.expiring_vms(),
    "find_vm": lambda c, w: c.find_vm(HERS),
    "hosts": lambda c, w: c.hosts("example.org"),
    "idle_vms": lambda c, w: c.idle_vms(timedelta(days=14)),
    "init_ledger": lambda c, w: c.init_ledger(print),
    "inventory": lambda c, w: c.inventory(lambda _: Isolation(None)),
    "is_gone": lambda c, w: c.is_gone(HERS),
    "job_output": lambda c, w: c.job_output(w.job),
    "list_jobs": lambda c, w: c.list_jobs(50),
    "list_snapshots": lambda c, w: c.list_snapshots(HERS),
    "list_vms": lambda c, w: c.list_vms(Filter(owner="alice")),
    "glance": lambda c, w: c.glance(HERS),
    "job_progress": lambda c, w: c.job_progress(w.job),
    "overview": lambda c, w: c.overview(),
    "profile": lambda c, w: c.profile(),
    "log_out": lambda c, w: c.log_out("alice"),
    "make_login_link": lambda c, w: c.make_login_link(dry_run=False),
    "month_usage": lambda c, w: c.month_usage(f"{w.now:%Y-%m}"),
    "move_ledger": lambda c, w: c.move_ledger("postgresql://127.0.0.1:1/none"),
    "open_console": lambda c, w: c.open_console(HERS),
    "play": lambda c, w: c.play(lambda _: Isolation(None), Play(w.folder / "play.yml", quiet=True)),
    "preview": lambda c, w: c.preview(order_of("delete", HERS)),
    "prune_artifacts": lambda c, w: c.prune_artifacts(w.now),
    "quotas": lambda c, w: c.quotas(),
    "rebind_ledger": lambda c, w: c.rebind_ledger(print),
    "recent_days": lambda c, w: c.recent_days(),
    "record_error": lambda c, w: c.record_error("list", InvalidError("usage", "Bad input.")),
    "report": lambda c, w: c.report(timedelta(days=14)),
    "run": lambda c, w: c.run(order_of("delete", HERS), YES),
    "show_job": lambda c, w: c.show_job(w.job),
    "show_vm": lambda c, w: c.show_vm(HERS),
    "site_status": lambda c, w: c.site_status(),
    "ssh_config": lambda c, w: c.ssh_config(),
    "ssh_endpoint": lambda c, w: c.ssh_endpoint(HERS, forget_host_key=True),
    "start": lambda c, w: c.start(order_of("stop", HERS), YES),
    "take_up_job": lambda c, w: c.take_up_job(
        w.job, "delete", lambda: order_of("delete", HERS), dry_run=False
    ),
    "unowned_vmids": lambda c, w: c.unowned_vmids("tenure", None),
    "upgrade_ledger": lambda c, w: c.upgrade_ledger(),
    "usage_history": lambda c, w: c.usage_history(HERS),
    "verify_audit": lambda c, w: c.verify_audit(),
    "vm_names": lambda c, w: c.vm_names(),
    "wait_for_ssh": lambda c, w: c.wait_for_ssh(w.guessed, 1, lambda: False),
}
# These answer bob, with nothing of alice's. All others refuse him.
ANSWER = {
    *("hosts", "idle_vms", "month_usage", "recent_days"),
    *("audit_entries", "audit_head", "catalog", "checked", "choose_vms", "expiring_vms"),
    *("inventory", "list_jobs", "list_vms", "play", "quotas", "record_error", "report"),
    *("make_login_link", "overview", "profile"),
    *("ssh_config", "verify_audit", "vm_names"),
}


@pytest.fixture
def world(lab):
    lab.set_site(portal={"url": "https://vms.example.org"})
    client = lab.client("alice")
    made = client.run(order_of("create", {"name": HERS, "lease": "1h"}), YES)
    (lab.folder / "play.yml").write_text("- {hosts: all, gather_facts: false, tasks: []}\n")
    before = lab.rows(), len(lab.cluster.writes)
    yield SimpleNamespace(job=made.job, guessed=made, folder=lab.folder, now=lab.clock.now())
    assert (lab.rows(), len(lab.cluster.writes)) == before
    assert not (lab.folder / "copy.db").exists()


def call(client, method, world):
    """What the method gives in the end, or the code of its refusal."""
    try:
        answer = CALLS[method](client, world)
        if isinstance(answer, AbstractContextManager):
            with answer:
                return "entered"
        answer = answer.wait(60) if isinstance(answer, RunningJob) else answer
        answer = list(answer) if isinstance(answer, Iterator) else answer
    except RefusedError as refusal:
        return SimpleNamespace(refused=refusal.code)
    error = getattr(answer, "error", None)
    return SimpleNamespace(refused=error.code) if error else answer


def test_no_method_is_left_out():
    assert sorted(CALLS) == METHODS


def test_each_method_refuses_another_user_or_shows_nothing(lab, world):
    for method in METHODS:
        answer = call(lab.client("bob"), method, world)
        if method in ANSWER:
            assert not hasattr(answer, "refused"), method
            assert not any(hers in repr(answer) for hers in (HERS, "alice", world.job)), method
        else:
            refusals = ("no_such_vm", "no_such_job", "not_admin", "job_used")
            assert getattr(answer, "refused", None) in refusals, method


@pytest.mark.parametrize("victim", ["alice", "admin"])
def test_each_method_refuses_a_user_who_acts_as_another(lab, world, victim):
    # The first only writes the caller's own refusal. The audit has neither of the others'.
    for method in set(METHODS) - {"record_error"}:
        recorded = len(lab.audit(outcome="refused"))
        answer = call(lab.client(Caller("bob", acting_as=victim)), method, world)
        assert answer == SimpleNamespace(refused="not_admin"), method
        is_recorded = method not in ("preview", "upgrade_ledger", "init_ledger")
        assert len(lab.audit(outcome="refused")) == recorded + is_recorded, method


def test_each_operation_refuses_another_users_vm(lab, world):
    options = {"snapshot": "first", "to": "bob", "batch": "lab", "with_user": "bob"}
    options["new_name"] = "his"
    for name, operation in OPERATIONS.items():
        needs = ("to",) if name == "transfer" else operation.needs
        needed = {option: options[option] for option in needs}
        result = lab.run("bob", name, {"name": HERS, "vmid": 8000}, **needed)
        # His own batch of that name is empty.
        assert result.status == ("ok" if name == "destroy" else "refused"), name
        assert result.vms == [], name
