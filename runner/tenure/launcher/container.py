"""Who is calling, when somebody starts the image themselves.

A container's uid says nothing about a person, so the caller gives a name in TENURE_IDENTITY. They
hold the token anyway: these checks guard against mistakes, and prove nothing.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from tenure import sources
from tenure.awx.launch import IDENTITY_VARIABLE, USER_PREFIX, identity, job_number, under_awx
from tenure.errors import InvalidError, RefusedError
from tenure.launcher.channel import JOB_VARIABLE
from tenure.model.caller import Caller
from tenure.model.sitefile import SiteFile

_MOUNTS = Path("/proc/self/mounts")


def claims_a_name(environment: Mapping[str, str]) -> bool:
    return identity(environment).startswith(USER_PREFIX)


def claimed_caller(environment: Mapping[str, str], acting_as: str | None = None) -> Caller:
    """The caller that the environment names. No site has agreed to it yet."""
    if not claims_a_name(environment):
        raise RefusedError(
            "no_identity",
            "Inside the image, tenure cannot tell who is running it.",
            f"Set {IDENTITY_VARIABLE}={USER_PREFIX}NAME, and list NAME in runner.trust_identity.",
        )
    if not sources.in_image():
        raise _cannot_claim("outside tenure's image")
    if environment.get("JOB_ID"):
        raise _cannot_claim("in an AWX job (JOB_ID is set)")
    if environment.get(JOB_VARIABLE, "").strip():
        raise _cannot_claim(f"in a job that the `tenure` command started ({JOB_VARIABLE} is set)")
    name = identity(environment).removeprefix(USER_PREFIX)
    # The audit keeps names that start with _ for callers who are not people.
    if not name or name.startswith("_"):
        message = f"{IDENTITY_VARIABLE} names no user."
        raise RefusedError("no_identity", message, f"Write it like {USER_PREFIX}alice.")
    return Caller(name, "container", acting_as)


def trusted_caller(
    file: SiteFile, environment: Mapping[str, str], acting_as: str | None = None
) -> Caller:
    caller = claimed_caller(environment, acting_as)
    if caller.actor not in file.site.runner.trust_identity:
        raise RefusedError(
            "no_identity",
            f"The site does not let {IDENTITY_VARIABLE} name {caller.actor}.",
            f"List the name under runner.trust_identity in {file.path}.",
        )
    if not file.site.ledger and not _outlives_container(file.ledger_file):
        raise InvalidError(
            "state_not_mounted",
            f"The ledger in {file.state_dir} would be lost when this container ends.",
            "Mount a folder of the host there, or use a PostgreSQL ledger.",
        )
    return caller


def _outlives_container(path: Path) -> bool:
    """Whether it is on a volume, and not on the container's own root or in memory."""
    kinds = {}
    for line in _MOUNTS.read_bytes().splitlines():
        _, point, kind, *_ = line.split()
        # The kernel writes a space, and the like, in octal.
        point = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point)
        kinds[Path(os.fsdecode(point))] = kind
    mount = next((folder for folder in path.resolve().parents if folder in kinds), Path("/"))
    return mount != Path("/") and (mount, kinds[mount]) != (Path("/tmp"), b"tmpfs")


def _cannot_claim(where: str) -> RefusedError:
    message = f"{IDENTITY_VARIABLE} cannot name a user {where}."
    return RefusedError("no_identity", message, f"Unset {IDENTITY_VARIABLE}.")


def unproven(environment: Mapping[str, str]) -> Caller:
    """Stands in the audit for a caller who could not be named."""
    if under_awx(environment):
        return Caller("_unproven", "awx", awx_job=job_number(environment))
    return Caller("_unproven", "container" if sources.in_image() else "shell")
