"""Whether a template's disk can boot on a VM's hardware, which a rebuild leaves as it is."""

import re
from collections.abc import Iterator

from tenure.proxmox import properties
from tenure.proxmox.guest import Guest

# What a guest's system is installed for, with Proxmox's default for each.
_MUST_MATCH = {"bios": "seabios", "arch": "x86_64", "citype": "the default"}


def misfits(template: Guest, guest: Guest) -> Iterator[str]:
    """Each completes "the template ..."."""
    for key, default in _MUST_MATCH.items():
        needs, has = template.text(key) or default, guest.text(key) or default
        if needs != has:
            yield f"needs {key} {needs}, and the VM has {has}"
    for describe in (_system, _machine, _disk_controller):
        if describe(template) != describe(guest):
            yield f"is made for {describe(template)}, and the VM for {describe(guest)}"
    for key in ("efidisk0", "tpmstate0"):
        if template.text(key) and not guest.text(key):
            yield f"needs {key}, and the VM has none"
    if _has_secure_boot(guest) and not _has_secure_boot(template):
        yield "is not made for Secure Boot, which the VM has"
    if template.text("cicustom") not in ("", guest.text("cicustom")):
        yield f"needs cicustom {template.text('cicustom')}"
    needed, level = _cpu_level(template), _cpu_level(guest)
    if needed and level and level < needed:
        yield f"needs the CPU type x86-64-v{needed}, and the VM has {_cpu(guest)}"
    if missing := sorted(template.disks.keys() - guest.disks.keys() - {_boot_slot(template)}):
        yield f"has more disks than the VM: {', '.join(missing)}"


def _system(guest: Guest) -> str:
    return "Windows" if guest.text("ostype").startswith("w") else "a system other than Windows"


def _machine(guest: Guest) -> str:
    return "the machine type " + ("q35" if "q35" in guest.text("machine") else "i440fx")


def _boot_slot(guest: Guest) -> str:
    return guest.boot_disk.slot if guest.boot_disk else ""


def _disk_controller(guest: Guest) -> str:
    """The system may have a driver for no other."""
    bus = _boot_slot(guest).rstrip("0123456789")
    model = (guest.text("scsihw") or "lsi").removesuffix("-single").removesuffix("-pci")
    return f"a boot disk on {model if bus == 'scsi' else bus}"


def _has_secure_boot(guest: Guest) -> bool:
    return properties.flag(properties.parse(guest.text("efidisk0")).get("pre-enrolled-keys"))


def _cpu(guest: Guest) -> str:
    return properties.parse(guest.text("cpu"), "cputype").get("cputype", "kvm64")


def _cpu_level(guest: Guest) -> int | None:
    """None for a named model, which cannot be ranked."""
    if match := re.match(r"x86-64-v(\d)", _cpu(guest)):
        return int(match[1])
    return 1 if _cpu(guest) in ("kvm64", "qemu64") else None
