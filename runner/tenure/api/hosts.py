"""The names and addresses of VMs, for a DNS server."""

import re
from collections import Counter
from dataclasses import dataclass

from tenure.errors import FailedError, InvalidError
from tenure.ledger import key_values
from tenure.lifecycle.context import Context
from tenure.lifecycle.guest_match import LostError, TemplateError, find
from tenure.model.vm import State, Vm
from tenure.proxmox.errors import ForbiddenError

_LABEL = re.compile(r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?")
# With the longest name of a VM before it, that makes the 253 characters that DNS allows.
_LONGEST_DOMAIN = 189


@dataclass(frozen=True)
class Hosts:
    addresses: dict[str, str]
    """By full name."""
    warnings: list[str]


def hosts(context: Context, domain: str) -> Hosts:
    """Only static addresses that the ledger holds. What a guest says of itself is not believed."""
    domain, warnings = _checked(domain), []
    with context.ledger.read() as db:
        live, trashed = db.vms.all(), db.vms.in_trash()
        outside = db.key_values.get(key_values.OUTSIDE_ADDRESSES) or {}
    present = [vm for vm in (*live, *trashed) if vm.state is not State.LOST]
    holders = Counter(address for vm in present for address in vm.addresses)
    ours = {str(vm.vmid) for vm in present}
    holders.update(address for vmid in outside.keys() - ours for address in outside[vmid])

    vms = []
    for vm in filter(context.permissions.may_use, live):
        if vm.state is not State.ACTIVE or not vm.ip or not _LABEL.fullmatch(vm.name):
            continue
        if holders[vm.ip] > 1:
            warnings.append(f"{vm.name} is left out: another guest has {vm.ip} too.")
        else:
            vms.append(vm)
    try:
        context.proxmox.listing(only="node")
    except FailedError as error:
        # An empty file would take every name out of DNS.
        warnings.append(f"{error.message} These addresses come only from the ledger.")
    else:
        reasons = context.proxmox.each(lambda vm: _why_left_out(context, vm), vms)
        warnings += filter(None, reasons)
        vms = [vm for vm, reason in zip(vms, reasons, strict=True) if not reason]
    return Hosts({f"{vm.name}.{domain}": str(vm.ip) for vm in vms}, warnings)


def _why_left_out(context: Context, vm: Vm) -> str | None:
    try:
        address = find(context.proxmox, vm).address
    except (LostError, TemplateError) as error:
        return error.message
    except (FailedError, ForbiddenError):
        return None  # Its node is down, and the address is still held for it.
    if address == vm.ip or vm.pending:
        return None
    return f"{vm.name} is left out: its address was changed in Proxmox, and is no longer {vm.ip}."


def _checked(domain: str) -> str:
    name = domain.lower().removesuffix(".")
    if len(name) > _LONGEST_DOMAIN or not all(map(_LABEL.fullmatch, name.split("."))):
        hint = "Write it like vms.example.org."
        raise InvalidError("bad_value", f"{domain[:60]!r} is not a domain name.", hint)
    return name
