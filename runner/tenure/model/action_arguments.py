"""The arguments that people give the actions `tenure.pve.vm` and `tenure.pve.vm_info`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import model_validator

from tenure.errors import InvalidError
from tenure.model.bounds import MAX_ECHO
from tenure.model.job_request import JobRequest
from tenure.model.request import VmRequest
from tenure.model.validation import FieldError, Model, suggest, validate
from tenure.model.vm_filter import Filter
from tenure.text import shortened

OPERATION_OF_STATE = {
    "present": "ensure",
    "started": "start",
    "stopped": "stop",
    "restarted": "reboot",
    "absent": "delete",
}
JOB_OPTIONS = ("vms", "force", "now", "restart", "timeout", "ssh_timeout")
"""The fields of `JobRequest` that the action documents. It takes the others with a warning."""
DOCUMENTED = ("state", "wait", *JOB_OPTIONS, *VmRequest.model_fields)


class Waiting(Model):
    wait: bool = False


@dataclass(frozen=True)
class StateArguments:
    """A call of `tenure.pve.vm` with `state`."""

    request: JobRequest | None
    """None for an empty list of VMs."""
    wait: bool
    warnings: list[str]


def read_state_arguments(arguments: Mapping[str, Any]) -> StateArguments:
    fields = {key: value for key, value in arguments.items() if value is not None}
    state = fields.pop("state", None) or "present"
    if not isinstance(state, str) or state not in OPERATION_OF_STATE:
        hint = f"Choose from {', '.join(OPERATION_OF_STATE)}."
        raise InvalidError("bad_value", f"{state!r} is not a state.", hint)
    undocumented = [key for key in fields if key not in DOCUMENTED]
    for key in undocumented:
        if key not in JobRequest.model_fields:
            message = f"{shortened(key, MAX_ECHO)} is not a known key."
            raise InvalidError("bad_value", message, suggest(key, DOCUMENTED))
    wait = validate(Waiting, {"wait": fields.pop("wait", None)}).wait
    if one_vm := {key: fields.pop(key) for key in VmRequest.model_fields if key in fields}:
        if "vms" in fields:
            message = (
                f"vms cannot be used together with the fields of a single VM: {', '.join(one_vm)}."
            )
            raise InvalidError("bad_value", message, "Set them in each entry of vms.")
        fields["vms"] = [one_vm]
    warnings = [
        f"{key} is not a documented option of tenure.pve.vm, and may stop working."
        for key in undocumented
    ]
    if fields.get("vms") == []:
        return StateArguments(None, wait, warnings)
    fixed = {"operation": OPERATION_OF_STATE[state], "if_exists": state == "absent"}
    return StateArguments(validate(JobRequest, fields | fixed), wait, warnings)


class InfoArguments(Model):
    """A call of `tenure.pve.vm_info`. The filters are named as `tenure list` names them."""

    name: str | None = None
    all: bool = False
    owner: str | None = None
    team: str | None = None
    tag: str | None = None
    batch: str | None = None
    state: str | None = None
    expiring: bool = False
    node: str | None = None
    image: str | None = None

    @property
    def filter(self) -> Filter:
        return Filter(everyone=self.all, **self.model_dump(exclude={"name", "all"}))

    @model_validator(mode="after")
    def _name_or_filters(self) -> Self:
        if self.name is not None and self.model_dump(exclude={"name"}, exclude_defaults=True):
            raise FieldError(("name",), "cannot be used together with a filter")
        return self
