"""Brings a VM's row in line with its guest."""

from tenure.model.site import Site
from tenure.model.vm import Vm
from tenure.proxmox.client import Proxmox
from tenure.proxmox.guest import Guest


def network_of(site: Site, guest: Guest, preferred: str | None) -> str | None:
    nic = guest.nic
    matching = [
        name
        for name, network in site.networks.items()
        if network.bridge == nic.get("bridge") and str(network.vlan or "") == nic.get("tag", "")
    ]
    # Two networks may share a bridge and a VLAN, and differ in their addresses alone.
    address = guest.address
    matching = [
        name for name in matching if address and site.networks[name].is_host(address)
    ] or matching
    return preferred if preferred in matching else next(iter(matching), None)


def mirrored(site: Site, vm: Vm, guest: Guest) -> Vm:
    still_in_use = (vm.ip, *vm.other_ips) if vm.rekeys_at_boot else ()
    others = {*guest.addresses, *filter(None, still_in_use)} - {guest.address}
    attached = {disk.volume: disk.size_mib for disk in guest.disks.values()}
    detached = guest.unused_volumes - attached.keys()
    unused = {volume: mib for volume, mib in vm.volumes.items() if volume in detached}
    return vm.but(
        node=guest.ref.node,
        network=network_of(site, guest, vm.network),
        ip=guest.address,
        held_ip=None,
        other_ips=tuple(sorted(others)),
        cores=guest.cores * guest.sockets,
        memory_mib=guest.memory_mib,
        disk_mib=guest.disk_mib + sum(unused.values()),
        volumes=attached | unused,
        login=guest.text("ciuser") or vm.login,
    )


def measured(proxmox: Proxmox, site: Site, vm: Vm, guest: Guest) -> Vm:
    """Like `mirrored`, but a guest that shrinks at its next boot counts as large until then."""
    row = mirrored(site, vm, guest)
    if (
        row.cores >= vm.cores
        and row.memory_mib >= vm.memory_mib
        and row.ip == (vm.held_ip or vm.ip)
    ):
        return row
    row = mirrored(site, vm, proxmox.with_pending(guest))
    in_force = mirrored(site, vm, proxmox.guest_in_force(guest.ref))
    return row.but(
        cores=max(row.cores, in_force.cores), memory_mib=max(row.memory_mib, in_force.memory_mib)
    )
