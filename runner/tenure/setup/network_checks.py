"""The check of `doctor` on whether `ipfilter` can have any effect."""

from collections.abc import Iterator

from tenure.model.site import Site
from tenure.proxmox.client import Proxmox
from tenure.proxmox.firewall import cluster_firewall_is_on
from tenure.setup.findings import Finding, ok, warning


def check_ipfilter(proxmox: Proxmox, site: Site) -> Iterator[Finding]:
    filtered = {name: network for name, network in site.networks.items() if network.ipfilter}
    if not filtered:
        return
    names, is_on = ", ".join(filtered), cluster_firewall_is_on(proxmox)
    if is_on:
        yield ok("ipfilter", f"the cluster's firewall is on, and filters {names}")
    elif is_on is None:
        yield warning(
            "ipfilter",
            f"The token cannot read whether the cluster's firewall is on. If it is off, ipfilter "
            f"does nothing on {names}.",
            "Reading it needs Sys.Audit on /, which also lets the token read much more. "
            "Or check it on a node:",
            "pve-firewall status",
        )
    else:
        yield warning(
            "ipfilter",
            f"The cluster's firewall is off, so ipfilter does nothing on {names}.",
            "Turn it on under Datacenter > Firewall > Options. "
            "It filters the nodes too, so first add rules that allow your own access and tenure's.",
        )
    links = {(network.bridge, network.vlan): name for name, network in filtered.items()}
    for name, network in site.networks.items():
        if not network.ipfilter and (other := links.get((network.bridge, network.vlan))):
            yield warning(
                "ipfilter",
                f"{name} has the same bridge and VLAN as {other} but no ipfilter, "
                f"so a VM on it can use the addresses of {other}.",
                f"Set ipfilter on {name} too, or limit it with allow.",
            )
