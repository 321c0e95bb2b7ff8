"""Reads a job's request from the variables of one of the collection's playbooks."""

from collections.abc import Collection, Mapping
from typing import Any

from tenure.errors import InvalidError
from tenure.model.job_request import JobRequest
from tenure.model.operations import OPERATIONS
from tenure.model.request import VmRequest
from tenure.model.validation import validate

# For one VM: each survey name, and the field of the request that it fills.
SURVEY_FIELDS = {
    "vm_name": "name",
    "base_image": "image",
    "username": "user",
    "publickey": "ssh_keys",
    "ip_address": "ip",
    **{name: name for name in ("vmid", "cores", "memory", "node", "storage", "full")},
    **{name: name for name in ("size", "network", "lease", "provision")},
}
JOB_FIELDS = {f"tenure_{name}": name for name in JobRequest.model_fields if name != "operation"}
VARIABLES = (*JOB_FIELDS, *SURVEY_FIELDS)
ONE_VM_STATS = ("name", "address", "login", "expires")
STATS = (
    *("tenure_status", "tenure_job", "tenure_summary", "tenure_machines"),
    *(f"tenure_vm_{key}" for key in ONE_VM_STATS),
)
"""What a playbook publishes. A workflow hands these to its next node as extra vars."""


def read_job_request(
    arguments: Mapping[str, Any], variables: Mapping[str, Any], extra_vars: Collection[str] = ()
) -> JobRequest:
    """For a call with `operation`. Variables fill what the arguments leave out."""
    fields = dict(arguments)
    if "state" in fields:
        raise InvalidError(
            "bad_value", "state and operation cannot be used together.", "Remove one of them."
        )
    given = {field: variables[name] for name, field in JOB_FIELDS.items() if name in variables}
    for asked_by_survey in ("new_name", "discard_snapshots"):
        if not _is_given(given.get(asked_by_survey)):
            given.pop(asked_by_survey, None)
    operation = OPERATIONS.get(str(fields["operation"]))
    if operation is None or operation.vms == "found":
        return validate(JobRequest, given | fields)
    survey = _answers(variables, may_be_vmid=operation.name != "create")
    names_one = survey.keys() & {"name", "vmid"}
    has_list = bool((given | fields).get("vms"))
    if not has_list and operation.asks_for_vm:
        if operation.vms == "new" and "name" not in survey:
            raise InvalidError("bad_value", "The new VM has no name.", "Give it one (vm_name).")
        if not names_one:
            raise InvalidError(
                "bad_value", "No VM is named.", "Give its name (vm_name) or its VMID (vmid)."
            )
    # A play's own list may be built from any extra var. One that is an extra var is not.
    is_typed = "tenure_vms" in extra_vars or not has_list
    if is_typed and operation.takes_fields:
        _check_none_is_dropped(extra_vars, survey)
    if survey and given.get("vms"):
        names = ", ".join(name for name in SURVEY_FIELDS if _is_given(variables.get(name)))
        raise InvalidError(
            "bad_value",
            f"tenure_vms cannot be used together with the variables for a single VM: {names}.",
            "Leave those out, and set their fields in each entry of tenure_vms.",
        )
    if survey:
        given["vms"] = [survey]
    return validate(JobRequest, given | fields)


def read_one_vm(variables: Mapping[str, Any]) -> VmRequest | None:
    """The existing VM that the survey names, if it names one."""
    answers = _answers(variables, may_be_vmid=True)
    named = {field: answers[field] for field in ("name", "vmid") if field in answers}
    return validate(VmRequest, named) if named else None


def as_variables(job_request: JobRequest) -> dict[str, Any]:
    """The reverse of `read_job_request`, without passwords: runner keeps variables in clear."""
    hidden = {"operation": True, "vms": {"__all__": {"password", "password_file"}}}
    fields = job_request.model_dump(mode="json", exclude_defaults=True, exclude=hidden)  # type: ignore[arg-type]
    return {name: fields[field] for name, field in JOB_FIELDS.items() if field in fields}


def _check_none_is_dropped(extra_vars: Collection[str], survey: Mapping[str, Any]) -> None:
    """`-e cores=2` works, so `-e disk=20G` must not be taken and then ignored."""
    survey_names = {field: name for name, field in SURVEY_FIELDS.items()}
    # No variable says who the caller is, so one called `owner` is meant to have no effect.
    for field in VmRequest.model_fields:
        if field in extra_vars and field not in {*SURVEY_FIELDS, *survey, "owner"}:
            name = survey and survey_names.get(field)
            hint = f"Use {name}." if name else "Set it in an entry of tenure_vms."
            raise InvalidError("bad_value", f"{field} is not a variable of this playbook.", hint)


def _answers(variables: Mapping[str, Any], *, may_be_vmid: bool) -> dict[str, Any]:
    answers = {
        field: variables[name]
        for name, field in SURVEY_FIELDS.items()
        if _is_given(variables.get(name))
    }
    if may_be_vmid and str(answers.get("name")).strip().isdecimal() and "vmid" not in answers:
        # No name is all digits, so this is a VMID typed into the wrong box.
        answers["vmid"] = answers.pop("name")
    return answers


def _is_given(answer: Any) -> bool:
    """A survey has no way to leave a number out, so empty and 0 both mean not given."""
    return answer is not None and answer != [] and str(answer).strip() not in ("", "0")
