"""What a job or a query comes to. `as_json` gives what `--json` prints and the ledger keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer

from tenure.errors import Status, TenureError
from tenure.lifecycle.planning.plan import Changes, Drift, Plan, VmPlan
from tenure.model.actions import Action
from tenure.model.record import Gib, Record, Time
from tenure.model.units import in_gib
from tenure.model.vm import Kind, Vm
from tenure.proxmox.live_usage import LiveUsage
from tenure.remedies import Wording, reword


class ErrorInfo(Record):
    code: str
    message: str
    hint: str

    @classmethod
    def of(cls, error: TenureError) -> Self:
        return cls(code=error.code, message=error.message, hint=error.hint)

    def __str__(self) -> str:
        return f"{self.message} {self.hint}"


class VmInfo(Record):
    """A VM as its caller sees it, and what the job did to it."""

    name: str
    vmid: int
    node: str
    kind: Kind
    owner: str
    team: str | None
    state: str
    power: str
    ip: str | None
    cores: int
    memory_mib: int
    disk_gib: Gib
    expires: Time | None
    image: str | None
    network: str | None
    managed_team: str | None = None
    """The team whose managers made it."""
    batch: str | None
    login: str | None
    ssh_port: int
    action: Annotated[Action | Literal["play"], PlainSerializer(str)] | None
    changes: dict[str, list[Any]]
    """The old and the new value of each field."""
    restart: bool
    warnings: list[str]
    error: ErrorInfo | None

    # Only after provisioning.
    steps: dict[str, str] | None = None
    provision_job: str | None = None

    earliest_deletion: Time | None = None
    """Of a VM in the trash, or one that the reaper has stopped."""
    offered_to: str | None = None
    shared_with: list[str] = Field(default_factory=list)
    password: str | None = Field(default=None, repr=False)
    """Only one that was generated and set. No stored result has it."""

    # Only from `show`.
    tags: list[str] | None = None
    notes: str | None = None
    meta: dict[str, Any] | None = None
    disks: dict[str, Gib] | None = None
    protected: bool | None = None
    template: int | None = None
    usage: LiveUsage | None = None

    console: str | None = None
    """Where a guest made from an ISO is installed."""

    @property
    def is_only_offered(self) -> bool:
        """The caller has no right to it but to answer the offer, and so is not told its node."""
        return not self.node


@dataclass(frozen=True)
class VmResult:
    """What a job did to one row of the ledger."""

    vm: Vm
    action: Action | None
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
            plan.shown or plan.after,
            plan.action,
            plan.power,
            changed,
            plan.changes,
            plan.restarts,
            plan.warnings,
            plan.error,
        )

    def info(self, now: datetime) -> VmInfo:
        vm = self.vm
        return VmInfo(
            name=vm.name,
            vmid=vm.vmid,
            node=vm.node,
            kind=vm.kind,
            owner=vm.owner,
            team=vm.team,
            managed_team=vm.managed_team,
            state=vm.shown_state(now),
            power=self.power,
            ip=vm.ip,
            cores=vm.cores,
            memory_mib=vm.memory_mib,
            disk_gib=in_gib(vm.disk_mib),
            expires=vm.expires,
            image=vm.image,
            network=vm.network,
            batch=vm.batch,
            login=vm.login,
            ssh_port=vm.ssh_port,
            earliest_deletion=vm.earliest_deletion,
            offered_to=vm.offered_to,
            shared_with=list(vm.shared_with),
            action=self.action,
            changes={
                name: [list(value) if isinstance(value, tuple) else value for value in change]
                for name, change in self.changes.items()
            },
            restart=self.restarts,
            warnings=list(self.warnings),
            error=ErrorInfo.of(self.error) if self.error else None,
        )


@dataclass(frozen=True)
class JobResult:
    job: str | None = None
    status: Status = "ok"
    changed: bool = False
    error: ErrorInfo | None = None
    vms: list[VmInfo] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    drift: list[Drift] = field(default_factory=list)

    @classmethod
    def of_error(cls, error: TenureError, job: str | None = None) -> Self:
        return cls(job, error.status, error=ErrorInfo.of(error))

    @classmethod
    def of(
        cls,
        plan: Plan,
        outcomes: Sequence[VmResult],
        now: datetime,
        job: str | None = None,
        other_errors: Sequence[TenureError] = (),
    ) -> Self:
        outcomes = [outcome for outcome in outcomes if outcome.action is not Action.SCHEDULE]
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
            ErrorInfo.of(errors[0]) if errors else None,
            [outcome.info(now) for outcome in outcomes],
            [*plan.warnings, *map(str, other_errors[1:])],
            list(plan.drift),
        )

    @classmethod
    def predicted(cls, plan: Plan, now: datetime) -> Self:
        return cls.of(plan, [VmResult.expected(vm) for vm in plan.vms], now)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Ledgers keep results for good, so a field that is added here needs a default."""
        return cls(
            stored["job"],
            stored["status"],
            stored["changed"],
            stored["error"] and ErrorInfo.model_validate(stored["error"]),
            [VmInfo.model_validate(vm) for vm in stored["vms"]],
            stored["warnings"],
            [Drift(**drift) for drift in stored["drift"]],
        )

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {
            "error": self.error.as_json() if self.error else None,
            "vms": [vm.as_json() for vm in self.vms],
            "drift": [asdict(drift) for drift in self.drift],
        }

    def after_settling(self, notes: Sequence[str]) -> Self:
        """With what was settled before the job itself could run."""
        status = "failed" if notes and self.error else self.status
        return replace(self, status=status, warnings=[*notes, *self.warnings])

    def reworded(self, wording: Wording) -> Self:
        """With the remedies of its hints and warnings in the words of one front."""

        def error(info: ErrorInfo | None) -> ErrorInfo | None:
            return info.replace(hint=reword(info.hint, wording)) if info else None

        def warnings(texts: list[str]) -> list[str]:
            return [reword(text, wording) for text in texts]

        vms = [vm.replace(error=error(vm.error), warnings=warnings(vm.warnings)) for vm in self.vms]
        return replace(self, error=error(self.error), vms=vms, warnings=warnings(self.warnings))
