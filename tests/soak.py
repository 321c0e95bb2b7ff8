"""Many processes, dropped requests and random kills, and then the invariants: `make soak`."""

import argparse
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tenure.ledger.jobs import CLAIM_SECONDS
from tenure_demo.cluster import running_cluster
from tests.faults.invariants import Watch, check_history, check_settled
from tests.faults.workers import Worker
from tests.support.keys import TWO_RSA_KEYS
from tests.support.lab import Lab
from tests.support.postgres import running_postgres

USERS = ("alice", "bob", "carol", "dave")
NAMES = [f"vm{number}" for number in range(40)]
WEIGHTS = {
    "create": 30,
    "delete": 16,
    "configure": 14,
    "stop": 5,
    "start": 5,
    "reboot": 2,
    "snapshot": 6,
    "rollback": 5,
    "renew": 3,
    "transfer": 3,
    "reap": 5,
    "reconcile": 3,
}


class Soak:
    def __init__(self, lab, options):
        lab.set_site(
            quotas={"default": {"vms": 5, "cores": 10}},
            leases={"default": "90s", "warn": "10s", "grace": "20s"},
        )
        self.lab = lab
        self.options = options
        self.watch = Watch(lab, [*USERS, "admin"])
        self.endings = Counter()
        self._lock = threading.Lock()

    def run(self):
        options, cluster = self.options, self.lab.cluster
        numbers = iter(range(options.operations))
        # Half are dropped on the way there, and half once the cluster has acted.
        cluster.tune(no_user_name_rate=0.1, no_worker_rate=0.02)
        cluster.tune(
            drop_rate=options.drop / 2, lost_answer_rate=options.drop / 2, seed=options.seed
        )
        with ThreadPoolExecutor(options.processes) as pool:
            for lane in [pool.submit(self._lane, numbers) for _ in range(options.processes)]:
                lane.result()
        cluster.tune(drop_rate=0, lost_answer_rate=0, no_user_name_rate=0, no_worker_rate=0)

    def settle_and_check(self):
        if self.endings["killed"]:
            time.sleep(CLAIM_SECONDS)
        # A create whose worker did not start leaves a locked stub, which only an admin can clear.
        for vmid, guest in self.lab.guests().items():
            if guest.config.get("lock") == "create" and guest.pool is None:
                self.lab.cluster.delete(vmid)
        with closing(Worker()) as worker:
            worker.begin(self.watch.configs["admin"], "admin", "reconcile")
            report = worker.report()
        assert (report.status, report.drift) == ("ok", []), report
        assert all(vm.state == "active" for vm in self.lab.rows().values())
        self.watch.check()
        check_settled(self.lab)
        check_history(self.lab)

    def _lane(self, numbers):
        worker = Worker()
        for number in numbers:
            chance = random.Random(f"{self.options.seed} {number}")
            user, operation, vms, options = self._choose(chance)
            doomed = chance.random() < self.options.kills
            with ExitStack() as stack:
                if doomed:
                    stack.callback(worker.close)
                seen = len(self.lab.cluster.writes)
                worker.begin(self.watch.configs[user], user, operation, *vms, **options)
                if doomed and self._outlives(worker, seen + chance.randrange(4), chance):
                    ending = "killed"
                else:
                    report = worker.report()
                    ending = report.status + (f" ({report.error['code']})" if report.error else "")
            worker = Worker() if doomed else worker
            with self._lock:
                self.endings[ending] += 1
                if (done := self.endings.total()) % 50 == 0:
                    print(f"{done} operations", flush=True)
        worker.close()

    def _outlives(self, worker, writes, chance):
        """Wait for the moment of a kill. Counted in writes, it lands mid-job on any machine."""
        while len(self.lab.cluster.writes) <= writes:
            if worker.has_ended(0.02):
                return False
        return not worker.has_ended(chance.uniform(0, 0.1))

    def _choose(self, chance):
        (operation,) = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
        if operation in ("reap", "reconcile"):
            return "admin", operation, [], {}
        user, name, rows = chance.choice(USERS), chance.choice(NAMES), self.lab.rows()
        if operation == "create":
            image = chance.choice(["debian-13", "debian-13", "debian-local", "alpine", "rocky-iso"])
            return (
                user,
                operation,
                [{"name": name, "image": image, "cores": 2, "ssh_keys": TWO_RSA_KEYS}],
                {},
            )
        with suppress(IndexError):
            name = chance.choice(sorted(rows))
            user = rows[name].owner if chance.random() < 0.9 else user
        request, options = {"name": name}, {}
        if operation == "configure":
            request |= {"cores": chance.randint(1, 4), "network": chance.choice(["dev", "infra"])}
        elif operation == "transfer":
            user, options = "admin", {"to": chance.choice(USERS)}
        elif operation in ("snapshot", "rollback"):
            options = {"snapshot": "first"}
        return user, operation, [request], options


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--processes", type=int, default=8)
    parser.add_argument("--operations", type=int, default=500)
    parser.add_argument("--drop", type=float, default=0.05, help="share of requests")
    parser.add_argument("--kills", type=float, default=0.1, help="share of operations aimed at")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--postgresql", action="store_true", help="start a server and use it")
    options, started = parser.parse_args(arguments), time.monotonic()
    database = "PostgreSQL" if options.postgresql else "SQLite"
    print(f"{options.processes} processes on {database}, seed {options.seed}", flush=True)
    with ExitStack() as stack:
        url = stack.enter_context(running_postgres()).new_database() if options.postgresql else None
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tenure-soak-")))
        cluster = stack.enter_context(running_cluster())
        soak = Soak(stack.enter_context(closing(Lab(cluster, folder, url))), options)
        soak.run()
        for ending, count in soak.endings.most_common():
            print(f"{count:6} {ending}")
        soak.settle_and_check()
        unanswered = sum(request.status is None for request in cluster.requests)
        print(
            f"{len(cluster.requests)} requests, {unanswered} unanswered, "
            f"{cluster.strikes().total()} passing faults, "
            f"{soak.watch.judged} writes judged, {len(soak.lab.audit())} audit rows, "
            f"{len(soak.lab.rows())} VMs left, {time.monotonic() - started:.0f} s."
        )
    print("All invariants hold.")


if __name__ == "__main__":
    main()
