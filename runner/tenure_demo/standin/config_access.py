"""Who may give a VM which config key and value."""

import re
from typing import Any

from fakepve import PveError
from fakepve.lxc import split_props
from fakepve.qemu import DRIVE_KEY, NEW_DISK, is_cdrom, split_drive, volume_ref
from fakepve.routing import param_error, split_list

from tenure_demo.records import ROOT
from tenure_demo.standin.base import Base, Values
from tenure_demo.standin.config_values import CLOUD_INIT, NIC
from tenure_demo.standin.volumes import is_cloud_init, owner_of

DEVICE = re.compile(r"(serial|usb|hostpci|virtiofs)\d+")
# A key that is not here can be set by root alone.
_PRIVILEGE_BY_KEY = {
    "VM.Config.CPU": r"cores|cpu|cpulimit|cpuunits|numa\d*|smp|sockets|vcpus",
    "VM.Config.Memory": r"memory|balloon|shares|allow-ksm",
    "VM.Config.Disk": rf"boot|bootdisk|vmstatestorage|unused\d+|{DRIVE_KEY.pattern}",
    "VM.Config.Network": NIC.pattern,
    "VM.Config.Cloudinit": CLOUD_INIT.pattern,
    "VM.Config.Options": r"agent|autostart|bios|description|keyboard|localtime|name|onboot|ostype"
    r"|migrate_downtime|migrate_speed|protection|reboot|startdate|startup|tags|tdf|template",
    "VM.Config.HWType": r"acpi|audio0|hotplug|kvm|machine|rng0|scsihw|smbios1|tablet|vga|watchdog"
    rf"|{DEVICE.pattern}",
    "VM.PowerMgmt": r"freeze",
}


class ConfigAccess(Base):
    def __init__(self) -> None:
        super().__init__()
        self.registered_tags: set[str] = set()

    def check_before_write(self, user: str, vmid: int, changes: Values, pool: str = "") -> None:
        """The checks that come before the first key is stored. None is a key to remove."""
        for key in changes:
            if not (DRIVE_KEY.match(key) or DEVICE.fullmatch(key) or key == "tags"):
                self._check_key(user, vmid, pool, key)
        for key, value in changes.items():
            if value and DRIVE_KEY.match(key):
                self._qm_check_drive(user, vmid, pool, key, value, None)
            elif value and NIC.fullmatch(key):
                self._check_bridge(user, value)

    def check_during_write(self, user: str, vm: Any, key: str, value: Any) -> None:
        """The checks that come when it is a key's turn, after other keys have been stored."""
        path, old = f"/vms/{vm.vmid}", vm.config.get(key)
        old_and_new = [text for text in (old, value) if text]
        if DRIVE_KEY.match(key):
            for volume, options in map(split_drive, old_and_new):
                if is_cloud_init(volume):
                    self.require(user, path, "VM.Config.Cloudinit")
                removable = is_cloud_init(volume) or is_cdrom(volume, options)
                self.require(user, path, "VM.Config.CDROM" if removable else "VM.Config.Disk")
        elif NIC.fullmatch(key) and old:
            self._check_bridge(user, old)
        elif key == "tags":
            self.require(user, path, "VM.Config.Options")
            changed = set(split_list(old)) ^ set(split_list(value))
            reserved = changed & self.registered_tags
            if reserved and not self.allowed(user, "/", "Sys.Modify"):
                cause = f"/, Sys.Modify for modifying tag '{min(reserved)}'"
                raise PveError(403, f"Permission check failed ({cause})")
        elif DEVICE.fullmatch(key):
            if key.startswith("serial") and set(old_and_new) - {"socket"} and user != ROOT:
                verb = "modify" if value else "delete"
                raise PveError(500, f"only root can {verb} '{key}' config for real devices")
            for device in old_and_new:
                self.check_host_devices(user, {key: device})
            self.require(user, path, "VM.Config.HWType")

    def check_host_devices(self, user: str, config: Values) -> None:
        """A node's USB and PCI devices and folders are for root, unless they have a mapping."""
        for key in filter(DEVICE.fullmatch, config if user != ROOT else ()):
            kind, (first, options) = key.rstrip("0123456789"), split_props(config[key])
            if kind == "virtiofs":
                self.require(user, f"/mapping/dir/{options.get('dirid', first)}", "Mapping.Use")
            elif "mapping" in options:
                path = f"/mapping/{kind.removeprefix('host')}/{options['mapping']}"
                self.require(user, path, "Mapping.Use")
            elif kind != "serial" and options.get("host", first) != "spice":
                devices = "real" if kind == "usb" else "non-mapped"
                raise PveError(500, f"only root can set '{key}' config for {devices} devices")

    def _config_priv(self, key: str) -> str:
        matching = (name for name, keys in _PRIVILEGE_BY_KEY.items() if re.fullmatch(keys, key))
        return next(matching, "root")

    def _check_key(self, user: str, vmid: int, pool: str, key: str) -> None:
        privilege = self._config_priv(key)
        if privilege == "root":
            if user != ROOT:
                raise PveError(500, f"only root can set '{key}' config")
            return
        if CLOUD_INIT.fullmatch(key) and self.allowed(user, f"/vms/{vmid}", "VM.Config.Network"):
            return
        self._qm_perm(user, vmid, pool, privilege)
        if key == "startup":
            self.require(user, "/", "Sys.Modify")

    def _qm_check_drive(
        self, user: str, vmid: int, pool: str, key: str, value: str, default: str | None
    ) -> None:
        volume, options = split_drive(value)
        source = options.get("import-from", "")
        if source and not (NEW_DISK.match(volume) and volume.endswith(":0")):
            cause = "requires special syntax - use <storage ID>:0,import-from=<source>"
            raise param_error(**{key: f"'import-from' {cause}"})
        if user != ROOT and (volume.startswith("/") or source.startswith("/")):
            raise PveError(500, "Only root can pass arbitrary filesystem paths.")
        if volume == "cdrom":
            self.require(user, "/", "Sys.Console")
        if owner_of(volume) != vmid:
            super()._qm_check_drive(user, vmid, pool, key, value, default)
        if owner := owner_of(source):
            self.require(user, f"/vms/{owner}", "VM.Clone")
        elif source:
            self._check_access(user, volume_ref(source)[0], "import", None, source)
