"""Judges each destroy from the cluster's side, without reading tenure's ledger or audit.

It knows only what the users asked for, what they were told, and what the stand-in saw.
"""

from datetime import timedelta


def identity(guest):
    """A restore keeps it, and a clone gets a new one."""
    mac = guest.config.get("net0", "").partition("hwaddr=")[2][:17]
    return guest.vmid, guest.config.get("smbios1") or mac


class DestroyJudge:
    def __init__(self, cluster):
        self.cluster = cluster
        self.deletes = {}
        """For each guest whose delete still holds, how often it had been started by then."""
        self.promises = {}
        self.verdicts = []
        self._judged = 0
        self._asked_now = set()

    def starts_of(self, vmid):
        starts = ("qmstart", "vzstart")
        return sum(
            t.type in starts and t.id == str(vmid) and t.exitstatus == "OK"
            for t in self.cluster.tasks()
        )

    def delete_was_asked(self, guest, *, into_trash):
        """By someone with the right, and by a name or a filter that took this guest just now."""
        if into_trash:
            self.promises.pop(identity(guest), None)  # The trash's date replaces the lease's.
        else:
            self._asked_now.add(identity(guest))

    def is_wanted(self, guest):
        """Its user has since done something else with it, and was told that the delete is off."""
        self.deletes.pop(identity(guest), None)

    def was_promised(self, guest, date):
        """Every date that an owner has been shown holds, so the latest counts."""
        key = identity(guest)
        self.promises[key] = max(date, self.promises.get(key, date))

    def was_reprieved(self, guest):
        """Renewed, or brought back from the trash."""
        self.promises.pop(identity(guest), None)
        self.is_wanted(guest)

    def check(self):
        destroys = self.cluster.destroys()[self._judged :]
        self._judged += len(destroys)
        self.verdicts += (
            self._judge(destroy) for destroy in destroys if destroy.user != "root@pam"
        )
        # The delete itself may have started the guest, when it settled an unfinished restart.
        self.deletes |= {key: self.starts_of(key[0]) for key in self._asked_now}
        self._asked_now.clear()

    def _judge(self, destroy):
        guest, key = destroy.guest, identity(destroy.guest)
        if not guest.has_run and not guest.snapshots:
            return "never ran"
        if key in self._asked_now or self.deletes.get(key) == self.starts_of(guest.vmid):
            return "asked"
        promised = self.promises.get(key)
        assert promised, f"{guest.name} was destroyed with no delete that held, and no date"
        assert destroy.time + timedelta(seconds=1) > promised, f"{guest.name} had until {promised}"
        return "date passed"
