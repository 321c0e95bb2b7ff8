"""Who runs a playbook that no launcher started."""

from collections.abc import Mapping
from typing import Any

from tenure.errors import RefusedError
from tenure.model.caller import Caller, process_account
from tenure.sources import in_image

UNPROVEN = Caller("_unproven")
"""Stands in the audit for a caller who could not be named."""


def identify(environment: Mapping[str, str], launch_record: Mapping[str, Any]) -> Caller:
    """`launch_record` holds the extra vars, untemplated."""
    if in_image() or environment.get("JOB_ID") or environment.get("TENURE_IDENTITY", "").strip():
        # Containers run as root, so there the uid says nothing about who is asking.
        raise RefusedError(
            "no_identity",
            "This playbook cannot tell who is running it.",
            "Run it through the `tenure` command, or in AWX with tenure's credential.",
        )
    return Caller(process_account())
