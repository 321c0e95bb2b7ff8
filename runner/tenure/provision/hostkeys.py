"""Host keys are noted in the ledger at first contact, and every later one is held to them."""

import base64
import hashlib
import subprocess
from contextlib import suppress
from dataclasses import replace

from tenure.errors import FailedError
from tenure.ledger.entries import AuditOrigin
from tenure.lifecycle.context import Context
from tenure.lifecycle.planning.planning import BusyError
from tenure.model.sshkeys import parse_keys
from tenure.model.vm import Vm
from tenure.provision.endpoint import Endpoint

_BEST_FIRST = ("ssh-ed25519", "ecdsa", "ssh-rsa")


class HostKeyChangedError(FailedError):
    def __init__(self, endpoint: Endpoint) -> None:
        name = endpoint.vm.name
        super().__init__(
            "host_key_changed",
            f"The SSH server at {endpoint} has a different host key from the one "
            f"recorded for {name}.",
            f"If you know why, run `tenure ssh-config {name} --forget-host-key`.",
        )


def with_host_keys(endpoint: Endpoint) -> Endpoint:
    """Ask the server for its keys, unless the ledger has them. They stay unset if it is silent."""
    if endpoint.vm.host_keys:
        return endpoint
    return replace(endpoint, vm=endpoint.vm.replace(host_keys=_scan(endpoint)))


def pin(context: Context, origin: AuditOrigin, seen: Vm, job: str | None = None) -> Vm:
    """Keep the keys that were seen, and return the row. The first to be kept stay.

    Here and below, `job` is the job that is changing the VM, where that job itself is the caller.
    """
    if not seen.host_keys:
        return seen
    with context.ledger.write() as db:
        row = db.vms.get(seen.id)
        if row.host_keys or (row.pending and not job) or row.key_epoch != seen.key_epoch:
            return row
        pinned = db.vms.save(row.replace(host_keys=seen.host_keys))
        keys = [_fingerprint(key) for key in seen.host_keys.splitlines()]
        now = context.clock.now()
        db.audit.append(origin.entry(now, "pin_host_key", vm=pinned, before=row, keys=keys))
    return pinned


def without_outdated_keys(context: Context, endpoint: Endpoint, job: str | None = None) -> Endpoint:
    """Forget the kept keys if the guest shows others, and a change in Proxmox explains that.

    The keys stay until then, since the change takes effect only at the guest's next start.
    """
    if endpoint.instance is None:
        return endpoint
    name = f"cloud-init-instance:{endpoint.vm.id}"
    with context.ledger.read() as db:
        row, noted = db.vms.get(endpoint.vm.id), db.key_values.get(name) or {}
    if row.key_epoch != endpoint.vm.key_epoch:
        endpoint = replace(endpoint, vm=row)
    # The note says what the guest's settings were when this epoch's keys were first seen.
    if noted.get("epoch") == row.key_epoch and row.host_keys:
        if noted["instance"] == endpoint.instance or not have_changed(endpoint):
            return endpoint
        endpoint = replace(endpoint, vm=forget(context, row, job))
    if (note := {"epoch": endpoint.vm.key_epoch, "instance": endpoint.instance}) != noted:
        with context.ledger.write() as db:
            db.key_values.set(name, note)
    return endpoint


def pin_on_first_contact(context: Context, endpoint: Endpoint) -> Endpoint:
    endpoint = without_outdated_keys(context, endpoint)
    if endpoint.vm.host_keys:
        return endpoint
    return replace(endpoint, vm=pin(context, context.origin, with_host_keys(endpoint).vm))


def pin_if_accepted(context: Context, endpoint: Endpoint, accepted: str) -> None:
    """After a first contact by somebody's own ssh, which they may have sent to another machine."""
    seen = with_host_keys(endpoint).vm
    if accepted.split()[:2] in (key.split()[:2] for key in (seen.host_keys or "").splitlines()):
        pin(context, context.origin, seen)


def have_changed(endpoint: Endpoint) -> bool:
    pinned = (endpoint.vm.host_keys or "").splitlines()
    shown = pinned and _scan(endpoint)
    return bool(shown) and pinned[0] not in str(shown).splitlines()


def forget(context: Context, vm: Vm, job: str | None = None) -> Vm:
    with context.ledger.write() as db:
        row = db.vms.get(vm.id)
        if job:
            db.jobs.require_claim(job, row.id)
        # Another job's last save would bring the keys back.
        elif row.pending or row.id in db.jobs.live_claims():
            raise BusyError([row])
        context.rates(db).count_change(vms=1)
        fresh = db.vms.save(row.with_new_host_keys().replace(rekeys_at_boot=row.rekeys_at_boot))
        now = context.clock.now()
        db.audit.append(context.origin.entry(now, "forget_host_key", vm=fresh, before=row))
    return fresh


def _scan(endpoint: Endpoint) -> str | None:
    port = str(endpoint.vm.ssh_port)
    command = ["ssh-keyscan", "-T", "3", "-t", "ed25519,ecdsa,rsa", "-p", port, endpoint.address]
    try:
        scan = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=15)
    except (OSError, subprocess.TimeoutExpired):
        return None
    keys: list[str] = []
    for line in scan.stdout.decode(errors="replace").splitlines():
        with suppress(ValueError):
            keys += parse_keys(line.partition(" ")[2])
    return "\n".join(key for kind in _BEST_FIRST for key in keys if key.startswith(kind)) or None


def _fingerprint(key: str) -> str:
    digest = hashlib.sha256(base64.b64decode(key.split()[1])).digest()
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"
