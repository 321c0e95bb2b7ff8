"""How a launcher and its worker communicate: environment variables, and shared files."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import SecretStr

from tenure.lifecycle.context import Progress
from tenure.model.job_request import JobRequest

JOB_VARIABLE = "TENURE_JOB"
OPERATION_VARIABLE = "TENURE_OPERATION"
FOLDER_VARIABLE = "TENURE_RUN"
PROGRESS_FILE = "progress.jsonl"
PASSWORDS_FILE = "passwords.json"
"""Beside the site file, in the folder of secrets."""


class Channel:
    def __init__(self, folder: Path) -> None:
        self._progress = folder / PROGRESS_FILE
        self._cancel = folder / "cancel"
        self._read_bytes = 0

    def write_progress(self, progress: Progress) -> None:
        # Progress is optional: a full disk or a swept folder must not end the job.
        with suppress(OSError), self._progress.open("ab", buffering=0) as file:
            file.write(json.dumps(vars(progress)).encode() + b"\n")

    def read_progress(self) -> Iterator[Progress]:
        """What was written since the last call."""
        with suppress(OSError), self._progress.open("rb") as file:
            file.seek(self._read_bytes)
            for line in file:
                if line.endswith(b"\n"):
                    self._read_bytes += len(line)
                    with suppress(ValueError, TypeError):
                        yield Progress(**json.loads(line))

    def cancel(self) -> None:
        self._cancel.touch()

    def cancelled(self) -> bool:
        return os.path.lexists(self._cancel)


def passwords_of(job_request: JobRequest) -> str:
    return json.dumps(
        {vm.label: vm.password.get_secret_value() for vm in job_request.vms if vm.password}
    )


def with_passwords(job_request: JobRequest, passwords: Mapping[str, str]) -> JobRequest:
    vms = (
        vm.model_copy(update={"password": SecretStr(passwords[vm.label])})
        if vm.label in passwords
        else vm
        for vm in job_request.vms
    )
    return job_request.model_copy(update={"vms": tuple(vms)})
