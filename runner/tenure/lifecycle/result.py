"""What a job or a question comes to, in the shape that `--json` prints and the ledger keeps."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Self

from tenure.clock import timestamp
from tenure.errors import Status, TenureError
from tenure.lifecycle.planning.plan import Changes, Plan, VmPlan
from tenure.model.units import in_gib
from tenure.model.vm import Vm


@dataclass(frozen=True)
class VmResult:
    vm: Vm
    action: str | None
    power: str
    changed: bool = False
    changes: Changes = field(default_factory=dict)
    restarts: bool = False
    warnings: tuple[str, ...] = ()
    error: TenureError | None = None

    @classmethod
    def expected(cls, plan: VmPlan) -> Self:
        changed = plan.changes_something and plan.error is None
        return cls(
            plan.after,
            plan.action,
            plan.power,
            changed,
            plan.changes,
            plan.restarts,
            plan.warnings,
            plan.error,
        )

    def as_json(self, now: datetime) -> dict[str, Any]:
        vm = self.vm
        return {
            "name": vm.name,
            "vmid": vm.vmid,
            "node": vm.node,
            "kind": vm.kind,
            "owner": vm.owner,
            "team": vm.team,
            "state": vm.shown_state(now),
            "power": self.power,
            "ip": vm.ip,
            "cores": vm.cores,
            "memory_mib": vm.memory_mib,
            "disk_gib": in_gib(vm.disk_mib),
            "expires": vm.expires and timestamp(vm.expires),
            "image": vm.image,
            "network": vm.network,
            "batch": vm.batch,
            "login": vm.login,
            "ssh_port": vm.ssh_port,
            "action": self.action,
            "changes": {
                name: [list(value) if isinstance(value, tuple) else value for value in change]
                for name, change in self.changes.items()
            },
            "restart": self.restarts,
            "warnings": list(self.warnings),
            "error": self.error and self.error.as_json(),
        }


@dataclass(frozen=True)
class JobResult:
    job: str | None = None
    status: Status = "ok"
    changed: bool = False
    error: dict[str, str] | None = None
    vms: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    drift: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of_error(cls, error: TenureError, job: str | None = None) -> Self:
        return cls(job, error.status, error=error.as_json())

    @classmethod
    def of(
        cls,
        plan: Plan,
        outcomes: Sequence[VmResult],
        now: datetime,
        job: str | None = None,
        other_errors: Sequence[TenureError] = (),
    ) -> Self:
        errors = [*(outcome.error for outcome in outcomes if outcome.error), *other_errors]
        changed = any(outcome.changed for outcome in outcomes)
        statuses = {error.status for error in errors}
        status: Status = "failed" if errors else "ok"
        # `refused` and `invalid` promise that nothing was changed.
        if len(statuses) == 1 and not changed:
            status = statuses.pop()
        return cls(
            job,
            status,
            changed,
            errors[0].as_json() if errors else None,
            [outcome.as_json(now) for outcome in outcomes],
            [*plan.warnings, *map(str, other_errors[1:])],
            [asdict(drift) for drift in plan.drift],
        )

    @classmethod
    def predicted(cls, plan: Plan, now: datetime) -> Self:
        return cls.of(plan, [VmResult.expected(vm) for vm in plan.vms], now)

    def as_json(self) -> dict[str, Any]:
        return dict(vars(self))
