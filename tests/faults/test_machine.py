"""Several users, an admin who works by hand, faults and kills, in any order."""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tenure.lifecycle.context import Context
from tenure.model.caller import Caller
from tenure_demo.cluster import running_cluster
from tests.faults.crashing import run_until
from tests.faults.invariants import Watch, check_history, is_guest_of, reconcile_and_check
from tests.support.lab import SITE, Lab

USERS = ("alice", "bob", "carol")
LOCK_TIMEOUT = "can't lock file '/var/lock/qemu-server/lock-1.conf' - got timeout"

users = st.sampled_from(USERS)
names = st.sampled_from([f"vm{number}" for number in range(6)])
cores = st.integers(1, 4)
picks = st.integers(0, 11)
callers = st.sampled_from(["owner", "owner", "owner", "admin", *USERS])
faults = st.none() | st.one_of(
    st.tuples(st.just("kill"), st.integers(3, 18)),
    st.tuples(st.sampled_from(["lose", "drop", "refuse", "lock"]), st.integers(0, 2)),
)


class Site(RuleBasedStateMachine):
    def __init__(self, ledger_url):
        super().__init__()
        self.stack = stack = ExitStack()
        self.cluster = stack.enter_context(running_cluster())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.lab = stack.enter_context(closing(Lab(self.cluster, folder, ledger_url)))
        # Few VMIDs and addresses, so that both come round again.
        self.lab.set_site(
            proxmox={"vmids": "8000-8009"},
            networks={"dev": SITE["networks"]["dev"] | {"range": "127.60.0.50-127.60.0.57"}},
            quotas={"default": {"vms": 3, "cores": 6}},
            leases={"default": "3d", "warn": "1d", "grace": "2d"},
        )
        self.watch = Watch(self.lab, [*USERS, "admin"])
        self.outsiders = set()

    def teardown(self):
        with self.stack:
            self.reconcile()
            self.watch.check()

    def act(self, user, fault, operation, *vms, **options):
        lab, cluster, file = self.lab, self.cluster, self.watch.files[user]
        kind, skip = fault or (None, 0)
        if kind == "lose":
            cluster.lose_answer("WRITE", "*", skip=skip)
        elif kind == "drop":
            cluster.drop_request("WRITE", "*", skip=skip)
        elif kind in ("refuse", "lock"):
            text = LOCK_TIMEOUT if kind == "lock" else "out of luck"
            cluster.fail("WRITE", "*", 500, text, skip=skip)
        if kind == "kill":
            run_until(lab, skip, user, operation, *vms, file=file, **options)
            lab.lapse_claims()
        else:
            lab.run(Context(file, lab.ledger, Caller(user), lab.clock), operation, *vms, **options)
        cluster.wait_for_tasks()
        cluster.clear_faults()
        self.watch.start()
        lab.clock.skip("2m")

    def vm(self, pick):
        rows = list(self.lab.rows().values())
        return rows[pick % len(rows)]

    def guest(self, pick):
        guests = sorted(self.lab.guests().items())
        return guests[pick % len(guests)][1]

    def on_vm(self, pick, caller, fault, operation, fields=None, **options):
        vm = self.vm(pick)
        user = vm.owner if caller == "owner" else caller
        self.act(user, fault, operation, {"name": vm.name, **(fields or {})}, **options)

    def has_vms(self):
        return bool(self.lab.rows())

    def has_guests(self):
        return bool(self.lab.guests())

    @initialize()
    def start_with_a_few(self):
        self.act("alice", None, "create", {"name": "vm0", "team": "web"}, {"name": "vm1"})
        self.act("bob", None, "create", {"name": "vm2", "cores": 3})
        self.act("admin", None, "snapshot", "vm0", "vm1", "vm2", snapshot="first")

    @rule(
        user=users,
        name=names,
        cores=cores,
        image=st.sampled_from(sorted(SITE["images"])),
        fault=faults,
    )
    def create(self, user, name, cores, image, fault):
        self.act(user, fault, "create", {"name": name, "cores": cores, "image": image})

    @precondition(has_vms)
    @rule(pick=picks, caller=callers, cores=cores, host=st.integers(50, 57), fault=faults)
    def configure(self, pick, caller, cores, host, fault):
        address = {"ip": f"127.60.0.{host}"} if host % 2 else {}
        self.on_vm(pick, caller, fault, "configure", {"cores": cores, **address})

    @precondition(has_vms)
    @rule(
        pick=picks,
        caller=callers,
        operation=st.sampled_from(["delete", "stop", "start", "renew"]),
        fault=faults,
    )
    def command(self, pick, caller, operation, fault):
        self.on_vm(pick, caller, fault, operation)

    @precondition(has_vms)
    @rule(
        pick=picks,
        caller=callers,
        operation=st.sampled_from(["rollback", "rollback", "snapshot", "snapshot_delete"]),
        fault=faults,
    )
    def snapshots(self, pick, caller, operation, fault):
        self.on_vm(pick, caller, fault, operation, snapshot="first")

    @rule(user=users, members=st.sets(st.integers(0, 2)), cores=st.integers(1, 2), fault=faults)
    def batch(self, user, members, cores, fault):
        vms = [{"name": f"{user}-{number}", "cores": cores} for number in sorted(members)]
        self.act(user, fault, "apply" if vms else "destroy", *vms, batch="lab", prune=True)

    @precondition(has_vms)
    @rule(pick=picks, caller=callers, to=users)
    def transfer(self, pick, caller, to):
        self.on_vm(pick, caller, None, "transfer", to=to)

    @precondition(has_vms)
    @rule(pick=picks)
    def release(self, pick):
        self.outsiders.add(self.vm(pick).vmid)
        self.on_vm(pick, "admin", None, "release")

    @precondition(has_guests)
    @rule(pick=picks, owner=users)
    def adopt(self, pick, owner):
        vmid = self.guest(pick).vmid
        self.act("admin", None, "adopt", {"vmid": vmid, "owner": owner, "name": f"adopted{vmid}"})

    @rule(days=st.lists(st.integers(1, 4), min_size=1, max_size=2), fault=faults)
    def reap(self, days, fault):
        for count in days:
            self.lab.clock.skip(f"{count}d")
            rows, guests = self.lab.rows().values(), self.lab.guests()
            self.act("admin", fault, "reap")
            now = self.lab.clock.now()
            for vmid in guests.keys() - self.lab.guests().keys():
                (vm,) = (vm for vm in rows if is_guest_of(vm, guests[vmid]))
                assert guests[vmid].status == "stopped"
                assert vm.expires <= vm.reaped
                assert (now - vm.reaped).days >= 2

    @rule()
    def reconcile(self):
        idle = {vm.id for vm in self.lab.rows().values() if not vm.pending}
        self.act("admin", None, "reconcile")
        # The second finds nothing to send, so its token needs no name.
        reconcile_and_check(self.lab, self.outsiders)
        assert idle <= {vm.id for vm in self.lab.rows().values()}

    @precondition(has_guests)
    @rule(pick=picks, deed=st.sampled_from(["delete", "migrate", "start", "clone"]), other=picks)
    def by_hand(self, pick, deed, other):
        guest, newid = self.guest(pick), 8000 + other
        if deed == "migrate":
            self.cluster.migrate(guest.vmid, f"pve{other % 3 + 1}")
        elif deed != "clone":
            getattr(self.cluster, deed)(guest.vmid)
        elif guest.kind == "qemu" and newid not in self.lab.guests():
            self.cluster.clone(guest.vmid, newid, name=f"copy{newid}", pool="tenure")
            self.outsiders.add(newid)

    @precondition(has_vms)
    @rule(pick=picks, operation=st.sampled_from(["delete", "stop", "start", "reboot"]))
    def replace_by_hand_with_a_copy(self, pick, operation):
        """The copy has the name, the VMID and the marker. Its owner then tries a command."""
        vm = self.vm(pick)
        guest = self.lab.guests().get(vm.vmid)
        if guest and guest.kind == "qemu" and vm.fingerprint:
            self.cluster.clone(vm.vmid, 500)
            self.cluster.delete(vm.vmid)
            self.cluster.clone(500, vm.vmid, name=vm.name, pool="tenure")
            self.cluster.delete(500)
            self.outsiders.add(vm.vmid)
            self.on_vm(pick, "owner", None, operation)

    @invariant()
    def every_write_was_the_caller_s_to_make(self):
        self.watch.check()

    @invariant()
    def the_history_is_sound(self):
        check_history(self.lab)


@pytest.mark.parametrize(("database", "examples"), [("sqlite", 5), ("postgresql", 2)])
def test_the_invariants_hold_in_any_order_of_events(request, database, examples):
    server = request.getfixturevalue("postgres") if database == "postgresql" else None

    @seed(8 if database == "sqlite" else 3)
    def site():
        return Site(server and server.new_database())

    run_state_machine_as_test(
        site,
        settings=settings(
            max_examples=examples,
            stateful_step_count=30,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
