"""One job's worth of work: an operation, its VMs and its options."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from tenure.model.names import DiskSlot, Key, SnapshotName, UserName, VmName
from tenure.model.operations import OPERATIONS, Operation
from tenure.model.request import DHCP, VmRequest
from tenure.model.validation import FieldError, Model, validate
from tenure.model.vm_filter import Filter

MAX_VMS = 1000
SHUTDOWN_SECONDS = 60

if TYPE_CHECKING:
    OperationName = str
else:
    OperationName = Literal[tuple(OPERATIONS)]


class JobRequest(Model):
    operation: OperationName
    vms: tuple[VmRequest, ...] = ()
    filter: Filter | None = None
    """What chose the VMs. One that it no longer takes is skipped."""
    keep_vms: bool = False
    """reconcile: drop an unfinished delete, and never finish it."""
    fix_ipfilter: bool = False
    """reconcile: set each IP filter that is not right, and not only report it."""
    force: bool = False
    """stop: force stop, without a clean shutdown."""
    restart: bool = True
    """configure: restart a running VM if a change needs it."""
    batch: Key | None = None
    prune: bool = False
    max_delete: Annotated[int, Field(ge=0)] | None = None
    """apply: the most VMs that pruning may delete."""
    snapshot: SnapshotName | None = None
    discard_snapshots: bool = False
    """rebuild: destroy the snapshots too."""
    remove_disk: DiskSlot | None = None
    """configure: the extra disk to destroy."""
    new_name: VmName | None = None
    to: UserName | None = None
    with_user: UserName | None = None
    """share and unshare."""
    accept: bool = False
    decline: bool = False
    """transfer: refuse an offer, or withdraw one's own."""
    now: bool = False
    """delete and destroy: do not use the trash."""
    if_exists: bool = False
    """delete: a VM that the caller does not have is no error."""
    timeout: Annotated[int, Field(ge=1, le=86400)] | None = None
    """Seconds for a clean shutdown."""
    ssh_timeout: Annotated[int, Field(ge=1, le=86400)] | None = None
    """Seconds for a VM to answer SSH."""

    @classmethod
    def of(cls, operation: str, vms: Iterable[Any] = (), **options: Any) -> Self:
        """From what somebody typed. Bad input raises an InvalidError."""
        return validate(cls, {"operation": operation, "vms": list(vms), **options})

    @property
    def definition(self) -> Operation:
        return OPERATIONS[self.operation]

    @property
    def shutdown_seconds(self) -> int:
        return self.timeout or SHUTDOWN_SECONDS

    @property
    def labels(self) -> list[str]:
        return [vm.label for vm in self.vms]

    @property
    def chosen_by(self) -> str | None:
        """For the audit: what chose the VMs, unless they were named."""
        return str(self.filter) if self.filter else self.batch and f"batch {self.batch}"

    @model_validator(mode="before")
    @classmethod
    def _within_the_limit(cls, data: Any) -> Any:
        vms = data.get("vms") if isinstance(data, dict) else None
        if isinstance(vms, list | tuple) and len(vms) > MAX_VMS:
            raise FieldError(("vms",), f"is over the limit of {MAX_VMS:,} VMs in one job")
        return data

    @model_validator(mode="after")
    def _complete(self) -> Self:
        operation, makes_vms = self.definition, self.definition.vms == "new"
        if not self.vms and operation.vms != "found":
            raise FieldError(("vms",), "is empty", "Name at least one VM.")
        for option in operation.needs:
            if getattr(self, option) is None:
                raise FieldError((option,), f"is required for {self.operation}")
        if self.operation == "transfer" and bool(self.to) + self.accept + self.decline != 1:
            problem = (
                "cannot be used together with"
                if self.to
                else "is required for transfer, unless you use one of"
            )
            raise FieldError(("to",), f"{problem} accept and decline")
        if self.remove_disk and self.operation != "configure":
            raise FieldError(("remove_disk",), "can be used only with configure")
        if self.new_name and len(self.vms) > 1:
            raise FieldError(("new_name",), "can be used with only one VM")
        for index, vm in enumerate(self.vms):
            if not vm.name and (makes_vms or not vm.vmid):
                raise FieldError(("vms", index, "name"), "is required")
        for field in ("name", "vmid", "ip") if makes_vms else ("ip",):
            for value, count in Counter(getattr(vm, field) for vm in self.vms).items():
                if value is not None and (field, value) != ("ip", DHCP) and count > 1:
                    raise FieldError(("vms", field), f"{value} is used for {count} VMs")
        return self
