"""Runs a caller's own playbook as an audited job. Its container gets nothing of the site's."""

import hashlib
import logging
import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tenure.ansible_text import inert_json
from tenure.errors import FailedError, InvalidError
from tenure.launcher.ansible import Invocation, Mount, run_playbook
from tenure.launcher.isolation import Isolation
from tenure.launcher.mounts import masks, site_mounts
from tenure.launcher.playhosts import Hosts, hosts_for
from tenure.launcher.runfolder import RunFolder
from tenure.launcher.runs import recorded_run
from tenure.ledger.connect import engine_in_vm
from tenure.ledger.entries import AuditOrigin
from tenure.lifecycle.context import Context
from tenure.lifecycle.execution import jobs
from tenure.lifecycle.result import JobResult, VmResult
from tenure.model.textfile import expand_home, read_text
from tenure.provision.endpoint import as_arguments
from tenure.signals import counting_signals

log = logging.getLogger(__name__)

_PROJECT = "/runner/project"
_SSH = "/run/tenure/ssh"
# Ansible lets short flags be bundled, as in -bK, and long ones be cut short.
_PROMPTS = re.compile(
    r"-[bCDv]*[kKJ].*|--ask.*|--step?|--vault-i\w*[= ](.*@)?prompt(_ask_vault_pass)?"
)


@dataclass(frozen=True)
class Play:
    playbook: Path
    options: tuple[str, ...] = ()
    keys: tuple[Path, ...] = ()
    verbosity: int = 0
    quiet: bool = False


@dataclass
class _Watch:
    """What the playbook's events tell."""

    totals: dict[str, Any] = field(default_factory=dict)
    asked_for: str | None = None
    """The variable of a `vars_prompt`, which nobody could answer."""

    def see(self, event: dict[str, Any]) -> bool:
        if event.get("event") == "playbook_on_stats":
            self.totals = event["event_data"]
        elif event.get("event") == "playbook_on_vars_prompt":
            self.asked_for = str(event["event_data"].get("varname"))
        return True

    @property
    def failed(self) -> list[str]:
        return sorted({*self.totals.get("failures", ()), *self.totals.get("dark", ())})


def play(context: Context, request: Play, find_isolation: Callable[[], Isolation]) -> JobResult:
    """Ansible's output goes to stdout as it comes."""
    playbook = request.playbook.resolve()
    digest = hashlib.sha256(read_text(request.playbook).encode()).hexdigest()
    _refuse_prompts(request.options)
    keys, isolation = _private_keys(request), find_isolation()
    shared = [Mount(playbook.parent, _PROJECT), *site_mounts(context.file)]
    hosts = hosts_for(context)
    for warning in hosts.warnings:
        log.warning("warning: %s", warning)
    if not hosts.variables:
        log.warning("warning: %s has no VM for the playbook to reach.", context.permissions.user)
    recording = recorded_run(context, isolation, "play", sorted(hosts.variables))
    with (
        counting_signals() as signals,
        recording as (job, folder),
        jobs.renewing(context, job),
        TemporaryDirectory(prefix="tenure-", ignore_cleanup_errors=True) as sockets,
    ):
        watch = _Watch()
        if isolation.engine:
            invocation = _in_container(context, request, folder, hosts, keys, shared)
        else:
            invocation = _on_this_host(request, folder, hosts, keys, sockets)
        invocation = replace(invocation, on_event=watch.see)
        status = run_playbook(
            folder, isolation, invocation, lambda: signals() > 0 or watch.asked_for is not None
        )
        with suppress(OSError):
            hosts.pin_contacted(
                context, (folder.runner / "known_hosts").read_text(errors="replace")
            )
        error, totals = _error(job.id, watch, status, interrupted=signals() > 0), watch.totals
        reached = sorted(hosts.variables.keys() & totals.get("processed", {}))
        now = context.clock.now()
        errors = {name: _failed(job.id, f"on {name}") for name in watch.failed}
        outcomes = [
            VmResult(hosts.vms[name], None, "unknown", error=errors.get(name))
            for name in reached
            if name in hosts.vms
        ]
        result = replace(
            JobResult.of_error(error, job.id) if error else JobResult(job.id),
            changed=bool(totals.get("changed")),
            vms=[outcome.info(now).replace(action="play") for outcome in outcomes],
        )
        entry = AuditOrigin.of(job).entry(
            now, "play", error=error, playbook=str(playbook), sha256=digest, vms=reached
        )
        with context.ledger.write() as db:
            db.audit.append(entry)
            jobs.end(db, job, now, result)
    return result


def _refuse_prompts(options: tuple[str, ...]) -> None:
    for words in (*options, *map(" ".join, pairwise(options))):
        if _PROMPTS.fullmatch(words):
            hint = "Keep the answer in a file in the playbook's folder."
            raise InvalidError(
                "usage", f"{words} would ask a question, and a job cannot ask questions.", hint
            )


def _in_container(
    context: Context,
    request: Play,
    folder: RunFolder,
    hosts: Hosts,
    keys: list[Path],
    shared: list[Mount],
) -> Invocation:
    blanks = folder.path / "blanks"
    folder.write(blanks, {"file": ""})
    folder.write(blanks / "folder", {})
    key_mounts = [Mount(key, f"{_SSH}/key{number}") for number, key in enumerate(keys)]
    mounts = [*shared, *masks(context.file, shared, blanks), *key_mounts]
    _write_hosts(folder, hosts, "/runner", [mount.target for mount in key_mounts])
    environment = {}
    # A socket cannot be mounted into an engine that runs in a VM.
    if (agent := _agent()) and not engine_in_vm(context.file):
        environment["SSH_AUTH_SOCK"] = f"{_SSH}/agent"
        mounts.append(Mount(agent, environment["SSH_AUTH_SOCK"], writable=True))
    # SELinux would otherwise need the caller's own folder and keys to be relabelled.
    options = (f"--network={context.site.runner.network}", "--security-opt=label=disable")
    name = request.playbook.resolve().name
    return Invocation(f"./{name}", {}, environment, tuple(mounts), options, _settings(request))


def _on_this_host(
    request: Play, folder: RunFolder, hosts: Hosts, keys: list[Path], sockets: str
) -> Invocation:
    _write_hosts(folder, hosts, str(folder.runner), [str(key) for key in keys])
    environment = {"SSH_AUTH_SOCK": str(agent)} if (agent := _agent()) else {}
    # In the home, the path may be too long for a socket, and a connection that another run left
    # there may lead to an earlier VM at the same address.
    environment["ANSIBLE_SSH_CONTROL_PATH_DIR"] = sockets
    playbook = request.playbook.resolve()
    settings = _settings(request) | {"project_dir": str(playbook.parent)}
    return Invocation(str(playbook), {}, environment, settings=settings)


def _settings(request: Play) -> dict[str, Any]:
    cmdline = shlex.join(request.options)
    return {"cmdline": cmdline, "verbosity": request.verbosity, "quiet": request.quiet}


def _write_hosts(folder: RunFolder, hosts: Hosts, runner: str, keys: list[str]) -> None:
    """`runner` and `keys` are paths as the playbook sees them."""
    # The caller's own lines vouch for the guests that are not in the ledger.
    own: list[str] = []
    with suppress(OSError):
        own = expand_home("~/.ssh/known_hosts").read_text(errors="replace").splitlines()
    folder.write(folder.runner, {"known_hosts": "\n".join([*hosts.known_hosts, *own, ""])})
    # Not hashed, so that the keys which ssh adds can be read back.
    arguments = as_arguments(
        {"UserKnownHostsFile": f'"{runner}/known_hosts"', "HashKnownHosts": "no"}
    )
    arguments += [word for key in keys for word in ("-i", key)]
    inventory = inert_json(hosts.as_inventory(arguments))
    folder.write(folder.runner / "inventory", {"hosts.json": inventory})


def _private_keys(request: Play) -> list[Path]:
    for key in request.keys:
        if not os.access(key, os.R_OK) or not key.is_file():
            raise InvalidError("no_file", f"The key {key} cannot be read.", "Check --key.")
    own = (key for key in sorted(expand_home("~/.ssh").glob("id_*")) if key.suffix != ".pub")
    return [key.resolve() for key in request.keys or own if key.is_file()]


def _agent() -> Path | None:
    path = Path(os.environ.get("SSH_AUTH_SOCK", ""))
    return path.resolve() if os.access(path, os.W_OK) and path.is_socket() else None


def _error(job: str, watch: _Watch, status: int, *, interrupted: bool) -> FailedError | None:
    if interrupted:
        return FailedError("cancelled", "The playbook was interrupted.", "Run it again.")
    if name := watch.asked_for:
        message = f"The playbook asks for {name}, and a job cannot ask questions."
        return FailedError("play_failed", message, "Give it as an extra var: -- -e @FILE.")
    if not status:
        return None
    names = ", ".join(watch.failed)
    return _failed(job, f"on {names}" if names else f"with Ansible's exit status {status}")


def _failed(job: str, where: str) -> FailedError:
    return FailedError("play_failed", f"The playbook failed {where}.", f"See `tenure jobs {job}`.")
