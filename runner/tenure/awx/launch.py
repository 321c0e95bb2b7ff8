"""Names the caller from AWX's record of a launch.

AWX lays its `tower_*` variables over the user's, but only those that it sets for that job. So a
name counts only where the launch type, which AWX always sets, proves that AWX set the name too.
The `awx_*` twins can be switched off, which leaves them to the user: they are never read.
"""

from collections.abc import Mapping
from typing import Any

from tenure.errors import InvalidError, RefusedError
from tenure.model.caller import Caller

IDENTITY_VARIABLE = "TENURE_IDENTITY"
USERS, SCHEDULER = "awx", "scheduler"
"""The values of TENURE_IDENTITY, one for each credential."""
USER_PREFIX = "user:"
"""Starts a value that is not for AWX. See launcher/container.py."""

_BY_A_PERSON = ("manual", "relaunch")
_RUN_IT_YOURSELF = "Launch one of tenure's workflows yourself."


def identity(environment: Mapping[str, str]) -> str:
    """Only a credential sets this. AWX turns a blank field into an empty variable."""
    return environment.get(IDENTITY_VARIABLE, "").strip()


def under_awx(environment: Mapping[str, str]) -> bool:
    value = identity(environment)
    return bool(environment.get("JOB_ID") or (value and not value.startswith(USER_PREFIX)))


def job_number(environment: Mapping[str, str]) -> str | None:
    number = environment.get("JOB_ID", "")
    return number if number.isascii() and number.isdecimal() and len(number) < 20 else None


def launched_by(environment: Mapping[str, str], record: Mapping[str, Any]) -> Caller:
    """`record` holds the job's extra vars, untemplated."""
    if identity(environment) not in (USERS, SCHEDULER):
        raise _unproven(
            f"{IDENTITY_VARIABLE} is neither {USERS} nor {SCHEDULER}",
            "Give the job template tenure's credential.",
        )
    number = job_number(environment)
    if number is None or str(record.get("tower_job_id")) != number:
        raise _unproven("its variables do not match the job in JOB_ID", _RUN_IT_YOURSELF)
    if identity(environment) == SCHEDULER:
        return Caller("_scheduler", "scheduler", awx_job=number)
    how = record.get("tower_job_launch_type")
    # A nested workflow describes only the nearest one, whose own type reads `workflow`.
    if how == "workflow":
        how = record.get("tower_workflow_job_launch_type")
    if how not in _BY_A_PERSON:
        raise _unproven("no person launched it or its workflow", _RUN_IT_YOURSELF)
    name = record.get("tower_user_name")
    # The audit keeps names that start with _ for callers who are not people.
    if isinstance(name, str) and not name.startswith("_"):
        try:
            return Caller(name, "awx", awx_job=number)
        except InvalidError:
            pass
    raise _unproven("AWX gives no usable user name", "Ask an admin to check your AWX account.")


def _unproven(why: str, hint: str) -> RefusedError:
    return RefusedError("no_identity", f"This job cannot tell who is running it: {why}.", hint)
