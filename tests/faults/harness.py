"""A site for the state machine: it runs one command under a fault, and tells the judges."""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from hypothesis.stateful import (
    RuleBasedStateMachine,
)

from tenure.lifecycle.context import Context
from tenure.model.caller import Caller
from tenure_demo.cluster import running_cluster
from tests.faults.crashing import run_until
from tests.faults.destroy_judge import DestroyJudge
from tests.faults.invariants import (
    Watch,
    has_every_right,
    is_guest_of,
    live_rows,
)
from tests.support.lab import SITE, Lab

USERS = ("alice", "bob", "carol")
MANAGER = "dana"
LOCK_TIMEOUT = "can't lock file '/var/lock/qemu-server/lock-1.conf' - got timeout"


class Harness(RuleBasedStateMachine):
    def __init__(self, ledger_url, counts):
        super().__init__()
        self.stack = stack = ExitStack()
        self.cluster = stack.enter_context(running_cluster())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.lab = stack.enter_context(closing(Lab(self.cluster, folder, ledger_url)))
        # Few VMIDs and addresses, so that both come round again.
        self.lab.set_site(
            proxmox={"vmids": "8000-8009"},
            networks={
                "dev": SITE["networks"]["dev"]
                | {"range": "127.60.0.50-127.60.0.57", "ipfilter": True}
            },
            managers={"web": [MANAGER]},
            quotas={"default": {"vms": 3, "cores": 6}},
            leases={"default": "3d", "warn": "1d", "grace": "2d"},
        )
        self.cluster.grant("/pool/tenure", "VM.Clone")
        self.watch = Watch(self.lab, [*USERS, MANAGER, "admin"])
        self.outsiders = set()
        self.judge = DestroyJudge(self.cluster)
        self.counts = counts
        self.copy = None

    def teardown(self):
        with self.stack:
            self.reconcile()
            self.watch.check()
            self.counts.update(self.judge.verdicts)

    def act(self, user, fault, operation, *vms, **options):
        """Return the result, or None if the job was killed."""
        lab, cluster, file = self.lab, self.cluster, self.watch.files[user]
        kind, skip = fault or (None, 0)
        if kind == "lose":
            cluster.lose_answer("WRITE", "*", skip=skip)
        elif kind == "drop":
            cluster.drop_request("WRITE", "*", skip=skip)
        elif kind in ("refuse", "lock"):
            text = LOCK_TIMEOUT if kind == "lock" else "out of luck"
            cluster.fail("WRITE", "*", 500, text, skip=skip)
        result = None
        if kind == "kill":
            run_until(lab, skip, user, operation, *vms, file=file, **options)
            lab.lapse_claims()
        else:
            result = lab.run(self.context(user), operation, *vms, **options)
        cluster.wait_for_tasks()
        if result is None and operation == "rebuild":
            # Its spare guest is left to an admin where the task list can no longer be trusted.
            self.outsiders |= {vm.pending.spare_vmid for vm in live_rows(lab) if vm.pending}
        cluster.clear_faults()
        self.watch.start()
        self.judge.check()
        self.listen(operation, result.vms if result else ())
        lab.clock.skip("2m")
        return result

    def context(self, user):
        return Context(self.watch.files[user], self.lab.ledger, Caller(user), self.lab.clock)

    def listen(self, operation, results):
        """Pass on to the judge what the owners have been told."""
        guests = self.lab.guests()
        for vm in results:
            if vm["vmid"] in guests and vm["state"] in ("active", "expired"):
                self.judge.is_wanted(guests[vm["vmid"]])
                if operation in ("renew", "undelete") and vm["changes"]:
                    self.judge.was_reprieved(guests[vm["vmid"]])
        for vm in live_rows(self.lab):
            if (vm.reaped or vm.trashed) and (guest := self.guest_of(vm)):
                shown = self.lab.client("admin").show_vm(str(vm.vmid)).vms[0]
                if shown.earliest_deletion:
                    self.judge.was_promised(guest, shown.earliest_deletion)

    def guest_of(self, vm):
        guest = self.lab.guests().get(vm.vmid)
        return guest if guest and is_guest_of(vm, guest) else None

    def asks_to_destroy(self, user, vms, *, now=False):
        for vm in vms:
            if has_every_right(self.lab.site, user, vm) and (guest := self.guest_of(vm)):
                self.judge.delete_was_asked(guest, into_trash="trash" in self.lab.site and not now)

    def vm(self, pick):
        rows = live_rows(self.lab)
        return rows[pick % len(rows)]

    def guest(self, pick):
        guests = sorted(self.lab.guests().items())
        return guests[pick % len(guests)][1]

    def on_vm(self, pick, caller, fault, operation, fields=None, **options):
        vm = self.vm(pick)
        user = vm.owner if caller == "owner" else caller
        if operation == "delete":
            self.asks_to_destroy(user, [vm], now=options.get("now"))
        request = {"vmid": vm.vmid} if vm.trashed else {"name": vm.name, "vmid": vm.vmid}
        return self.act(user, fault, operation, request | (fields or {}), **options)

    def has_vms(self):
        return bool(live_rows(self.lab))

    def has_guests(self):
        return bool(self.lab.guests())
