"""Who runs a playbook that no launcher started."""

from collections.abc import Mapping
from typing import Any

from tenure import sources
from tenure.awx import launch
from tenure.errors import RefusedError
from tenure.launcher import container
from tenure.launcher.channel import JOB_VARIABLE
from tenure.model.caller import Caller, process_account
from tenure.model.sitefile import SiteFile


def identify(
    file: SiteFile, environment: Mapping[str, str], launch_record: Mapping[str, Any]
) -> Caller:
    """`launch_record` holds the extra vars, untemplated."""
    if container.claims_a_name(environment):
        return container.trusted_caller(file, environment)
    if launch.under_awx(environment) and environment.get(JOB_VARIABLE, "").strip():
        raise RefusedError(
            "no_identity",
            f"{JOB_VARIABLE} is set in an AWX job, so tenure cannot tell who is running it.",
            f"Remove {JOB_VARIABLE} from AWX's settings and credentials.",
        )
    if launch.identity(environment):
        return launch.launched_by(environment, launch_record)
    if sources.in_image() or launch.under_awx(environment):
        # Containers run as root, so there the uid says nothing about who is asking.
        raise RefusedError(
            "no_identity",
            "This playbook cannot tell who is running it.",
            "In AWX, give it tenure's credential. Elsewhere, set TENURE_IDENTITY=user:NAME and "
            "list NAME in runner.trust_identity.",
        )
    return Caller(process_account())
