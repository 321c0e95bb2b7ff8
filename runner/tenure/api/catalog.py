"""What a caller can ask for."""

from typing import Any

from tenure.model.units import in_gib
from tenure.policy.access import Permissions
from tenure.policy.quota import amount


def catalog_for(permissions: Permissions) -> dict[str, Any]:
    site, defaults = permissions.site, permissions.site.defaults
    default_network = defaults.network or next(iter(site.networks), None)
    limits: dict[str, Any] = {
        name: " to ".join(amount(name, bound) for bound in bounds)
        for name in ("cores", "memory", "disk")
        if (bounds := getattr(site.limits, name))
    }
    if site.limits.snapshots is not None:
        limits["snapshots"] = f"up to {site.limits.snapshots}"
    if site.leases:
        limits["lease"] = f"{site.leases.default or site.leases.max}, at most {site.leases.max}"
    return {
        "images": [
            {
                "name": name,
                "default": name == defaults.image or len(site.images) == 1,
                "kind": "clone" if image.template else "installer" if image.iso else "container",
                "user": "root" if image.ostemplate else image.user,
                "description": image.description,
            }
            for name, image in site.images.items()
        ],
        "sizes": [
            {
                "name": name,
                "default": name == defaults.size,
                "cores": size.cores and size.cores * (size.sockets or 1),
                "memory_mib": size.memory,
                "disk_gib": size.disk and in_gib(size.disk),
            }
            for name, size in site.sizes.items()
        ],
        "networks": [
            {
                "name": name,
                "default": name == default_network,
                "bridge": network.bridge,
                "vlan": network.vlan,
                "subnet": network.subnet and str(network.subnet),
                "range": network.range and "-".join(network.range),
            }
            for name, network in site.networks.items()
            if permissions.may_join_network(name, permissions.user)
        ],
        "steps": [
            {"name": name, "default": name in (defaults.provision or ()), "role": step.role}
            for name, step in (site.provision.steps if site.provision else {}).items()
        ],
        "limits": limits,
    }
