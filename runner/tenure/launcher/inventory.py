"""Runs `ansible-inventory` with the plugin for one caller, in the site's image.

It is not a job and leaves nothing behind. The container has no mount: its files, the token among
them, arrive on standard input and live in its memory. Of the ledger it gets the caller's rows.
"""

import io
import json
import logging
import os
import secrets
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tenure.ansible_text import messages
from tenure.errors import EXIT_CODES, FailedError, InvalidError
from tenure.inventory.site import ownership_for
from tenure.launcher.ansible import own_ansible
from tenure.launcher.engine import Engine
from tenure.launcher.isolation import Isolation
from tenure.lifecycle.context import Context

log = logging.getLogger(__name__)

_SOURCE = "cluster.tenure.yml"
# By name without its suffix. The secrets of the ledger and of provisioning are not needed.
_SITE_FILES = ("tenure", "people", "api-secret", "ca")
_UNPACK_AND_RUN = 'cd "$(mktemp -d)" && tar -x --no-same-owner && exec "$@"'
_SETTINGS = {
    "ANSIBLE_NOCOLOR": "1",
    "ANSIBLE_INVENTORY_ENABLED": "tenure.pve.inventory",
    "ANSIBLE_INVENTORY_UNPARSED_FAILED": "1",
    "PYTHONWARNINGS": "ignore:DSA is deprecated",
}


def inventory_list(context: Context, isolation: Isolation) -> dict[str, Any]:
    """What `ansible-inventory --list` prints, with plain strings."""
    listed: dict[str, Any] = json.loads(_run(context, isolation, "--list"), object_hook=_unwrapped)
    # It tells Ansible that a plain string may be run as a template, which none of these may.
    listed["_meta"].pop("profile", None)
    return listed


def inventory_graph(context: Context, isolation: Isolation) -> str:
    return _run(context, isolation, "--graph").rstrip()


def host_variables(context: Context, isolation: Isolation, label: str) -> dict[str, Any]:
    """`label` is a host's name or a VMID, and never a pattern."""
    listed = inventory_list(context, isolation)
    hosts: dict[str, dict[str, Any]] = {
        node: {} for node in listed.get("proxmox_nodes", {}).get("hosts", ())
    } | listed["_meta"]["hostvars"]
    by_vmid = {str(host["proxmox_vmid"]): host for host in hosts.values() if host}
    by_lower = {name.lower(): host for name, host in hosts.items()}
    with context.ledger.read() as db:
        vm = db.vms.live(label.lower()) if label.isprintable() else None
    # A name means the ledger's VM, which has its VMID appended if a stranger has that name too.
    if vm and "tenure_owner" in by_vmid.get(str(vm.vmid), {}):
        return by_vmid[str(vm.vmid)]
    if (variables := hosts.get(label, (by_vmid | by_lower).get(label.lower()))) is None:
        raise context.permissions.no_such_vm(label)
    return variables


def _unwrapped(value: dict[str, Any]) -> Any:
    return value.get("__ansible_unsafe", value)


def _run(context: Context, isolation: Isolation, action: str) -> str:
    ownership, engine = ownership_for(context), isolation.engine
    source = {
        "plugin": "tenure.pve.inventory",
        "config": "tenure.yml" if engine else str(context.file.path),
        "ledger_view": ownership and ownership.as_json(),
    }
    files = {_SOURCE: json.dumps(source, ensure_ascii=False)}
    arguments = ["--inventory", _SOURCE, "--export", action]
    if engine:
        site = context.file.portable("state", engine_in_vm=False)
        files |= {name: text for name, text in site.items() if Path(name).stem in _SITE_FILES}
        options = [f"--network={context.site.runner.network}", str(isolation.image_id)]
        return _output(_in_container(engine, options, files, arguments))
    return _output(_on_this_host(files, arguments))


def _in_container(
    engine: Engine, options: list[str], files: Mapping[str, str], arguments: list[str]
) -> subprocess.CompletedProcess[bytes]:
    name = f"tenure_inventory_{secrets.token_hex(6)}"
    command = [engine.executable, "run", "--rm", "--interactive", f"--name={name}"]
    command += [f"--env={key}={value}" for key, value in _SETTINGS.items()]
    command += [*engine.run_options(), *options]
    command += ["sh", "-c", _UNPACK_AND_RUN, "sh", "ansible-inventory", *arguments]
    try:
        return subprocess.run(command, input=_archive(files), capture_output=True)
    except KeyboardInterrupt:
        engine.end_container(name)
        raise


def _on_this_host(
    files: Mapping[str, str], arguments: list[str]
) -> subprocess.CompletedProcess[bytes]:
    """With the Ansible that is installed with tenure, and none of the caller's own settings."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("ANSIBLE_")}
    with tempfile.TemporaryDirectory(prefix="tenure-inventory-") as folder:
        for name, text in {**files, "ansible.cfg": ""}.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        own = own_ansible(Path(folder)) | {"ANSIBLE_CONFIG": f"{folder}/ansible.cfg"}
        placed = [f"{folder}/{word}" if word == _SOURCE else word for word in arguments]
        return subprocess.run(
            [sys.executable, "-P", "-m", "ansible", "inventory", *placed],
            env=inherited | _SETTINGS | own,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )


def _archive(files: Mapping[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, text in files.items():
            member, content = tarfile.TarInfo(name), text.encode()
            member.size, member.mode = len(content), 0o600
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def _output(result: subprocess.CompletedProcess[bytes]) -> str:
    stderr = result.stderr.decode(errors="replace")
    for warning in messages(stderr, "WARNING"):
        log.warning("%s", warning)
    if result.returncode == 0:
        return result.stdout.decode()
    if not (errors := messages(stderr, "ERROR")):
        last_words = (stderr.strip().splitlines() or [f"exit status {result.returncode}"])[-1]
        raise FailedError(
            "inventory_failed",
            f"ansible-inventory did not run: {last_words.rstrip('.')}.",
            "Run `tenure doctor`.",
        )
    kind = InvalidError if result.returncode == EXIT_CODES["invalid"] else FailedError
    # The plugin prints an error's two sentences, the cause and the hint, on one line.
    message, stop, hint = errors[0].partition(". ")
    raise kind("inventory_failed", message + stop.strip(), hint)
