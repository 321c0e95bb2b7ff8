"""Runs the benchmarks and prints their figures as Markdown."""

import argparse
import compileall
import json
import os
import platform
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from benchmarks import ledgers
from benchmarks import portal as visitors
from benchmarks.measure import Command, Meter, compare
from benchmarks.peer import FIRST_VMID, Peer
from benchmarks.people import PEOPLE, added_cpu_seconds
from tenure.clock import Clock
from tenure.launcher.engine import find_engine
from tenure.launcher.image import build_image
from tenure.proxmox import calls
from tenure.sources import find_sources
from tenure_demo.process import cluster_process
from tests.support.lab import TENURE, Lab

LATENCY = 0.01
IMAGE = "localhost/tenure-bench"
WIDE = {"bridge": "vmbr0", "subnet": "127.60.0.0/16"}


class Bench:
    """One stand-in cluster, with tenure and the peer pointed at it."""

    def __init__(self, cluster, folder, runs):
        self.cluster = cluster
        self.folder = folder
        self.meter = Meter(cluster, folder, runs)
        self.lab = self.new_lab("site")

    def new_lab(self, name):
        (self.folder / name).mkdir()
        # The cluster is another process, and keeps the real time.
        access = SimpleNamespace(**vars(self.cluster.connection), follow_clock=lambda _: None)
        lab = Lab(access, self.folder / name)
        lab.clock = Clock()
        lab.set_site(runner={"engine": "podman", "image": IMAGE}, networks={"dev": WIDE})
        lab.set_site(quotas={"default": {"vms": 1000}}, leases={"default": "14d"})
        return lab

    def tenure(self, *words, lab=None, status=0):
        return Command([TENURE, *words, "--config", (lab or self.lab).config], status=status)

    def tenure_creates(self, count):
        names = [f"vm-{n}" for n in range(count)]

        def check_and_clear():
            self._check(row.vmid for row in map(self.lab.row, names))
            self.lab.ok("alice", "delete", *names)

        flags = ("--cores", "2", "--memory", "2G", "--as", "alice")
        return self.tenure("create", *names, *flags), check_and_clear

    def peer_creates(self, count):
        vmids = range(FIRST_VMID, FIRST_VMID + count)

        def check_and_clear():
            proxmox = self.lab.context("admin").proxmox
            for ref in self._check(vmids):
                for call in (calls.force_stop(ref), calls.destroy(ref)):
                    task = proxmox.send(call)
                    assert any(proxmox.task_end(task) for _ in Clock().polls(30))

        return Peer(self.cluster.connection, self.folder).create(count), check_and_clear

    def _check(self, vmids):
        """Both sides must really have done the work."""
        proxmox = self.lab.context("admin").proxmox
        listed = proxmox.listing().guests
        refs = [listed[vmid].ref for vmid in vmids]
        for guest in proxmox.each(proxmox.guest, refs):
            assert (guest.cores, guest.memory_mib) == (2, 2048)
            assert guest.address
            assert guest.ssh_keys
        assert all(proxmox.each(proxmox.is_running, refs))
        return refs


@contextmanager
def bench(runs, **cluster_options):
    with (
        tempfile.TemporaryDirectory(prefix="tenure-bench-") as folder,
        cluster_process(Path(folder), latency=LATENCY, **cluster_options) as cluster,
    ):
        made = Bench(cluster, Path(folder), runs)
        with closing(made.lab):
            yield made


def row(work, figure, remark=""):
    print(f"| {work} | {figure} | {remark} |", flush=True)


def nothing():
    pass


def against_the_peer(made, count, label=""):
    ours, theirs = made.meter.compare(made.tenure_creates(count), made.peer_creates(count))
    row(f"create {count}{label}: peer", theirs)
    row(f"create {count}{label}: tenure", ours, f"{theirs.median / ours.median:.1f} times as fast")
    return ours


def create(runs):
    with bench(runs) as made:
        against_the_peer(made, 1)
        twenty = against_the_peer(made, 20)
        (many,) = made.meter.compare(made.tenure_creates(200))
        row("create 200: tenure", many, f"{many.median / twenty.median:.1f} times the time of 20")


def slow_clones(runs):
    with bench(runs, clone_seconds=2) as made:
        one, twenty = made.meter.compare(made.tenure_creates(1), made.tenure_creates(20))
        row("create 1, 2 s clones: tenure", one)
        row(
            "create 20, 2 s clones: tenure",
            twenty,
            f"{twenty.median / one.median:.2f} times the time of 1",
        )
    with bench(runs, clone_seconds=5) as made:
        ours = against_the_peer(made, 20, ", 5 s clones")
        row(
            "the same: reads that queue for pvedaemon",
            " | | ",
            f"{ours.queued_reads_per_write:.2f} for each write",
        )


def full_cluster(runs):
    with bench(runs) as empty, bench(runs, fillers=5000) as full:
        (guarded,) = full.meter.compare(full.tenure_creates(1))
        row("create 1 beside 5,000 guests", guarded)
        for made in (empty, full):
            made.lab.set_site(networks={"dev": WIDE | {"exclusive": True}})
        alone, beside = compare(
            runs, *((made.meter, *made.tenure_creates(1)) for made in (empty, full))
        )
        row("create 1, exclusive network, empty cluster", alone)
        row(
            "create 1, exclusive network, beside 5,000 guests",
            beside,
            f"{beside.median / alone.median:.2f} times the time",
        )


def play(runs):
    with bench(runs, fillers=5000) as made:
        ledgers.own_fillers(made.lab, 5000)
        (playbook := made.folder / "own/site.yml").parent.mkdir()
        playbook.write_text(
            "[{hosts: filler-7, gather_facts: false, tasks: [debug: {var: tenure_owner}]}]"
        )
        commands = made.tenure("inventory", "--list"), made.tenure("play", playbook)
        listed, played = made.meter.compare(*((command, nothing) for command in commands))
        assert listed.output.count('"tenure_owner"') == 5000
        assert '"tenure_owner": "user7"' in played.output
        row("`inventory` of 5,000 VMs", listed, f"{listed.cpu:.1f} s of CPU")
        row(
            "`play` on one of them",
            played,
            f"{played.cpu:.1f} s of CPU: {played.cpu / listed.cpu:.2f} times the CPU, "
            f"{played.median / listed.median:.2f} times the time",
        )


def inventory(runs):
    # Without that grant the peer lists nothing.
    with bench(runs, fillers=1000, audit_all=1) as made:
        peer, source = Peer(made.cluster.connection, made.folder), made.folder / "ours.tenure.yml"
        options = {
            "plugin": "tenure.pve.inventory",
            "ca_file": str(made.cluster.connection.ca_file),
        }
        source.write_text(json.dumps(options | peer.login()))
        command = Command([TENURE.with_name("ansible-inventory"), "-i", source, "--list"])
        ours, theirs = made.meter.compare((command, nothing), (peer.inventory(), nothing))
        assert all(figure.output.count('"proxmox_ipconfig0"') == 1000 for figure in (ours, theirs))
        row("inventory of 1,000: peer", theirs, peer.version())
        row("inventory of 1,000: tenure", ours, f"{theirs.median / ours.median:.1f} times as fast")


def plan(runs):
    with bench(runs) as made:
        batch = made.folder / "batch.yml"
        batch.write_text('name: many\nvms: [{name: "vm-{n}", count: 200, cores: 2, tags: a}]')
        made.meter.run(made.tenure("apply", batch, "--yes"))
        (figure,) = made.meter.compare((made.tenure("plan", batch), nothing))
        runs_kept = len(list(made.lab.state_dir.glob("artifacts/*")))
        row("plan of 200 unchanged", figure, f"{runs_kept - 1} containers")


def large_ledger(runs):
    with bench(runs) as made, closing(made.new_lab("large")) as large:
        for lab in (made.lab, large):
            lab.ok("alice", "create", *(f"{lab.folder.name}-{n}" for n in range(10)))
        ledgers.add_vms(large, 10_000)
        ledgers.grow_audit(large, 100_000)
        for work, words, status in (
            ("list my 10", ("list", "--as", "alice"), 0),
            ("a refusal", ("delete", "8003", "--yes", "--as", "bob"), 3),
        ):
            commands = (made.tenure(*words, lab=lab, status=status) for lab in (made.lab, large))
            small, big = made.meter.compare(*((command, nothing) for command in commands))
            row(f"{work}: small ledger", small)
            row(
                f"{work}: 10,000 VMs, 100,000 rows",
                big,
                f"{big.median / small.median:.2f} times the time",
            )
        for rows in (100_000, 1_000_000):
            ledgers.grow_audit(large, rows)
            (figure,) = made.meter.compare((made.tenure("audit", "verify", lab=large), nothing))
            row(f"audit verify, {rows:,} rows", figure)


def portal(runs):
    with bench(runs, fillers=1000) as made:
        lab, counts = made.lab, made.cluster.take_counts
        lab.set_site(users={user: {} for user in visitors.PEOPLE})
        lab.ok("alice", "create", *(f"alice-{n}" for n in range(10)))
        lab.ok("admin", "create", *({"name": f"{u}-vm", "owner": u} for u in visitors.PEOPLE))
        ledgers.add_vms(lab, 10_000)
        ledgers.grow_audit(lab, 100_000)
        with visitors.running_portal(lab) as (served, pid):
            for work, measure in (
                ("my 10 VMs, 10,000 in the ledger", visitors.one_visitor),
                ("50 people, a page every 2 s for a minute", visitors.crowd),
            ):
                counts()
                started, loads = time.monotonic(), measure(served)
                took, asked = time.monotonic() - started, counts()
                good = [seconds for seconds in loads if seconds is not None]
                memory = visitors.peak_mib(pid)
                row(
                    f"portal: {work}",
                    f"{visitors.in_ms(good)} | {asked.total():,} | {memory:.0f} MiB",
                    f"{len(loads):,} pages, {len(loads) - len(good)} errors, "
                    f"{asked['GET /cluster/resources']} listings in {took:.0f} s",
                )


def month_report(runs):
    with bench(runs) as made:
        month = f"{made.lab.clock.now():%Y-%m}"
        made.lab.ok("alice", "create", "sample")
        for rows in (100_000, 1_000_000):
            ledgers.grow_history(made.lab, rows)
            command = made.tenure("report", "--month", month, "--json")
            (figure,) = made.meter.compare((command, nothing))
            assert len(json.loads(figure.output)["usage"]) > 500
            row(f"report --month, {rows:,} rows", figure)


def people(runs):
    with bench(runs) as made:
        command = partial(made.meter.run, made.tenure("quota", "--as", "user0"))
        for suffix in (".csv", ".yml"):
            added = added_cpu_seconds(made.lab, command, suffix, runs)
            row(f"{PEOPLE:,} people, {suffix}", f"{added:.2f} s | | ", "CPU time added to `quota`")


def start_up(runs):
    with bench(runs) as made:
        made.lab.ok("alice", "create", *(f"alice-{n}" for n in range(10)))
        commands = {
            "`tenure --help`": Command([TENURE, "--help"]),
            "`list` of my 10 VMs": made.tenure("list", "--as", "alice"),
            "a refusal": made.tenure("delete", "alice-1", "--yes", "--as", "bob", status=3),
        }
        # They are short, so more runs cost little and steady the ratios.
        figures = compare(runs * 5, *((made.meter, each, nothing) for each in commands.values()))
        for work, figure in zip(commands, figures, strict=True):
            row(work, figure, f"{figure.median / figures[0].median:.1f} times `--help`")


_ALL = (
    *(create, slow_clones, full_cluster, inventory, play, start_up),
    *(plan, large_ledger, people, month_report, portal),
)
_WITHOUT_IMAGE = {inventory, month_report, people, portal, start_up}
BENCHMARKS = {benchmark.__name__: benchmark for benchmark in _ALL}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {' '.join(BENCHMARKS)}")
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each (3)")
    arguments = parser.parse_args()
    chosen = [BENCHMARKS[name] for name in arguments.names or BENCHMARKS]
    # As pip does for an installed package. Python does not where PYTHONDONTWRITEBYTECODE is set.
    compileall.compile_dir(find_sources().package, quiet=1)
    if not _WITHOUT_IMAGE.issuperset(chosen):
        build_image(find_engine("podman"), IMAGE, progress=lambda _: None)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| work | median (least-most) | requests | peak memory | |\n|---|---|---|---|---|")
    for benchmark in chosen:
        benchmark(arguments.runs)
