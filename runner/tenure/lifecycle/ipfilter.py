"""The steps that make Proxmox drop what a guest sends from any address but its own.

No planner lists them. The step runner takes them before it boots a guest and again when a change
ends, however it ends, so an operation cannot forget them. They follow from the guest's present
configuration, which makes them right after a rollback, a clone or a change that was put back.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from tenure.ledger.stored import StepName
from tenure.lifecycle.guest_match import network_of, updated_from
from tenure.lifecycle.guest_state import GuestState
from tenure.lifecycle.steps import Step
from tenure.model.site import Site
from tenure.model.vm import Vm
from tenure.proxmox import calls, firewall, properties
from tenure.proxmox.calls import Call
from tenure.proxmox.client import Proxmox
from tenure.proxmox.firewall import IpSetEntry
from tenure.proxmox.guest import Guest

# Proxmox filters a NIC's packets and its ARP by the set that has this prefix and the NIC's slot.
_SET_PREFIX = "ipfilter-"
_SET_COMMENT = "managed by tenure"


def is_filtered(site: Site, network: str | None) -> bool:
    return network in site.networks and site.networks[str(network)].ipfilter


def nics_to_filter(site: Site, vm: Vm, guest: Guest) -> dict[str, set[str]]:
    """The NICs on a network with `ipfilter`, and the static addresses of each. DHCP has none."""
    if vm.unfiltered:
        return {}
    links = {(n.bridge, str(n.vlan or "")) for n in site.networks.values() if n.ipfilter}
    return {
        slot: guest.addresses_of(slot)
        for slot, nic in guest.nics.items()
        if (nic.get("bridge"), nic.get("tag", "")) in links
        and (slot != guest.nic_slot or is_filtered(site, network_of(site, guest, vm.network)))
    }


def needed_steps(proxmox: Proxmox, site: Site, vm: Vm, guest: Guest) -> list["FilterStep"]:
    """What is still to be done, in an order that never cuts the guest off or opens its filter."""
    wanted = {slot: own for slot, own in nics_to_filter(site, vm, guest).items() if own}
    has_firewall = any(map(_has_firewall, guest.nics.values()))
    if not wanted and not has_firewall:
        return []
    if guest.nic_slot in wanted:
        # The guest uses an old address until its next boot, and the ledger holds it as long.
        wanted[guest.nic_slot] |= updated_from(site, vm, guest).addresses - guest.addresses
    sets = firewall.ip_sets(proxmox, guest.ref)
    names = {_SET_PREFIX + slot: addresses for slot, addresses in wanted.items()}
    steps: list[FilterStep] = [
        DeleteSet(name) for name in sets if sets[name] == _SET_COMMENT and name not in names
    ]
    for name, addresses in names.items():
        if sets.get(name) != _SET_COMMENT:
            steps.append(SaveSet(name))
        entries = firewall.ip_set_entries(proxmox, guest.ref, name) if name in sets else []
        steps += _entry_steps(name, entries, addresses)
    if wanted and TurnOnGuestFirewall.missing_options(proxmox, guest):
        steps.append(TurnOnGuestFirewall())
    # A hibernated guest's configuration is locked. Its NIC is set once it has been started.
    if not guest.is_hibernated:
        steps += [TurnOnNicFirewall(s) for s in wanted if not _has_firewall(guest.nics[s])]
    return steps


def _entry_steps(
    name: str, entries: list[IpSetEntry], addresses: set[str]
) -> Iterator["FilterStep"]:
    """New addresses go in before old ones go out, since an empty set does not filter ARP."""
    allowed = {entry.cidr for entry in entries if not entry.excludes}
    yield from (RemoveAddress(name, entry.cidr) for entry in entries if entry.excludes)
    yield from (AddAddress(name, address) for address in sorted(addresses - allowed))
    yield from (RemoveAddress(name, cidr) for cidr in sorted(allowed - addresses))


def _has_firewall(nic: dict[str, str]) -> bool:
    return properties.flag(nic.get("firewall"))


class FilterStep(Step):
    stored_as = StepName.IP_FILTER
    verb = "setting its IP filter"
    suits_hibernated = True

    @property
    def problem(self) -> str:
        """What is wrong until the step is taken."""
        raise NotImplementedError

    def passes_lock(self, state: GuestState) -> bool:
        """The firewall's settings have a file of their own, which a guest's lock does not cover."""
        return True


@dataclass(frozen=True)
class _SetStep(FilterStep):
    name: str

    def holds(self, state: GuestState, cidr: str) -> bool:
        entries = firewall.ip_set_entries(state.proxmox, state.guest.ref, self.name)
        return any(entry.cidr == cidr for entry in entries)


class SaveSet(_SetStep):
    @property
    def problem(self) -> str:
        return f"tenure has not set up {self.name}"

    def call(self, state: GuestState) -> Call | None:
        sets = firewall.ip_sets(state.proxmox, state.guest.ref)
        if sets.get(self.name) == _SET_COMMENT:
            return None
        exists = self.name in sets
        return firewall.save_ip_set(state.guest.ref, self.name, _SET_COMMENT, exists=exists)


class DeleteSet(_SetStep):
    @property
    def problem(self) -> str:
        return f"{self.name} is left over"

    def call(self, state: GuestState) -> Call | None:
        exists = self.name in firewall.ip_sets(state.proxmox, state.guest.ref)
        return firewall.delete_ip_set(state.guest.ref, self.name) if exists else None


@dataclass(frozen=True)
class AddAddress(_SetStep):
    cidr: str

    @property
    def problem(self) -> str:
        return f"{self.name} lacks {self.cidr}"

    def call(self, state: GuestState) -> Call | None:
        if self.holds(state, self.cidr):
            return None
        return firewall.add_entry(state.guest.ref, self.name, self.cidr)


@dataclass(frozen=True)
class RemoveAddress(_SetStep):
    cidr: str

    @property
    def problem(self) -> str:
        return f"{self.name} has a wrong entry for {self.cidr}"

    def call(self, state: GuestState) -> Call | None:
        if not self.holds(state, self.cidr):
            return None
        return firewall.remove_entry(state.guest.ref, self.name, self.cidr)


class TurnOnGuestFirewall(FilterStep):
    @property
    def problem(self) -> str:
        return "the guest's firewall options are not set for it"

    @staticmethod
    def missing_options(proxmox: Proxmox, guest: Guest) -> dict[str, str | int]:
        """Inbound traffic is dropped by default. A firewall that was in force keeps its policy."""
        has = {"enable": 0, "macfilter": 1, "policy_in": "DROP", "policy_out": "ACCEPT"}
        has |= firewall.guest_options(proxmox, guest.ref)
        wanted: dict[str, str | int] = {"enable": 1, "macfilter": 1}
        if not (properties.flag(has["enable"]) and any(map(_has_firewall, guest.nics.values()))):
            wanted |= {"policy_in": "ACCEPT", "policy_out": "ACCEPT"}
        return {key: value for key, value in wanted.items() if str(has[key]) != str(value)}

    def call(self, state: GuestState) -> Call | None:
        missing = self.missing_options(state.proxmox, state.guest)
        return firewall.set_options(state.guest.ref, missing) if missing else None


@dataclass(frozen=True)
class TurnOnNicFirewall(FilterStep):
    slot: str

    @property
    def problem(self) -> str:
        return f"the firewall is off on {self.slot}"

    def call(self, state: GuestState) -> Call | None:
        nic = state.guest.nics.get(self.slot)
        if nic is None or _has_firewall(nic):
            return None
        return calls.configure(state.guest, {self.slot: properties.join(nic | {"firewall": "1"})})

    def passes_lock(self, state: GuestState) -> bool:
        return False
