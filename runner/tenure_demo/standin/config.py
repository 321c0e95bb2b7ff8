"""Reading and writing a VM's config."""

import re
from itertools import count
from typing import Any

from fakepve import PveError
from fakepve.qemu import DRIVE_KEY, is_cdrom, split_drive
from fakepve.routing import param_error, sha1, split_list

from tenure_demo.records import ROOT
from tenure_demo.standin.base import CONTAINER, VM, Base, Values, route
from tenure_demo.standin.values import (
    CLOUD_INIT,
    NIC,
    check_balloon,
    check_ssh_keys,
    shown,
    stored,
    with_pending,
)
from tenure_demo.standin.volumes import is_cloud_init

_NOT_CONFIG = (
    "node",
    "vmid",
    "digest",
    "delete",
    "revert",
    "force",
    "skiplock",
    "background_delay",
)
_ROOT_ONLY = ("lock", "args", "hookscript")
_PRIVILEGE_BY_KEY = {
    "VM.Config.CPU": r"cores|cpu|cpulimit|cpuunits|numa\d*|smp|sockets|vcpus",
    "VM.Config.Memory": r"memory|balloon|shares",
    "VM.Config.Disk": rf"boot|bootdisk|unused\d+|{DRIVE_KEY.pattern}",
    "VM.Config.Network": NIC.pattern,
    "VM.Config.Cloudinit": CLOUD_INIT.pattern,
    "VM.Config.Options": r"agent|autostart|bios|description|keyboard|localtime|name|onboot|ostype"
    r"|protection|reboot|startdate|startup|tags|template",
}
# What a running VM takes at once with the default `hotplug`.
_HOT_KEY = re.compile(
    r"name|description|tags|protection|onboot|startup|shares|hookscript|lock"
    rf"|(net|scsi|virtio|unused)\d+|{CLOUD_INIT.pattern}"
)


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
        vm, changes = await self._checked_changes(values, user)
        self._change(vm, changes)

    @route("POST", VM + "/config")
    async def _write_config_in_task(self, values: Values, user: str) -> Any:
        vm, changes = await self._checked_changes(values, user)

        async def body() -> None:
            self._change(vm, changes)

        return await self.task(vm.node, "qmconfig", vm.vmid, user, body, vm=vm)

    @route("PUT", VM + "/cloudinit")
    async def _rebuild_cloud_init(self, values: Values, _user: str) -> None:
        """The drive's content is not modelled, so only the refusals are left."""
        self._check_lock(self.find(values["node"], values["vmid"]))

    def check_unchanged_and_unlocked(self, vm: Any, values: Values) -> None:
        if values.get("digest", _digest(vm)) != _digest(vm):
            word = "missmatch" if self.settings.version == 8 else "mismatch"
            raise PveError(500, f"checksum {word} (file change by other user?)")
        self._check_lock(vm)

    def _config_priv(self, key: str) -> str:
        if key in _ROOT_ONLY:
            return "root"
        matching = (name for name, keys in _PRIVILEGE_BY_KEY.items() if re.fullmatch(keys, key))
        return next(matching, "VM.Config.HWType")

    async def _checked_changes(self, values: Values, user: str) -> tuple[Any, Values]:
        """The VM and its new values by key, with None for a key to remove."""
        if values.get("skiplock") and user != ROOT:
            raise param_error(skiplock="Only root may use this option.")
        changes = {key: value for key, value in values.items() if key not in _NOT_CONFIG}
        for key in split_list(values.get("delete")):
            if key in changes:
                raise param_error(
                    delete=f"you can't use '-{key}' and -delete {key}' at the same time"
                )
            changes[key] = None
        if not changes and not values.get("revert"):
            raise PveError(500, "no options specified")
        check_ssh_keys(changes.get("sshkeys") or "")
        vm = self.find(values["node"], values["vmid"])
        for key, value in changes.items():
            self._check_may_set(vm, user, key, value)
        # Wait for whoever holds the config file; nothing below yields to another request.
        await self.acquire(vm, "config")
        self.release(vm, "config")
        self.check_unchanged_and_unlocked(self.find(vm.node, vm.vmid), values)
        result = with_pending(vm.config, vm.pending | changes)
        if changes.keys() & {"memory", "balloon"}:
            check_balloon(result)
        for device in split_list((changes.get("boot") or "").partition("order=")[2]):
            if device not in result:
                raise PveError(500, f"invalid bootorder: device '{device}' does not exist")
        for key in split_list(values.get("revert")):
            vm.pending.pop(key, None)
        return vm, changes

    def _check_may_set(self, vm: Any, user: str, key: str, value: Any) -> None:
        path, privilege = f"/vms/{vm.vmid}", self._config_priv(key)
        old_and_new = [text for text in (vm.config.get(key), value) if text]
        if privilege == "root":
            if user != ROOT:
                raise PveError(500, f"only root can set '{key}' config")
        elif DRIVE_KEY.match(key):
            for volume, options in map(split_drive, old_and_new):
                if is_cloud_init(volume):
                    self.require(user, path, "VM.Config.Cloudinit")
                removable = is_cloud_init(volume) or is_cdrom(volume, options)
                self.require(user, path, "VM.Config.CDROM" if removable else privilege)
            if value:
                self._qm_check_drive(user, vm.vmid, None, key, value, None)
        elif not (CLOUD_INIT.fullmatch(key) and self.allowed(user, path, "VM.Config.Network")):
            self.require(user, path, privilege)
        if NIC.fullmatch(key):
            for nic in old_and_new:
                self._check_bridge(user, nic)

    def _change(self, vm: Any, changes: Values) -> None:
        """Keys are stored one at a time, so a failure leaves the earlier ones changed."""
        self.need_writable_config(vm)
        for key, value in changes.items():
            if DRIVE_KEY.match(key):
                value = self._swap_drive(vm, key, value, keep_boot="boot" in changes)
            elif value is not None:
                value = stored(key, value)
            if value in (None, "") and key not in vm.config:
                vm.pending.pop(key, None)
            elif value == vm.config.get(key) or _takes_at_once(vm, key, value):
                vm.pending.pop(key, None)
                vm.config = with_pending(vm.config, {key: None if value == "" else value})
            else:
                vm.pending[key] = None if value == "" else value
        if vm.status != "running":
            vm.apply_pending()

    def _swap_drive(self, vm: Any, key: str, value: str | None, keep_boot: bool) -> str | None:
        old, old_options = split_drive(vm.config.get(key, ""))
        replaced = old and old != split_drive(value or "")[0]
        if replaced:
            self._qm_check_protection(vm, f"can't remove drive '{key}'")
        if replaced and is_cloud_init(old):
            self._qm_free(old)
        new: str | None = self._qm_new_drive(vm.vmid, key, value, None)[0] if value else None
        if replaced and not is_cdrom(old, old_options):
            vm.config[next(f"unused{n}" for n in count() if f"unused{n}" not in vm.config)] = old
        volume, options = split_drive(new or "")
        is_new_cd = not old and is_cdrom(volume, options) and not is_cloud_init(volume)
        if is_new_cd and not keep_boot and "order=" in vm.config.get("boot", ""):
            vm.pending["boot"] = f"{vm.pending.get('boot') or vm.config['boot']};{key}"
        return new


def _takes_at_once(vm: Any, key: str, value: Any) -> bool:
    old = vm.config.get(key)
    if key == "balloon":  # the device itself can be neither added nor removed
        return bool((old == 0) == (value == 0))
    swaps_cd = bool(DRIVE_KEY.match(key)) and all("media=cdrom" in (x or "") for x in (old, value))
    return swaps_cd or bool(_HOT_KEY.fullmatch(key))


def _digest(vm: Any) -> str:
    """Of the whole file, pending changes included."""
    return str(sha1(repr((vm.digest(), vm.pending))))
