"""Disks: allocating, copying, growing and freeing them."""

import re
from typing import Any

from fakepve import TaskError
from fakepve.lxc import format_size, parse_size
from fakepve.qemu import drives_of, is_cdrom, join_drive, split_drive, volume_ref

from tenure_demo.standin.base import VM, Base, Values, route

_FILE_STORAGES = ("dir", "nfs", "cifs", "cephfs")
_CLOUD_INIT_BYTES = 4 * 1024**2


def is_cloud_init(volume: str) -> bool:
    return volume.removesuffix(".qcow2").endswith((":cloudinit", "-cloudinit"))


def own_drives(config: Values) -> list[tuple[str, str, Values]]:
    """(key, volume, options) of the drives that belong to a VM: disks and cloud-init, no ISO."""
    return [
        (key, volume, options)
        for key, volume, options in drives_of(config)
        if ":" in volume and (is_cloud_init(volume) or not is_cdrom(volume, options))
    ]


class Volumes(Base):
    def copy_drives(self, config: Values, vmid: int, storage: str | None, full: bool) -> Values:
        """The drive keys of `config`, each with a new volume that belongs to `vmid`."""
        copies, disks = {}, 0
        for key, volume, options in own_drives(config):
            source, name = volume_ref(volume)
            target = storage or source
            if is_cloud_init(volume):
                copy = self._place(target, vmid, "cloudinit", _CLOUD_INIT_BYTES)
            else:
                size = parse_size(options.get("size", "0"))
                copy = self._place(target, vmid, f"disk-{disks}", size, None if full else name)
                disks += 1
            copies[key] = join_drive(copy, options)
        return copies

    def _place(
        self, storage: str, vmid: int, label: str, size: int, base: str | None = None
    ) -> str:
        store, name = self._store(storage), f"vm-{vmid}-{label}"
        is_file = store["type"] in _FILE_STORAGES
        if is_file:
            name = f"{vmid}/{name}.qcow2"
        if base and store["type"] != "lvmthin":  # a thin snapshot does not depend on its origin
            name = f"{base}/{name}"
        self._take_space(storage, size)
        volume = {"content": "images", "format": "qcow2" if is_file else "raw"}
        store.setdefault("volumes", {})[name] = volume | {"size": size, "vmid": vmid}
        return f"{storage}:{name}"

    def _take_space(self, storage: str, size: int) -> None:
        store = self.storages[storage]
        if "avail" in store:
            if size > store["avail"]:
                raise TaskError(f"unable to write to storage '{storage}': No space left on device")
            store["avail"] -= size

    def free_volumes_of(self, vmid: int) -> None:
        for storage, store in self.storages.items():
            volumes = store.get("volumes", {})
            for name in [name for name, volume in volumes.items() if volume.get("vmid") == vmid]:
                self._qm_free(f"{storage}:{name}")

    def _parse_volname(self, store: Values, name: str) -> Any:
        """A linked clone's volume is named after its base, but belongs to the clone."""
        return super()._parse_volname(store, re.sub(r"^(\d+/)?base-[^/]+/", "", name))

    def _qm_new_drive(self, vmid: int, key: str, value: str, default: str | None) -> Any:
        volume, options = split_drive(value)
        if not volume.endswith(":cloudinit"):
            return super()._qm_new_drive(vmid, key, value, default)
        made = self._place(volume_ref(volume)[0], vmid, "cloudinit", _CLOUD_INIT_BYTES)
        return join_drive(made, options | {"media": "cdrom"}), [made]

    @staticmethod
    def _vm_maxdisk(vm: Any) -> int:
        """The size of the first disk in the boot order, which is all that a listing shows."""
        order = vm.config.get("boot", "").partition("order=")[2] or vm.config.get("bootdisk", "")
        for key in order.split(";"):
            volume, options = split_drive(vm.config.get(key, ""))
            if "size" in options and not is_cdrom(volume, options):
                return int(parse_size(options["size"]))
        return 0

    @route("PUT", VM + "/resize")
    async def _resize(self, values: Values, user: str) -> Any:
        node, vmid, disk = values["node"], values["vmid"], values["disk"]

        async def body() -> None:
            vm = self.find(node, vmid)
            self.check_unchanged_and_unlocked(vm, values)
            if disk not in vm.config:
                raise TaskError(f"disk '{disk}' does not exist")
            volume, options = split_drive(vm.config[disk])
            if is_cdrom(volume, options):
                raise TaskError("you can't resize a cdrom")
            storage = volume_ref(volume)[0]
            self.require(user, f"/storage/{storage}", "Datastore.AllocateSpace")
            old = parse_size(options.get("size", "0"))
            new = parse_size(values["size"].lstrip("+")) + (old if "+" in values["size"] else 0)
            if new < old:
                raise TaskError("shrinking disks is not supported")
            self.need_writable_config(vm)
            if record := self._qm_volume(volume):
                self._take_space(storage, new - old)
                record["size"] += new - old
            vm.config[disk] = join_drive(volume, options | {"size": format_size(new)})

        return await self.task(node, "resize", vmid, user, body, vm=self.vm(vmid))
