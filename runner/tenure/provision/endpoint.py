"""Where a VM's SSH server is, and how a client is to recognise it."""

from dataclasses import dataclass

from tenure.errors import FailedError
from tenure.lifecycle import guest_match
from tenure.lifecycle.context import Context
from tenure.model.vm import State, Vm
from tenure.policy import lease
from tenure.proxmox.cloud_init import instance_digest
from tenure.proxmox.errors import ForbiddenError
from tenure.proxmox.guest import Guest
from tenure.proxmox.inventory_reads import ask_address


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


class AddressForbiddenError(FailedError):
    """A failure and not a refusal, since the command may just have made or started the VM."""


@dataclass(frozen=True)
class Endpoint:
    vm: Vm
    address: str
    instance: str | None = None
    """A digest of what decides its cloud-init instance ID, if that is known."""

    def __str__(self) -> str:
        return f"{self.address} port {self.vm.ssh_port}"


def locate(context: Context, vm: Vm) -> Endpoint:
    """Check that the guest is ours and runs, and only then say where it is."""
    if vm.state is State.LOST:
        raise guest_match.LostError(vm)
    lease.check_may_run(vm, context.clock.now())
    guest = guest_match.find(context.proxmox, vm)
    guest_match.check_running(context.proxmox, vm, guest)
    if vm.ip and guest.address not in (None, *vm.addresses) and not vm.host_keys:
        # Whatever answered at the old address would have its keys kept as this VM's.
        raise FailedError(
            "readdressed",
            f"The address of {vm.name} was changed in Proxmox.",
            "An admin can run `tenure reconcile`.",
        )
    if address := vm.ip or guest.address or _leased_address(context, vm, guest):
        # At an address that the guest has given up, other keys would be another machine's.
        is_its_own = guest.address == vm.ip
        return Endpoint(
            vm, address, instance_digest(context.proxmox, guest) if is_its_own else None
        )
    raise NoAddressError(vm, guest)


def _leased_address(context: Context, vm: Vm, guest: Guest) -> str | None:
    try:
        return ask_address(context.proxmox, guest)
    except ForbiddenError as error:
        message = f"The address of {vm.name} cannot be read. {error.message}"
        raise AddressForbiddenError(error.code, message, error.hint) from None


def host_key_options(vm: Vm) -> dict[str, str]:
    """ssh's options that tie the host key to this VM and not to its address."""
    checking = "yes" if vm.host_keys else "accept-new"
    return {
        "HostKeyAlias": host_key_alias(vm),
        "CheckHostIP": "no",
        "StrictHostKeyChecking": checking,
    }


def known_hosts(vm: Vm) -> list[str]:
    """The lines that go with `host_key_options`, best key first."""
    return [f"{host_key_alias(vm)} {key}" for key in (vm.host_keys or "").splitlines()]


def as_arguments(options: dict[str, str]) -> list[str]:
    return [word for name, value in options.items() for word in ("-o", f"{name}={value}")]


def host_key_alias(vm: Vm) -> str:
    return f"tenure-{vm.id}-{vm.key_epoch}"
