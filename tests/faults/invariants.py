"""What must hold whatever happens. The rules are restated, so that tenure's hide no bug."""

import re
from collections import Counter

import sqlalchemy as sa

from tenure.launcher.verify import verify
from tenure.ledger import tables
from tenure.model.notes import marker_line
from tenure.model.sitefile import load_site

_ENDED = ("deleted", "released")
_ADMISSIONS = ("reserve", "transfer", "undelete")
_RECORDED = ("name", "vmid", "owner", "ip", "held_ip", "cores", "memory_mib", "disk_mib")


class Watch:
    """Judges each write as it reaches the cluster. A token for each user names the caller."""

    def __init__(self, lab, users):
        self.lab = lab
        self.offences = []
        self.judged = 0
        self.configs = {user: lab.folder / f"{user}.yml" for user in users}
        self.copy_site()
        lab.rows()  # Opens the ledger before the hooks' threads do.
        self.start()

    def copy_site(self):
        lab = self.lab
        for user, config in self.configs.items():
            token = f"{lab.cluster.user}!{user}"
            lab.cluster.add_token(token, lab.cluster.token_secret)
            config.write_text(lab.config.read_text().replace(lab.cluster.token_id, token))
        self.files = {user: load_site(config, {}) for user, config in self.configs.items()}

    def start(self):
        self.lab.cluster.before("WRITE", "*", self._judge, times=None)

    def check(self):
        assert not self.offences, self.offences

    def _judge(self, request):
        self.judged += 1
        if request.path.endswith(("/clone", "/qemu", "/lxc")):
            return  # Proxmox itself refuses to make a guest over another.
        guests, caller = self.lab.guests(), request.user.partition("!")[2]
        if (guest := guests.pop(request.vmid, None)) is None:
            if request.vmid in self.lab.cluster.guests():
                self.offences.append(f"{caller} wrote to a template: {request}")
            return
        row = next((vm for vm in live_rows(self.lab) if is_guest_of(vm, guest)), None)
        if row is None and not guest.has_run:
            row = next((vm for vm in live_rows(self.lab) if is_spare_of(vm, guest)), None)
        is_power = "/status/" in request.path and row and caller in row.shared_with
        if not (is_power or (row and has_every_right(self.lab.site, caller, row))):
            self.offences.append(f"{caller} wrote to another's guest: {request}")
        if address_in(request.params) in {address_in(g.config) for g in guests.values()} - {None}:
            self.offences.append(f"an address was given twice: {request}")


def has_every_right(site, user, vm):
    managers = site.get("managers", {}).get(vm.managed_team, ())
    return user in (vm.owner, *site["teams"].get(vm.team, ()), *managers, *site["admins"])


def live_rows(lab):
    """With the trash."""
    with lab.ledger.read() as db:
        return [*db.vms.all(), *db.vms.in_trash()]


def count_clones(lab):
    """A list that gains, as each clone is sent, how many are then running."""
    running = []

    def count(_):
        tasks = lab.cluster.tasks()
        running.append(sum(task.type == "qmclone" and not task.exitstatus for task in tasks))

    lab.cluster.after("POST", "*/clone", count, times=None)
    return running


def is_guest_of(vm, guest):
    if (vm.vmid, vm.kind) != (guest.vmid, guest.kind):
        return False
    if vm.fingerprint is None:
        return marker_line(vm.id, vm.vmid) in guest.config.get("description", "")
    return vm.fingerprint in guest.config.get("smbios1" if vm.kind == "qemu" else "net0").lower()


def is_spare_of(vm, guest):
    """The copy of a template that a rebuild takes its new disk from."""
    is_recorded = vm.pending and vm.pending.spare_vmid == guest.vmid
    return is_recorded and vm.id in guest.config.get("description", "")


def address_in(config):
    found = re.search(r"\bip=([\d.]+)", f"{config.get('ipconfig0')} {config.get('net0')}")
    return found and found[1]


def check_history(lab):
    """The chain verifies, and replaying it shows no admission over quota or of a held address."""
    assert verify(lab.context("admin"), None).damage is None
    quota = lab.site.get("quotas", {}).get("default", {})
    rows, before_claim, grown, admitting = {}, {}, set(), None
    for entry in lab.audit():
        key = entry["job"], entry.get("vm_id")
        # One transaction admits a whole batch, so it is judged once that has ended.
        if entry["job"] != admitting or key in before_claim or not key[1]:
            _check_quota(rows, grown, quota, entry)
            grown.clear()
        if not (vm_id := key[1]):
            continue
        old = rows.get(vm_id, {})
        if entry["action"] == "reserve":
            before_claim.setdefault(key, old)
            new = old | entry["after"]
            others = {a for other, row in rows.items() if other != vm_id for a in _addresses(row)}
            twice = (_addresses(new) - _addresses(old)) & others
            assert not twice, f"row {entry['seq']} gives {twice} twice"
        else:
            new = before_claim.pop(key, old) | entry["after"]
        rows[vm_id] = new
        if entry["action"] in _ADMISSIONS:
            had = _usage(old) if old.get("owner") == new["owner"] else Counter()
            grown |= {(new["owner"], what) for what in _usage(new) - had}
            admitting = entry["job"]
    _check_quota(rows, grown, quota, {"seq": "the end"})
    replayed = {
        vm_id: [row.get(field) for field in _RECORDED]
        for vm_id, row in rows.items()
        if row["state"] not in _ENDED
    }
    stored = {vm.id: [getattr(vm, field) for field in _RECORDED] for vm in live_rows(lab)}
    assert replayed == stored, "the audit does not tell the whole story"


def check_settled(lab, outsiders=()):
    """After `reconcile`: each row has its guest, each guest its row, and nothing is left over.

    `outsiders` are the VMIDs of guests that were made by hand or released.
    """
    rows, guests = live_rows(lab), lab.guests()
    assert [vm for vm in rows if vm.pending or vm.held_ip] == []
    assert {vm.state for vm in rows} <= {"active", "trashed", "lost"}
    owned = set()
    for vm in rows:
        guest = guests.get(vm.vmid)
        is_there = guest is not None and is_guest_of(vm, guest)
        assert is_there == (vm.state != "lost"), (vm, guest)
        if is_there:
            owned.add(vm.vmid)
            config = guest.config | guest.pending
            cores = max(int(each.get("cores") or 1) for each in (config, guest.config))
            assert (vm.node, vm.ip, vm.cores) == (guest.node, address_in(config), cores), vm
    assert guests.keys() - owned - set(outsiders) == set(), "guests without an owner"
    disk_owners = {int(vmid) for vmid in re.findall(r"-(\d+)-", " ".join(lab.cluster.volumes()))}
    assert disk_owners <= lab.cluster.guests().keys(), "disks without a guest"
    with lab.ledger.read() as db:
        for query in (
            sa.select(tables.claims),
            sa.select(tables.steps),
            sa.select(tables.jobs).where(tables.jobs.c.state != "ended"),
        ):
            assert db.connection.execute(query).all() == []


def reconcile_and_check(lab, outsiders=()):
    """Settle what dead jobs left, as a `reconcile` some minutes later would."""
    lab.lapse_claims()
    lab.clock.skip("5m")
    report = lab.ok("admin", "reconcile")
    check_settled(lab, outsiders)
    check_history(lab)
    return report


def _usage(row):
    if row.get("state") in (None, "lost", *_ENDED) or row.get("trashed"):
        return Counter()
    return Counter(vms=1, cores=row["cores"], memory=row["memory_mib"])


def _addresses(row):
    return set() if row.get("state") in _ENDED else {row.get("ip"), row.get("held_ip")} - {None}


def _check_quota(rows, grown, quota, entry):
    for owner, what in grown:
        used = sum(_usage(row)[what] for row in rows.values() if row["owner"] == owner)
        assert used <= quota.get(what, used), f"{owner} has {used} {what} before {entry['seq']}"
