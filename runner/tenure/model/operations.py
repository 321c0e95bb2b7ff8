"""Every operation that a job can carry out, each in one record.

What an operation does to a single VM is an `Action`, which holds the wording of the result.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Operation:
    name: str
    """Stored in ledgers, so it never changes."""
    planner: str | None
    """`module.function` in `lifecycle/operations`. None where the job runs the site's steps."""
    command: str | None
    """The words that a user types. None where only a playbook's task can ask for it."""
    playbook: Literal["own", "job"] = "own"
    """`own` has the operation's name, and is public. `job.yml` serves all that need no such one."""
    writes_to_cluster: bool = True
    """If not, it changes the ledger alone and starts no playbook."""

    # What it takes.
    vms: Literal["existing", "new", "found"] = "existing"
    """`new` VMs may not exist yet. With `found`, the planner finds them, and none need be named."""
    needs: tuple[str, ...] = ()
    """The options of `JobRequest` that must be given."""
    takes_fields: bool = False
    """Its playbook sets the fields of a VM, so an extra var that it would ignore is an error."""
    asks_for_vm: bool = False
    """Its playbook has a survey, so a missing VM is reported in the survey's words."""

    # Who may run it.
    who: Literal["owner", "admin", "maintainer"] = "owner"
    """A maintainer is an admin or the scheduler."""
    owner_may_name_vms: bool = False
    """With VMs named, it is limited to those, and their owner may run it too."""
    open_to_sharers: bool = False
    """Someone with whom a VM is only shared may run it on that VM, by name."""
    exempt_from_quota: bool = False
    """It takes in what exists already, so a refusal would only hide that from the quota."""

    # What it asks first. Every operation asks before it restarts a VM or destroys a disk.
    always_asks: bool = False
    exact_plan: bool = False
    """The job may change no other field, and take no other action, than the confirmed plan."""

    # How it is worded.
    verb: str = ""
    """Completes "Only an admin may ..." and "whether to ...". The default is its name."""
    quiet_in_cron: bool = False
    """Cron mails whatever is printed, so there it does not say that it did nothing."""

    @property
    def is_maintenance(self) -> bool:
        """It decides for itself what is due, so there is no plan to hold it to."""
        return self.who == "maintainer"

    @property
    def playbook_name(self) -> str:
        return self.name if self.playbook == "own" else self.playbook

    @property
    def wording(self) -> str:
        return self.verb or self.name


_ALL = (
    Operation(
        name="create",
        planner="apply.create",
        command="create",
        vms="new",
        takes_fields=True,
        asks_for_vm=True,
    ),
    Operation(
        name="configure",
        planner="configure.configure",
        command="configure",
        takes_fields=True,
        asks_for_vm=True,
        verb="restart a VM",
    ),
    Operation(name="ensure", planner="apply.ensure", command=None, vms="new"),
    Operation(
        name="start", planner="power.start", command="start", asks_for_vm=True, open_to_sharers=True
    ),
    Operation(
        name="stop", planner="power.stop", command="stop", asks_for_vm=True, open_to_sharers=True
    ),
    Operation(
        name="reboot",
        planner="power.reboot",
        command="reboot",
        asks_for_vm=True,
        open_to_sharers=True,
    ),
    Operation(
        name="delete", planner="delete.delete", command="delete", asks_for_vm=True, always_asks=True
    ),
    Operation(name="undelete", planner="undelete.undelete", command="undelete", asks_for_vm=True),
    Operation(
        name="apply",
        planner="apply.apply",
        command="apply",
        vms="new",
        needs=("batch",),
        always_asks=True,
        exact_plan=True,
        quiet_in_cron=True,
    ),
    Operation(
        name="destroy",
        planner="delete.destroy",
        command="destroy",
        vms="found",
        needs=("batch",),
        always_asks=True,
    ),
    Operation(
        name="snapshot", planner="snapshots.take", command="snapshot create", needs=("snapshot",)
    ),
    Operation(
        name="rollback",
        planner="snapshots.roll_back",
        command="snapshot rollback",
        needs=("snapshot",),
        always_asks=True,
    ),
    Operation(
        name="snapshot_delete",
        planner="snapshots.delete",
        command="snapshot delete",
        needs=("snapshot",),
    ),
    Operation(
        name="rebuild",
        planner="rebuild.rebuild",
        command="rebuild",
        asks_for_vm=True,
        always_asks=True,
    ),
    Operation(
        name="clone", planner="clone.clone", command="clone", needs=("new_name",), asks_for_vm=True
    ),
    Operation(
        name="rename",
        planner="rename.rename",
        command="rename",
        needs=("new_name",),
        asks_for_vm=True,
    ),
    Operation(
        name="renew",
        planner="renew.renew",
        command="renew",
        writes_to_cluster=False,
        asks_for_vm=True,
    ),
    Operation(
        name="transfer",
        planner="transfer.transfer",
        command="transfer",
        writes_to_cluster=False,
        asks_for_vm=True,
    ),
    Operation(
        name="share",
        planner="share.share",
        command="share",
        writes_to_cluster=False,
        needs=("with_user",),
    ),
    Operation(
        name="unshare",
        planner="share.unshare",
        command="unshare",
        writes_to_cluster=False,
        needs=("with_user",),
    ),
    Operation(
        name="sync_keys",
        planner="sync_keys.sync_keys",
        command="sync-keys",
        verb="restart a VM",
    ),
    Operation(
        name="adopt",
        planner="adopt.adopt",
        command="adopt",
        writes_to_cluster=False,
        who="admin",
        exempt_from_quota=True,
        verb="adopt a guest",
    ),
    Operation(
        name="release",
        planner="adopt.release",
        command="release",
        writes_to_cluster=False,
        who="admin",
        verb="release a VM",
    ),
    Operation(
        name="reap",
        planner="reap.reap",
        command="reap",
        vms="found",
        who="maintainer",
        exempt_from_quota=True,
        quiet_in_cron=True,
    ),
    Operation(
        name="reconcile",
        planner="reconcile.reconcile",
        command="reconcile",
        vms="found",
        who="maintainer",
        owner_may_name_vms=True,
        exempt_from_quota=True,
        quiet_in_cron=True,
    ),
    Operation(name="provision", planner=None, command="provision", asks_for_vm=True),
)

OPERATIONS = {operation.name: operation for operation in _ALL}
