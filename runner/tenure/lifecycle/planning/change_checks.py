"""Refuses in the plan what Proxmox would refuse halfway through a write, or at the next start."""

import re
from collections.abc import Iterable, Sequence

from tenure.errors import InvalidError
from tenure.lifecycle.config_diff import Difference
from tenure.lifecycle.ipfilter import is_filtered
from tenure.lifecycle.planning.planning import Planning
from tenure.model.vm import Vm
from tenure.proxmox import privileges, properties, spelling
from tenure.proxmox.firewall import cluster_firewall_is_on, guest_firewall_is_on
from tenure.proxmox.guest import Guest, GuestRef

_ROOT_ONLY = re.compile(r"args|hookscript|affinity|arch|parallel\d+")
_HOTPLUG_BASE_MIB, _HOTPLUG_STEP_MIB = 1024, 512


def check_changes(planning: Planning, guest: Guest, found: Iterable[Difference]) -> None:
    keys = {key: value for difference in found for key, value in difference.keys.items()}
    after = Guest(guest.ref, {k: v for k, v in {**guest.config, **keys}.items() if v is not None})
    for key, value in keys.items():
        _check_may_set(planning, guest, key, str(value or ""))
    if "boot" in keys:
        _check_boot_order(after)
    if "memory" in keys and not guest.is_container:
        _check_memory(after)


def check_grants(
    planning: Planning, guest: Guest, found: Sequence[Difference], grown: Iterable[str]
) -> None:
    """An adopted guest may be on a bridge or a storage that the token was never granted."""
    slots = {key for difference in found for key in difference.keys}
    # To change a NIC, the token must be allowed on its old bridge too.
    for link in privileges.links_of(guest, slots):
        if not planning.cluster.ask(privileges.may_use_link, link):
            raise missing_grant("SDN.Use", link.path(), f"change the NIC of {guest.name}")
    needed = set()
    for slot in grown:
        if (storage := guest.disks[slot].storage) is None:
            message = f"{slot} of {guest.name} is not on a storage, so it cannot grow."
            raise InvalidError("bad_value", message)
        needed.add(storage)
    written = {key: value for d in found if d.allocates for key, value in d.keys.items()}
    for storage in sorted(needed.union(privileges.storages_of(Guest(guest.ref, written)))):
        check_may_allocate(planning, storage, f"give {guest.name} more disk")


def check_may_allocate(planning: Planning, storage: str | None, purpose: str) -> None:
    """Proxmox asks for the same privilege to make, grow and free a volume."""
    path, needed = f"/storage/{storage}", "Datastore.AllocateSpace"
    if needed not in planning.cluster.privileges(path):
        raise missing_grant(needed, path, purpose)


def check_may_clone(planning: Planning, vm: Vm) -> None:
    """A site can do without this privilege, so the refusal holds the lines that grant it."""
    if "VM.Clone" not in planning.cluster.privileges(f"/vms/{vm.vmid}"):
        proxmox, access = planning.context.proxmox, planning.site.proxmox
        privileges.require_optional(proxmox, access, privileges.CLONE, vm.vmid)


def missing_grant(privilege: str, path: str, purpose: str) -> InvalidError:
    return InvalidError(
        "missing_privilege",
        f"The token lacks {privilege} on {path}, needed to {purpose}.",
        "Run `tenure doctor` to see the command that grants it.",
    )


def firewall_warnings(planning: Planning, vm: Vm, ref: GuestRef | None) -> list[str]:
    """`ref` has the guest's firewall settings: itself or its template. Without one they are off."""
    if is_filtered(planning.site, vm.network):
        return []  # The IP filter turns on the guest's, and has its own warning.
    cluster = planning.cluster.ask(cluster_firewall_is_on)
    guest = ref is not None and planning.cluster.ask(guest_firewall_is_on, ref)
    if off := [name for name, on in (("guest", guest), ("cluster", cluster)) if on is False]:
        return [
            f"The firewall filters nothing: it is off for the {' and the '.join(off)}. "
            "An admin can turn it on in Proxmox, under Firewall > Options."
        ]
    if cluster is None:
        return [
            "The firewall works only if the cluster's firewall is on, "
            "and the token cannot check that."
        ]
    return []


def _check_may_set(planning: Planning, guest: Guest, key: str, value: str) -> None:
    if planning.site.proxmox.user == "root@pam":
        return
    # Removing a device of the node needs the same right as adding it.
    values = [spelling.parts(key, text) for text in (value, guest.text(key)) if text]
    kind = key.rstrip("0123456789")
    if (
        (_ROOT_ONLY.fullmatch(key) and not (guest.is_container and key == "arch"))
        or (kind == "serial" and any(each.get("") != "socket" for each in values))
        or (
            kind in ("hostpci", "usb")
            and any(each.get("host", "spice").lower() != "spice" for each in values)
        )
    ):
        raise InvalidError(
            "missing_privilege",
            f"Proxmox lets only root@pam set {key} in this way. An API token cannot.",
            "Leave the option out. An admin can set it on a node.",
        )
    needed = None
    if key == "startup":
        needed = "Sys.Modify"
    elif any(each.get("file") == "cdrom" for each in values):
        needed = "Sys.Console"
    if needed and needed not in planning.cluster.privileges("/"):
        raise InvalidError(
            "missing_privilege",
            f"The token lacks {needed} on /, needed to set {key} in this way.",
            "Grant it, or leave the option out.",
        )


def _check_boot_order(guest: Guest) -> None:
    for device in re.findall(r"[^;\s]+", properties.parse(guest.text("boot")).get("order", "")):
        if not guest.text(device):
            devices = [*(drive.slot for drive in guest.drives), *guest.nics]
            raise InvalidError(
                "bad_value",
                f"The boot order names {device}, and the VM has no such device.",
                f"It has {', '.join(devices) or 'none'}.",
            )


def _check_memory(guest: Guest) -> None:
    """Proxmox stores any size, and then cannot start the VM."""
    memory = guest.memory_mib
    nodes = (guest.text(key) for key in guest.config if re.fullmatch(r"numa\d+", key))
    in_nodes = sum(int(float(properties.parse(node).get("memory", 0))) for node in nodes)
    if "memory" in re.split(r"[,;\s]+", guest.text("hotplug")):
        if memory < _HOTPLUG_BASE_MIB or memory % _HOTPLUG_STEP_MIB:
            raise InvalidError(
                "bad_value",
                f"The VM has memory hotplug, so it cannot start with {memory} MiB.",
                f"Ask for at least {_HOTPLUG_BASE_MIB} MiB, in steps of {_HOTPLUG_STEP_MIB} MiB.",
            )
    elif in_nodes not in (0, memory) and guest.flag("numa"):
        raise InvalidError(
            "bad_value",
            f"The VM's NUMA nodes have {in_nodes} MiB, so it cannot start with {memory} MiB.",
            "Keep that memory size. "
            "An admin can change it together with the options numa0, numa1 and so on.",
        )
