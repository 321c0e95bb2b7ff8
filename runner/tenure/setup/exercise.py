"""Takes one throwaway VM through its whole life, with the jobs that users run."""

import math
import secrets
from collections.abc import Iterator
from typing import Any

from tenure.api import Client, Consent, JobResult
from tenure.errors import InvalidError, RefusedError, TenureError
from tenure.model.job_request import JobRequest
from tenure.model.validation import suggest
from tenure.model.vm import Vm
from tenure.setup.findings import Finding, failure, ok, warning

_SNAPSHOT: dict[str, Any] = {"snapshot": "exercise"}


class Exercise:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._name = f"tenure-exercise-{secrets.token_hex(4)}"
        self._cancelled = False

    def findings(self, image: str | None) -> Iterator[Finding]:
        site = self._client.site.file.site
        image = image or site.defaults.image or next(iter(site.images))
        if image not in site.images:
            message = f"The site has no image {image!r}."
            raise InvalidError("unknown_image", message, suggest(image, site.images))
        # The lease lets the reaper clear it away, should this process be killed.
        request = {"image": image, "lease": "1h", "power": "running", "provision": []}
        created = self._step("create", "create", request, essential=True)
        try:
            yield created
            if created.status == "ok" and (vm := self._row()):
                yield from self._change_it(vm)
        finally:
            left = self._row()
            deleted = left and self._step("delete", "delete", essential=True, now=True)
        if left and deleted:
            yield deleted
            yield self._check_gone(left)

    def _change_it(self, vm: Vm) -> Iterator[Finding]:
        snapshot = self._step("snapshot", "snapshot", **_SNAPSHOT)
        yield snapshot
        steps: list[tuple[str, str, dict[str, Any], dict[str, Any]]] = [
            ("configure", "configure", {"cores": 1 if vm.cores > 1 else 2, "notes": "A test."}, {}),
            ("rollback", "rollback", {}, _SNAPSHOT),
            ("unsnapshot", "snapshot_delete", {}, _SNAPSHOT),
            ("resize", "configure", {"disk": math.ceil(vm.disk_mib / 1024) + 1}, {}),
            ("stop", "stop", {}, {}),
            ("start", "start", {}, {}),
        ]
        for check, operation, fields, options in steps:
            if not self._cancelled and (snapshot.status == "ok" or options != _SNAPSHOT):
                yield self._step(check, operation, fields, **options)

    def _step(
        self,
        check: str,
        operation: str,
        fields: dict[str, Any] | None = None,
        *,
        essential: bool = False,
        **options: Any,
    ) -> Finding:
        clock, request = self._client.site.clock, {"name": self._name, **(fields or {})}
        started = clock.monotonic()
        try:
            job_request = JobRequest.of(operation, [request], **options)
            result = self._client.run(job_request, Consent(yes=True))
        except TenureError as error:
            result = JobResult.of_error(error)
        job = f"job {result.job}" if result.job else "no job"
        if not result.error:
            return ok(check, f"{clock.monotonic() - started:.1f} s, {job}")
        self._cancelled |= result.error.code in ("cancelled", "interrupted")
        # A quota or a limit that holds is no fault.
        verdict = warning if result.status == "refused" and not essential else failure
        return verdict(check, f"{result.error.message} ({job})", result.error.hint)

    def _row(self) -> Vm | None:
        try:
            return self._client.find_vm(self._name)
        except RefusedError:
            return None

    def _check_gone(self, vm: Vm) -> Finding:
        if not self._client.is_gone(vm.name):
            message = f"{vm.name} (VMID {vm.vmid}) is still there."
            return failure("cleanup", message, "Run:", f"tenure delete {vm.name} --now")
        return ok("cleanup", f"{vm.name} is gone, and VMID {vm.vmid} is free")
