"""Reading and writing a VM's config."""

import re
from itertools import count
from typing import Any

from fakepve import PveError
from fakepve.qemu import DRIVE_KEY, NEW_DISK, is_cdrom, split_drive, volume_ref
from fakepve.routing import param_error, sha1, split_list

from tenure_demo.records import ROOT
from tenure_demo.standin.base import CONTAINER, VM, Base, Values, route
from tenure_demo.standin.config_access import DEVICE
from tenure_demo.standin.config_values import (
    CLOUD_INIT,
    NIC,
    check_balloon,
    check_cpu_type,
    check_ssh_keys,
    shown,
    stored,
    with_pending,
)
from tenure_demo.standin.volumes import is_cloud_init, own_drives, owner_of

_NOT_CONFIG = (
    "node",
    "vmid",
    "digest",
    "delete",
    "revert",
    "force",
    "skiplock",
    "background_delay",
    "import-working-storage",
)
# What a running VM takes at once, whatever its `hotplug` says.
_IMMEDIATE_KEY = re.compile(
    r"name|description|tags|protection|onboot|startup|shares|hookscript|lock|vmstatestorage"
    rf"|migrate_downtime|migrate_speed|unused\d+|{CLOUD_INIT.pattern}"
)
_HOTPLUG_KINDS = {"net": "network", "scsi": "disk", "virtio": "disk"}


class Config(Base):
    @route("GET", VM + "/config")
    async def _read_config(self, values: Values, _user: str) -> Values:
        vm = self.find(values["node"], values["vmid"])
        if name := values.get("snapshot"):
            if name not in vm.snapshots:
                raise PveError(500, f"snapshot '{name}' does not exist")
            config = vm.snapshots[name]
        else:
            config = vm.config if values.get("current") else with_pending(vm.config, vm.pending)
        return shown(config) | {"digest": _digest(vm)}

    @route("GET", VM + "/snapshot/{snapname}/config")
    async def _read_snapshot(self, values: Values, user: str) -> Values:
        return await self._read_config(values | {"snapshot": values["snapname"]}, user)

    @route("GET", CONTAINER + "/config")
    async def _read_container_config(self, values: Values, user: str) -> Any:
        config = await self._lxc_config_get(user, values)
        if config.get("description"):
            config["description"] = config["description"].rstrip("\n") + "\n"
        return config

    @route("GET", VM + "/pending")
    async def _read_pending(self, values: Values, _user: str) -> list[Values]:
        vm = self.find(values["node"], values["vmid"])
        config = shown(vm.config) | {"digest": _digest(vm)}
        rows = {key: {"key": key, "value": value} for key, value in config.items()}
        for key, value in vm.pending.items():
            row = rows.setdefault(key, {"key": key})
            row |= {"delete": 1} if value is None else {"pending": value}
        return list(rows.values())

    @route("PUT", VM + "/config")
    async def _write_config(self, values: Values, user: str) -> None:
        vm, changes = self._checked_changes(values, user)
        await self.acquire(vm, "config")
        try:
            await self._write(values, user, changes)
        finally:
            self.release(vm, "config")

    @route("POST", VM + "/config")
    async def _write_config_in_task(self, values: Values, user: str) -> Any:
        vm, changes = self._checked_changes(values, user)

        async def body() -> None:
            await self._write(values, user, changes)

        return await self.task(vm.node, "qmconfig", vm.vmid, user, body, vm=vm)

    @route("PUT", VM + "/unlink")
    async def _unlink(self, values: Values, user: str) -> None:
        disks = values.pop("idlist")
        await self._write_config(values | {"delete": disks}, user)

    @route("PUT", VM + "/cloudinit")
    async def _rebuild_cloud_init(self, values: Values, _user: str) -> None:
        vm = self.find(values["node"], values["vmid"])
        self._check_lock(vm)
        vm.cloud_init_drive = dict(vm.config)

    @route("GET", VM + "/cloudinit")
    async def _read_cloud_init(self, values: Values, _user: str) -> list[Values]:
        """What the drive holds, and what waits. Only the keys for addresses are modelled."""
        vm = self.find(values["node"], values["vmid"])
        is_rebuilt = vm.status != "running" or "cloudinit" in str(vm.config.get("hotplug"))
        drive = vm.config if is_rebuilt else getattr(vm, "cloud_init_drive", vm.config)
        rows: list[Values] = []
        for key in sorted(key for key in {*drive, *vm.config} if key.startswith("ipconfig")):
            old, new = drive.get(key), vm.config.get(key)
            row = {"value": old, "pending": new != old and new} if new else {"delete": 1}
            rows.append({"key": key} | {name: value for name, value in row.items() if value})
        return rows

    def check_unchanged_and_unlocked(self, vm: Any, values: Values) -> None:
        if values.get("digest", _digest(vm)) != _digest(vm):
            word = "missmatch" if self.settings.version == 8 else "mismatch"
            raise PveError(500, f"checksum {word} (file change by other user?)")
        self._check_lock(vm)

    def apply_pending(self, vm: Any, keys: list[str] | None = None) -> None:
        """Put pending values into force. A disk that loses its slot becomes `unusedN`."""
        for key in list(vm.pending) if keys is None else keys:
            old, new = vm.config.get(key), vm.pending.pop(key)
            vm.config = with_pending(vm.config, {key: new})
            if old and DRIVE_KEY.match(key):
                self._detach(vm, old)

    def _checked_changes(self, values: Values, user: str) -> tuple[Any, Values]:
        """The VM and its new values by key, with None for a key to remove."""
        check_cpu_type(values.get("cpu", ""))
        if values.get("skiplock") and user != ROOT:
            raise param_error(skiplock="Only root may use this option.")
        changes = {key: value for key, value in values.items() if key not in _NOT_CONFIG}
        for option in ("revert", "delete"):
            for key in split_list(values.get(option)):
                if key in values:
                    cause = f"you can't use '-{key}' and -{option} {key}' at the same time"
                    raise param_error(delete=cause)
        for key in split_list(values.get("delete")):
            if key in split_list(values.get("revert")):
                cause = f"you can't use '-delete {key}' and -revert {key}' at the same time"
                raise param_error(revert=cause)
            changes[key] = None
        if not changes and not values.get("revert"):
            raise PveError(500, "no options specified")
        check_ssh_keys(changes.get("sshkeys") or "")
        self.check_before_write(user, values["vmid"], changes)
        return self._checked_vm(values, changes), changes

    def _checked_vm(self, values: Values, changes: Values) -> Any:
        vm = self.find(values["node"], values["vmid"])
        self.check_unchanged_and_unlocked(vm, values)
        if changes.keys() & {"memory", "balloon"}:
            check_balloon(with_pending(vm.config, vm.pending | changes))
        return vm

    async def _write(self, values: Values, user: str, changes: Values) -> None:
        """Each key becomes pending in turn, and only then are they applied.

        So a refusal leaves the earlier keys pending, even on a stopped VM, until the next start.
        """
        vm = self._checked_vm(values, changes)
        self.need_writable_config(vm)
        changes = {key: vm.config.get(key) for key in split_list(values.get("revert"))} | changes
        keys = sorted(changes, key=_can_be_refused_late)
        if self.settings.shuffle_keys:
            self.chance.shuffle(keys)
        disks = {volume for key, volume, _ in own_drives(vm.config) if changes.get(key, 1) is None}
        for key in sorted(keys, key=lambda key: changes[key] is not None):
            if changes[key] in (None, ""):
                await self._remove_key(vm, user, key)
            else:
                await self._store_key(vm, user, key, changes)
        vm.pending = {key: x for key, x in vm.pending.items() if x != vm.config.get(key)}
        if vm.status == "running":
            self._hotplug(vm, changes)
        else:
            self.apply_pending(vm)
        for key, value in vm.config.copy().items() if values.get("force") else ():
            if key.startswith("unused") and value in disks:
                await self._free_unused(vm, user, key)

    async def _remove_key(self, vm: Any, user: str, key: str) -> None:
        if key not in vm.config and vm.pending.get(key) is None:
            self.log(f"cannot delete '{key}' - not set in current configuration!")
            return
        if key.startswith("unused"):
            await self._free_unused(vm, user, key)
            return
        if DRIVE_KEY.match(key):
            self._qm_check_protection(vm, f"can't remove drive '{key}'")
        self.check_during_write(user, vm, key, None)
        if key in (order := _boot_order(vm)):
            order.remove(key)
            vm.pending["boot"] = "order=" + ";".join(order) if order else None
        self._set_pending(vm, key, None)

    async def _store_key(self, vm: Any, user: str, key: str, changes: Values) -> None:
        value = changes[key]
        self.check_during_write(user, vm, key, value)
        if DRIVE_KEY.match(key):
            value = await self._prepared_drive(vm, key, value)
        elif key == "boot":
            devices = with_pending(vm.config, vm.pending | changes)
            for device in split_list(value.partition("order=")[2]):
                if device not in devices:  # the stray quote is Proxmox's
                    raise PveError(500, f"invalid bootorder: device '{device}' does not exist'")
            if "order=" in value and "bootdisk" in vm.config:
                vm.pending["bootdisk"] = None
        if key == "cipassword":
            vm.config[key] = stored(key, value)
        else:
            self._set_pending(vm, key, stored(key, value) if value != vm.config.get(key) else value)

    def _set_pending(self, vm: Any, key: str, value: Any) -> None:
        old, vm.pending[key] = vm.pending.get(key), None if value == "" else value
        if old and DRIVE_KEY.match(key):
            self._detach(vm, old)

    async def _prepared_drive(self, vm: Any, key: str, value: str) -> str:
        volume, options = split_drive(value)
        if volume.endswith(":cloudinit"):
            for other, held, _ in own_drives(with_pending(vm.config, vm.pending)):
                if other != key and is_cloud_init(held):
                    raise PveError(
                        500, f"{key} - cloud-init drive is already attached at '{other}'"
                    )
        if ":" in volume and (NEW_DISK.match(volume) or volume.endswith(":cloudinit")):
            await self.wait_for_storage(volume_ref(volume)[0], vm.node)
        drive: str = self._qm_new_drive(vm.vmid, key, value, None)[0]
        vm.config = {
            k: x for k, x in vm.config.items() if not k.startswith("unused") or x != volume
        }
        order = _boot_order(vm)
        if order and key not in order and is_cdrom(volume, options) and not is_cloud_init(volume):
            vm.pending["boot"] = "order=" + ";".join([*order, key])
        return drive

    def _hotplug(self, vm: Any, changes: Values) -> None:
        self.apply_pending(vm, [key for key in vm.pending if _IMMEDIATE_KEY.fullmatch(key)])
        errors = {}
        for key in [key for key in vm.pending if key in changes and _can_hotplug(vm, key)]:
            if self.fault_strikes(f"hotplug:{key}"):
                errors[key] = f"hotplug problem - error on hot-unplugging device '{key}'\n"
            else:
                self.apply_pending(vm, [key])
        if errors:
            raise param_error(**errors)

    def _detach(self, vm: Any, drive: str) -> None:
        volume = split_drive(drive)[0]
        attached = {
            x for _, x, _ in own_drives(vm.config) + own_drives(with_pending({}, vm.pending))
        }
        if volume in attached or owner_of(volume) != vm.vmid or volume in vm.config.values():
            return
        if is_cloud_init(volume):
            self._qm_free(volume)
        else:
            vm.config[next(f"unused{n}" for n in count() if f"unused{n}" not in vm.config)] = volume

    async def _free_unused(self, vm: Any, user: str, key: str) -> None:
        volume = split_drive(vm.config[key])[0]
        self._qm_check_protection(vm, f"can't remove unused disk '{volume}'")
        if owner_of(volume) == vm.vmid:
            storage = volume_ref(volume)[0]
            self.require(user, f"/storage/{storage}", "Datastore.AllocateSpace")
            for config in (vm.config, *vm.snapshots.values()):
                if any(volume == held for _, held, _ in own_drives(config)):
                    cause = "volume is still in use (snapshot?)"
                    raise PveError(500, f"unable to delete '{volume}' - {cause}")
            await self.free_volume(volume, vm.node)
        del vm.config[key]


def _can_be_refused_late(key: str) -> tuple[bool, bool]:
    checked = DRIVE_KEY.match(key) or NIC.fullmatch(key) or DEVICE.fullmatch(key) or key == "tags"
    return key == "boot", bool(checked)


def _boot_order(vm: Any) -> list[str]:
    boot = with_pending(vm.config, vm.pending).get("boot", "")
    return list(split_list(boot.partition("order=")[2]))


def _can_hotplug(vm: Any, key: str) -> bool:
    old, new = vm.config.get(key), vm.pending[key]
    if key == "balloon":  # the device itself can be neither added nor removed
        return bool((old == 0) == (new == 0))
    if DRIVE_KEY.match(key) and all("media=cdrom" in (x or "") for x in (old, new)):
        return True
    hotplug = str(vm.config.get("hotplug", 1))
    kinds = split_list("network,disk,usb" if hotplug == "1" else hotplug)
    return _HOTPLUG_KINDS.get(key.rstrip("0123456789")) in kinds


def _digest(vm: Any) -> str:
    """Of the whole file, pending changes included."""
    return str(sha1(repr((vm.digest(), vm.pending))))
