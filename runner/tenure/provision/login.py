"""Logs in to a VM with the key that the site's secret derives for it."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tenure.errors import FailedError, InvalidError
from tenure.ledger.entries import AuditOrigin
from tenure.lifecycle.context import Context
from tenure.model.sshkeys import provisioning_key, provisioning_public_key
from tenure.model.vm import Vm
from tenure.provision import cloud_init, hostkeys
from tenure.provision.endpoint import Endpoint, as_arguments, host_key_options, known_hosts
from tenure.provision.waiting import FAILED_LOGIN_PENALTY, SCAN_PENALTY, NotReadyError, await_ssh

_SSH_FAILED = 255
# cloud-init installs keys before sshd starts, and sshd bars a client that keeps failing.
_MOST_DENIALS = 3


@dataclass(frozen=True)
class Login:
    endpoint: Endpoint
    key_file: Path
    known_hosts_file: Path

    @property
    def user(self) -> str:
        return self.endpoint.vm.login or "root"

    @property
    def ssh_arguments(self) -> list[str]:
        """Nothing of the caller's takes part: no configuration, agent or known hosts."""
        options = host_key_options(self.endpoint.vm) | {
            "BatchMode": "yes",
            "IdentitiesOnly": "yes",
            "IdentityAgent": "none",
            "UserKnownHostsFile": f'"{self.known_hosts_file}"',
            "GlobalKnownHostsFile": "/dev/null",
            "UpdateHostKeys": "no",
            "ServerAliveInterval": "15",
        }
        return ["-F", "/dev/null", "-i", str(self.key_file), *as_arguments(options)]

    def host_variables(self) -> dict[str, Any]:
        vm = self.endpoint.vm
        return {
            "ansible_connection": "ssh",
            "ansible_host": self.endpoint.address,
            "ansible_port": vm.ssh_port,
            "ansible_user": self.user,
            "ansible_ssh_common_args": shlex.join(self.ssh_arguments),
            **{f"tenure_{name}": getattr(vm, name) for name in ("name", "vmid", "owner", "team")},
        }


def log_in(
    context: Context,
    origin: AuditOrigin,
    vm: Vm,
    folder: Path,
    seconds: int | None,
    job: str | None = None,
) -> Login:
    """Wait until the VM lets its key in. Only then are host keys that were first seen pinned.

    A job that has a change pending on the VM names itself as `job`.
    """
    secret = str(context.file.provision_secret())
    key_file, denials = _write_key(secret, vm, folder), 0
    accepted: Login | None = None

    def prepare(endpoint: Endpoint) -> tuple[Login, bool]:
        """Also return whether its host keys are the ledger's."""
        endpoint = hostkeys.without_outdated_keys(context, endpoint, job)
        login = Login(hostkeys.with_host_keys(endpoint), key_file, folder / f"{vm.id}.hosts")
        if not login.endpoint.vm.host_keys:
            raise _not_ready(login, "it shows no host key", SCAN_PENALTY)
        login.known_hosts_file.write_text("\n".join([*known_hosts(login.endpoint.vm), ""]))
        return login, bool(endpoint.vm.host_keys)

    def attempt(endpoint: Endpoint) -> Login:
        nonlocal accepted, denials
        # sshd counts each scan of its keys against the client, so a login that works is kept.
        if accepted and accepted.endpoint.address == endpoint.address:
            login, must_match = accepted, False
        else:
            login, must_match = prepare(endpoint)
        status, said = run_command(login, cloud_init.HAS_FINISHED)
        accepted = None if status == _SSH_FAILED else login
        if "Host key verification failed" in said and must_match:
            raise hostkeys.HostKeyChangedError(login.endpoint)
        if "Permission denied" in said and (denials := denials + 1) == _MOST_DENIALS:
            raise _denied(login, provisioning_public_key(secret, vm.id))
        if status == _SSH_FAILED:
            raise _not_ready(login, said, SCAN_PENALTY + FAILED_LOGIN_PENALTY)
        if status:
            raise _not_ready(login, "cloud-init is still running", 0)
        return login

    login = await_ssh(context, vm, seconds, attempt)
    kept = hostkeys.pin(context, origin, login.endpoint.vm, job).host_keys
    if kept and set(kept.splitlines()).isdisjoint(str(login.endpoint.vm.host_keys).splitlines()):
        raise hostkeys.HostKeyChangedError(login.endpoint)
    return login


def _write_key(secret: str, vm: Vm, folder: Path) -> Path:
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key, path = provisioning_key(secret, vm.id), folder / vm.id
    path.touch(mode=0o600)
    path.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()))
    return path


def run_command(login: Login, command: str, text: str = "") -> tuple[int, str]:
    """`text` is its input. Return ssh's exit status, and its last error line."""
    endpoint = login.endpoint
    target = ["-l", login.user, "-p", str(endpoint.vm.ssh_port), endpoint.address]
    try:
        done = subprocess.run(
            ["ssh", *login.ssh_arguments, *target, command],
            input=text.encode(),
            capture_output=True,
            timeout=30,
        )
    except subprocess.TimeoutExpired:
        return _SSH_FAILED, "the login hangs"
    except FileNotFoundError:
        raise InvalidError("no_ssh_client", "ssh is not installed.", "Install OpenSSH.") from None
    said = done.stderr.decode(errors="replace").strip().splitlines()
    return done.returncode, said[-1][:200].rstrip(".") if said and done.returncode else ""


def _not_ready(login: Login, why: str, penalty: int) -> NotReadyError:
    message = f"{login.endpoint.vm.name} answers at {login.endpoint}, but is not ready: {why}."
    error = NotReadyError("not_ready", message, "Allow it more time with --timeout.")
    error.penalty = penalty
    return error


def _denied(login: Login, public_key: str) -> FailedError:
    return FailedError(
        "key_denied",
        f"{login.endpoint.vm.name} does not accept its provisioning key for the "
        f"login {login.user}.",
        f"Add `{public_key}` to that login's authorized_keys.",
    )
