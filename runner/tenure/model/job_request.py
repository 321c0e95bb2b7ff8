"""One job's worth of work: an operation, its VMs and its options."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from tenure.model.names import Key, SnapshotName, UserName
from tenure.model.request import DHCP, VmRequest
from tenure.model.validation import FieldError, Model

MAX_VMS = 1000

Operation = Literal[
    "create",
    "configure",
    "ensure",
    "start",
    "stop",
    "reboot",
    "delete",
    "apply",
    "destroy",
    "snapshot",
    "rollback",
    "snapshot_delete",
    "renew",
    "transfer",
    "adopt",
    "release",
    "reap",
    "reconcile",
    "provision",
]

_NAMES_NO_VMS = ("destroy", "reap", "reconcile")
_MAKES_VMS = ("create", "ensure", "apply")
_NEEDS: dict[str, str] = {
    "apply": "batch",
    "destroy": "batch",
    "rollback": "snapshot",
    "snapshot": "snapshot",
    "snapshot_delete": "snapshot",
    "transfer": "to",
}


class JobRequest(Model):
    operation: Operation
    vms: tuple[VmRequest, ...] = ()
    force: bool = False
    """stop: pull the plug at once."""
    restart: bool = True
    """configure: restart a running VM if a change needs it."""
    batch: Key | None = None
    prune: bool = False
    max_delete: Annotated[int, Field(ge=0)] | None = None
    """apply: the most VMs that pruning may delete."""
    snapshot: SnapshotName | None = None
    to: UserName | None = None
    timeout: Annotated[int, Field(ge=1, le=86400)] | None = None
    """Seconds for a clean shutdown."""
    ssh_timeout: Annotated[int, Field(ge=1, le=86400)] | None = None
    """Seconds for a VM to answer SSH."""

    @property
    def labels(self) -> list[str]:
        return [vm.label for vm in self.vms]

    @model_validator(mode="before")
    @classmethod
    def _within_the_limit(cls, data: Any) -> Any:
        vms = data.get("vms") if isinstance(data, dict) else None
        if isinstance(vms, list | tuple) and len(vms) > MAX_VMS:
            raise FieldError(("vms",), f"is over the limit of {MAX_VMS:,} VMs in one job")
        return data

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.vms and self.operation not in _NAMES_NO_VMS:
            raise FieldError(("vms",), "names no VM", "Give at least one.")
        if (option := _NEEDS.get(self.operation)) and getattr(self, option) is None:
            raise FieldError((option,), f"is required for {self.operation}")
        for index, vm in enumerate(self.vms):
            if not vm.name and (self.operation in _MAKES_VMS or not vm.vmid):
                raise FieldError(("vms", index, "name"), "is required")
        for field in ("name", "vmid", "ip") if self.operation in _MAKES_VMS else ("ip",):
            for value, count in Counter(getattr(vm, field) for vm in self.vms).items():
                if value is not None and (field, value) != ("ip", DHCP) and count > 1:
                    raise FieldError(("vms", field), f"{value} is given to {count} VMs")
        return self
