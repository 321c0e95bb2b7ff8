"""Who runs a playbook that no launcher started."""

from collections.abc import Mapping
from typing import Any

from tenure.awx import launch
from tenure.errors import RefusedError
from tenure.launcher.channel import JOB_VARIABLE
from tenure.model.caller import Caller, Source, process_account
from tenure.sources import in_image


def identify(environment: Mapping[str, str], launch_record: Mapping[str, Any]) -> Caller:
    """`launch_record` holds the extra vars, untemplated."""
    if launch.under_awx(environment) and environment.get(JOB_VARIABLE, "").strip():
        raise RefusedError(
            "no_identity",
            f"{JOB_VARIABLE} is set in a job of AWX, so two callers are claimed.",
            f"Remove {JOB_VARIABLE} from AWX's settings and credentials.",
        )
    if launch.identity(environment):
        return launch.launched_by(environment, launch_record)
    if in_image() or launch.under_awx(environment):
        # Containers run as root, so there the uid says nothing about who is asking.
        raise RefusedError(
            "no_identity",
            "This playbook cannot tell who is running it.",
            "Run it through the `tenure` command, or in AWX with tenure's credential.",
        )
    return Caller(process_account())


def unproven(environment: Mapping[str, str]) -> Caller:
    """Stands in the audit for a caller who could not be named."""
    source: Source = "awx" if launch.under_awx(environment) else "shell"
    return Caller("_unproven", source, awx_job=launch.job_number(environment))
