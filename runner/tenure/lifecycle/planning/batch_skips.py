"""Skips a batch's VM that somebody else has changed or blocked, so the others are still applied.

Only a name that the batch has made before is skipped. A mistake in the file is still refused.
"""

import json
from collections import defaultdict

from tenure.errors import RefusedError, TenureError
from tenure.ledger.chain import Search
from tenure.lifecycle.planning.plan import VmPlan
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.planning.quota_usage import check_growth
from tenure.model.vm import State, Vm
from tenure.policy.quota import Account, account_of

_TAKEN = ("name_taken", "vmid_taken", "address_taken")
_CHANGED_BY_ITS_USERS = ("unchangeable", "template", "network_not_allowed", "not_in_team")


class BatchSkips:
    def __init__(self, planning: Planning) -> None:
        self._planning = planning
        self._user = planning.permissions.user
        self._errors: list[TenureError] = []

    def skip_or_raise(self, name: str, vm: Vm | None, error: TenureError) -> None:
        others_can_change = vm is not None and (vm.owner != self._user or vm.team is not None)
        spoiled = error.code in _TAKEN or (
            others_can_change and error.code in _CHANGED_BY_ITS_USERS
        )
        if not (spoiled and self.has_made(name)):
            raise error
        self._skip(name, error)

    def skips_busy(self, vm: Vm) -> bool:
        """Whether it is skipped because another person's job holds it, or has left it stuck."""
        planning = self._planning
        if not planning.job_request.batch:
            return False
        job = planning.db.jobs.get(planning.claims[vm.id]) if vm.id in planning.claims else None
        if job and job.caller.user != self._user:
            why = f"job {job.id} is working on it."
        elif vm.state is State.STUCK and vm.owner != self._user:
            why = "it is stuck."
        else:
            return False
        planning.warnings.append(f"{vm.name} is skipped: {why}")
        return True

    def within_quotas(self, plans: list[VmPlan]) -> list[VmPlan]:
        """Without the VMs of each other person who has used up their own quota."""
        planning, skipped = self._planning, set[str]()
        by_account: dict[Account, list[VmPlan]] = defaultdict(list)
        for plan in plans if planning.job_request.batch else ():
            by_account[account_of(planning.site, plan.after)].append(plan)
        for account, theirs in by_account.items():
            if account.kind == "team" or account.name == self._user:
                continue
            try:
                check_growth(planning.site, planning.db, [(p.before, p.reserved) for p in theirs])
            except RefusedError as error:
                for name in (plan.after.name for plan in theirs if plan.changes_something):
                    if not self.has_made(name):
                        raise
                    self._skip(name, error)
                    skipped.add(name)
        return [plan for plan in plans if plan.after.name not in skipped]

    def refuse_if_none_left(self, plans: list[VmPlan]) -> None:
        """If every VM is skipped, the file is the likelier cause."""
        if self._errors and not plans:
            raise self._errors[0]

    def has_made(self, name: str) -> bool:
        """A transfer takes the batch off the VM's row, so the audit is asked."""
        if not (batch := self._planning.job_request.batch):
            return False
        rows = self._planning.db.audit.rows(Search([name], self._user, action="reserve"))
        return any(json.loads(row.body).get("after", {}).get("batch") == batch for row in rows)

    def _skip(self, name: str, error: TenureError) -> None:
        self._errors.append(error)
        self._planning.warnings.append(f"{name} is skipped. {error.message}")
