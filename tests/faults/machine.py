"""Several users, an admin who works by hand, faults and kills, in any order."""

import argparse
import itertools
import random
import time
from collections import Counter
from contextlib import suppress

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tenure.api import Consent, Filter
from tenure.errors import TenureError
from tests.faults.harness import MANAGER, USERS, Harness
from tests.faults.invariants import (
    check_history,
    live_rows,
    reconcile_and_check,
)
from tests.faults.ledger_copies import copy_ledger, restore_ledger
from tests.support.lab import SITE, order_of

SITE_EDITS = [
    *({"leases": {"default": "3d", "warn": "1d", "grace": grace}} for grace in ("1h", "2d", "6d")),
    {"leases": None},
    {"transfers": "accept"},
    *({"trash": time} for time in (None, "1h", "3d")),
]

users = st.sampled_from(USERS)
names = st.sampled_from([f"vm{number}" for number in range(6)])
cores = st.integers(1, 4)
picks = st.integers(0, 11)
callers = st.sampled_from(["owner", "owner", "owner", "admin", MANAGER, *USERS])
faults = st.none() | st.one_of(
    st.tuples(st.just("kill"), st.integers(3, 18)),
    st.tuples(st.sampled_from(["lose", "drop", "refuse", "lock"]), st.integers(0, 2)),
)
long_faults = faults | st.tuples(st.just("kill"), st.integers(19, 40))


class Site(Harness):
    @initialize(trash=st.sampled_from([None, "1d"]))
    def start_with_a_few(self, trash):
        self.edit_site({"trash": trash})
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

    @rule(owner=users, name=names, fault=faults)
    def create_as_a_manager(self, owner, name, fault):
        before = {vm.id for vm in live_rows(self.lab)}
        self.act(MANAGER, fault, "create", {"name": name, "owner": owner})
        made = {vm.id for vm in live_rows(self.lab)} - before
        assert not made or owner in SITE["teams"]["web"]

    @precondition(Harness.has_vms)
    @rule(pick=picks, caller=callers, cores=cores, host=st.integers(50, 57), fault=faults)
    def configure(self, pick, caller, cores, host, fault):
        address = {"ip": f"127.60.0.{host}"} if host % 2 else {}
        self.on_vm(pick, caller, fault, "configure", {"cores": cores, **address})

    @precondition(Harness.has_vms)
    @rule(
        pick=picks,
        caller=callers,
        operation=st.sampled_from(["stop", "start", "renew"]),
        fault=faults,
    )
    def command(self, pick, caller, operation, fault):
        self.on_vm(pick, caller, fault, operation)

    @precondition(Harness.has_vms)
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
        named = {vm["name"] for vm in vms}
        left = [vm for vm in live_rows(self.lab) if vm.batch_owner == user and vm.name not in named]
        self.asks_to_destroy(user, left)
        self.act(user, fault, "apply" if vms else "destroy", *vms, batch="lab", prune=True)

    @precondition(Harness.has_vms)
    @rule(pick=picks, caller=callers, to=users)
    def transfer(self, pick, caller, to):
        self.on_vm(pick, caller, None, "transfer", to=to)
        if "transfers" in self.lab.site and pick % 3:
            self.on_vm(pick, to, None, "transfer", accept=True)

    @precondition(Harness.has_vms)
    @rule(pick=picks)
    def release(self, pick):
        self.outsiders.add(self.vm(pick).vmid)
        self.on_vm(pick, "admin", None, "release")

    @precondition(Harness.has_guests)
    @rule(pick=picks, owner=users)
    def adopt(self, pick, owner):
        vmid = self.guest(pick).vmid
        self.act("admin", None, "adopt", {"vmid": vmid, "owner": owner, "name": f"adopted{vmid}"})

    @rule(days=st.lists(st.integers(1, 4), min_size=1, max_size=2), fault=faults)
    def reap(self, days, fault):
        for count in days:
            self.lab.clock.skip(f"{count}d")
            self.act("admin", fault, "reap")

    @rule()
    def reconcile(self):
        idle = {vm.id for vm in live_rows(self.lab) if not vm.pending}
        self.act("admin", None, "reconcile")
        # The second finds nothing to send, so its token needs no name.
        reconcile_and_check(self.lab, self.outsiders)
        assert idle <= {vm.id for vm in live_rows(self.lab)}

    @precondition(Harness.has_guests)
    @rule(
        pick=picks,
        deed=st.sampled_from(["delete", "migrate", "start", "stop", "run briefly", "clone"]),
        other=picks,
    )
    def by_hand(self, pick, deed, other):
        guest, newid = self.guest(pick), 8000 + other
        if deed == "migrate":
            self.cluster.migrate(guest.vmid, f"pve{other % 3 + 1}")
        elif deed == "run briefly":
            self.cluster.start(guest.vmid)
            self.cluster.stop(guest.vmid)
        elif deed != "clone":
            getattr(self.cluster, deed)(guest.vmid)
        elif guest.kind == "qemu" and newid not in self.lab.guests():
            self.cluster.clone(guest.vmid, newid, name=f"copy{newid}", pool="tenure")
            self.outsiders.add(newid)

    @precondition(Harness.has_vms)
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

    @precondition(Harness.has_vms)
    @rule(pick=picks, caller=callers, now=st.booleans(), fault=faults)
    def delete(self, pick, caller, now, fault):
        self.on_vm(pick, caller, fault, "delete", now=now)

    @precondition(lambda self: any(vm.trashed for vm in live_rows(self.lab)))
    @rule(pick=picks, caller=callers, fault=faults)
    def undelete(self, pick, caller, fault):
        trashed = [index for index, vm in enumerate(live_rows(self.lab)) if vm.trashed]
        self.on_vm(trashed[pick % len(trashed)], caller, fault, "undelete")

    @precondition(Harness.has_vms)
    @rule(pick=picks, caller=callers, discard=st.booleans(), fault=long_faults)
    def rebuild(self, pick, caller, discard, fault):
        self.on_vm(pick, caller, fault, "rebuild", discard_snapshots=discard)

    @precondition(Harness.has_vms)
    @rule(
        pick=picks,
        caller=callers,
        operation=st.sampled_from(["clone", "rename"]),
        name=names,
        fault=long_faults,
    )
    def under_a_new_name(self, pick, caller, operation, name, fault):
        self.on_vm(pick, caller, fault, operation, new_name=name)

    @precondition(Harness.has_vms)
    @rule(pick=picks, caller=callers, fault=long_faults)
    def add_or_remove_a_disk(self, pick, caller, fault):
        if slots := self.vm(pick).extra_disks:
            self.on_vm(pick, caller, fault, "configure", remove_disk=slots[-1])
        else:
            self.on_vm(pick, caller, fault, "configure", {"disks": ["1G"]})

    @precondition(Harness.has_vms)
    @rule(
        pick=picks,
        caller=callers,
        operation=st.sampled_from(["share", "share", "unshare"]),
        user=users,
    )
    def share(self, pick, caller, operation, user):
        self.on_vm(pick, caller, None, operation, with_user=user)

    @precondition(Harness.has_vms)
    @rule(pick=picks, caller=callers, keys=st.booleans(), fault=faults)
    def change_access(self, pick, caller, keys, fault):
        if keys:
            self.on_vm(pick, caller, fault, "sync_keys")
        else:
            self.on_vm(pick, caller, fault, "configure", {"password": "a new one"})

    @precondition(Harness.has_vms)
    @rule(pick=picks, fault=faults)
    def force_stop_as_an_admin(self, pick, fault):
        self.on_vm(pick, "admin", fault, "stop", force=True)

    @precondition(Harness.has_vms)
    @rule(pick=picks, by_owner=st.booleans(), to=users)
    def wait_at_the_prompt(self, pick, by_owner, to):
        """While an admin is asked about a delete, an owner takes a VM out of its filter."""
        vm, client = self.vm(pick), self.lab.client(self.context("admin"))
        chosen = Filter(owner=vm.owner) if by_owner else Filter(everyone=True, state="expired")
        if not (found := {info.vmid: info.name for info in client.choose_vms(chosen)}):
            return

        def answer_late(_question):
            change = {"operation": "transfer", "to": to} if by_owner else {"operation": "renew"}
            result = self.act(vm.owner, None, change.pop("operation"), vm.vmid, **change)
            done = any(info["action"] in ("transfer", "renew") for info in result.vms)
            escaped = {vm.vmid} if done else set()
            taken = [row for row in live_rows(self.lab) if row.vmid in found.keys() - escaped]
            self.asks_to_destroy("admin", taken)
            return True

        vms = [{"name": name, "vmid": vmid} for vmid, name in found.items()]
        with suppress(TenureError):
            client.run(order_of("delete", *vms, filter=chosen), Consent(ask=answer_late))
        self.judge.check()
        self.listen("delete", ())

    @rule(keys=st.sampled_from(SITE_EDITS))
    def edit_site(self, keys):
        self.lab.set_site(**keys)
        self.watch.copy_site()

    @precondition(Harness.has_vms)
    @rule(
        pick=picks,
        days=st.sampled_from([-365, -2, 2, 365]),
        operation=st.sampled_from(["reap", "reap", "reconcile", "delete", "renew"]),
        fault=faults,
    )
    def with_a_wrong_clock(self, pick, days, operation, fault):
        self.lab.clock.skipped += days * 86400
        self.cluster.set_clock_offset(-days * 86400)
        if operation in ("reap", "reconcile"):
            self.act("admin", fault, operation)
        else:
            self.on_vm(pick, "owner", fault, operation)
        self.lab.clock.skipped -= days * 86400
        self.cluster.set_clock_offset(0)

    @precondition(Harness.has_vms)
    @rule(pick=picks, operation=st.sampled_from(["reap", "reconcile", "delete", "start"]))
    def against_another_cluster(self, pick, operation):
        ours, before = self.cluster.identity(), (live_rows(self.lab), len(self.cluster.writes))
        self.cluster.set_identity()
        vms = [self.vm(pick).vmid] if operation in ("delete", "start") else []
        self.lab.run(self.context("admin"), operation, *vms)
        self.cluster.set_identity(ours)
        assert (live_rows(self.lab), len(self.cluster.writes)) == before

    @rule(keep=st.integers(0, 3))
    def flush_the_task_history(self, keep):
        self.cluster.truncate_task_history(keep)

    @precondition(lambda self: self.lab.ledger.file)
    @rule()
    def copy_the_ledger(self):
        self.copy = copy_ledger(self.lab), dict(self.judge.deletes), dict(self.judge.promises)

    @precondition(lambda self: self.copy)
    @rule(with_its_folder=st.booleans())
    def restore_the_ledger(self, with_its_folder):
        file, deletes, promises = self.copy
        restore_ledger(self.lab, file, with_its_folder=with_its_folder)
        # What was asked and promised back then is all that the ledger can know.
        self.judge.deletes |= deletes
        self.judge.promises = dict(promises)
        self.outsiders |= self.lab.guests().keys()
        self.reconcile()

    @invariant()
    def a_guest_that_has_run_is_destroyed_only_when_asked_or_due(self):
        self.counts["steps"] += 1
        self.judge.check()

    @invariant()
    def no_vm_has_lost_its_boot_disk(self):
        volumes = self.cluster.volumes()
        for vm in live_rows(self.lab):
            if vm.state != "creating" and (guest := self.guest_of(vm)):
                drive = guest.config.get("scsi0") or guest.config["rootfs"]
                assert drive.partition(",")[0] in volumes, vm

    @invariant()
    def every_write_was_the_caller_s_to_make(self):
        self.watch.check()

    @invariant()
    def the_history_is_sound(self):
        check_history(self.lab)


def run_machine(number, examples, *, steps, postgres=None):
    """Return how many steps were taken, and how many destroys were judged for each reason."""
    counts = Counter()

    @seed(number)
    def site():
        return Site(postgres and postgres.new_database(), counts)

    run_state_machine_as_test(
        site,
        settings=settings(
            max_examples=examples,
            stateful_step_count=steps,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
    return counts


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.machine", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options, counts = parser.parse_args(), Counter()
    end = time.monotonic() + options.minutes * 60
    for number in itertools.count(options.seed):
        print(f"seed {number}, after {dict(counts)}", flush=True)
        if time.monotonic() > end:
            break
        counts += run_machine(number, 4, steps=60)
    print("All invariants hold.")


if __name__ == "__main__":
    main()
