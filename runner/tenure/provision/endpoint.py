"""Where a VM's SSH server is, and how a client is to recognise it."""

from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any

from tenure.errors import FailedError
from tenure.lifecycle import identity
from tenure.lifecycle.context import Context
from tenure.model.vm import State, Vm
from tenure.policy import lease
from tenure.proxmox.client import Proxmox
from tenure.proxmox.errors import ForbiddenError, NoAnswerError, ProxmoxError
from tenure.proxmox.guest import Guest


class NoAddressError(FailedError):
    def __init__(self, vm: Vm, guest: Guest) -> None:
        if guest.is_container:
            why, hint = "it has none yet", "Check the network's DHCP server."
        elif guest.agent_enabled:
            why = "the QEMU guest agent has not reported it"
            hint = "Install qemu-guest-agent in the image, or use a network with a subnet."
        else:
            why = "the QEMU guest agent, which could report it, is off"
            hint = f"Install qemu-guest-agent, and run `tenure configure {vm.name} --agent`."
        super().__init__("no_address", f"{vm.name} gets its address by DHCP, and {why}.", hint)


@dataclass(frozen=True)
class Endpoint:
    vm: Vm
    address: str

    def __str__(self) -> str:
        return f"{self.address} port {self.vm.ssh_port}"


def locate(context: Context, vm: Vm) -> Endpoint:
    """Check that the guest is ours and runs, and only then say where it is."""
    if vm.state is State.LOST:
        raise identity.LostError(vm)
    lease.check_may_run(vm, context.clock.now())
    guest = identity.find(context.proxmox, vm)
    if not context.proxmox.is_running(guest.ref):
        raise FailedError("not_running", f"{vm.name} is stopped.", f"Run `tenure start {vm.name}`.")
    if address := vm.ip or guest.address or _leased_address(context.proxmox, guest):
        return Endpoint(vm, address)
    raise NoAddressError(vm, guest)


def host_key_options(vm: Vm) -> dict[str, str]:
    """ssh's options that tie the host key to this VM and not to its address. They name no file."""
    alias = f"tenure-{vm.id}-{vm.key_epoch}"
    options = {"HostKeyAlias": alias, "CheckHostIP": "no", "StrictHostKeyChecking": "accept-new"}
    if vm.host_keys:
        known = f"/bin/echo {alias} {vm.host_keys.splitlines()[0]}"
        options |= {"KnownHostsCommand": known, "StrictHostKeyChecking": "yes"}
    return options


def as_arguments(options: dict[str, str]) -> list[str]:
    return [word for name, value in options.items() for word in ("-o", f"{name}={value}")]


def _leased_address(proxmox: Proxmox, guest: Guest) -> str | None:
    try:
        if guest.is_container:
            interfaces = proxmox.api.get(*guest.ref.path, "interfaces")
        else:
            answer = proxmox.api.get(*guest.ref.path, "agent", "network-get-interfaces")
            interfaces = answer.get("result")
    except (ProxmoxError, ForbiddenError, NoAnswerError):
        return None
    found = list(_addresses(interfaces or (), (guest.mac() or "").lower()))
    return min(found, key=lambda address: ":" in address, default=None)


def _addresses(interfaces: Any, mac: str) -> Iterator[str]:
    for nic in interfaces:
        if str(nic.get("hardware-address") or nic.get("hwaddr")).lower() == mac:
            listed = [entry.get("ip-address") for entry in nic.get("ip-addresses", ())]
            for text in (*listed, nic.get("inet"), nic.get("inet6")):
                try:
                    address = ip_address(str(text).partition("/")[0].partition("%")[0])
                except ValueError:
                    continue
                if not address.is_link_local:
                    yield str(address)
