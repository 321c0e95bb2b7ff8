"""Disks: allocating, copying, growing and freeing them."""

import asyncio
import re
from itertools import count
from typing import Any

from fakepve import PveError, TaskError
from fakepve.lxc import format_size, parse_size
from fakepve.qemu import drives_of, is_cdrom, join_drive, split_drive, volume_ref

from tenure_demo.standin.base import VM, Base, Values, route
from tenure_demo.standin.storages import FILE_PLUGINS, format_of

_CLOUD_INIT_BYTES = 4 * 1024**2


def is_cloud_init(volume: str) -> bool:
    return bool(re.search(r"[:-]cloudinit(\.\w+)?$", volume))


def owner_of(volume: str) -> int | None:
    """The VMID in a disk's name. An ISO or a device has none."""
    found = re.search(r"[:/](?:vm|base)-(\d+)-[^/]+$", volume)
    return int(found[1]) if found and ":iso/" not in volume else None


def own_drives(config: Values) -> list[tuple[str, str, Values]]:
    """(key, volume, options) of the drives that belong to a VM: disks and cloud-init, no ISO."""
    return [
        (key, volume, options)
        for key, volume, options in drives_of(config)
        if ":" in volume and (is_cloud_init(volume) or not is_cdrom(volume, options))
    ]


class Volumes(Base):
    def __init__(self) -> None:
        super().__init__()
        # Volumes that have outlived their guest.
        self.orphans: set[str] = set()

    def copy_drives(
        self,
        config: Values,
        vmid: int,
        storage: str | None,
        full: bool,
        disk_format: str | None = None,
    ) -> Values:
        """The drive keys of `config`, each with a new volume that belongs to `vmid`."""
        copies = {}
        for key, volume, options in own_drives(config):
            source, name = volume_ref(volume)
            target, wanted = storage or source, disk_format or format_of(volume)
            linked = not (full or is_cloud_init(volume) or key == "tpmstate0")
            self.log(f"create {'linked' if linked else 'full'} clone of drive {key} ({volume})")
            if is_cloud_init(volume):
                copy = self._add_volume(target, vmid, "cloudinit", _CLOUD_INIT_BYTES, wanted)
            else:
                size, label = parse_size(options.get("size", "0")), self._free_label(target, vmid)
                wanted = "raw" if key == "tpmstate0" else "qcow2" if linked else wanted
                copy = self._add_volume(target, vmid, label, size, wanted, name if linked else None)
            options.pop("format", None)
            copies[key] = join_drive(copy, options)
        return copies

    def _free_label(self, storage: str, vmid: int) -> str:
        names = " ".join(self._store(storage).get("volumes", {}))
        return next(f"disk-{n}" for n in count() if not re.search(rf"-{vmid}-disk-{n}\b", names))

    def _add_volume(
        self, storage: str, vmid: int, label: str, size: int, wanted: str, base: str | None = None
    ) -> str:
        store, name = self._store(storage), f"vm-{vmid}-{label}"
        is_file = store["type"] in FILE_PLUGINS
        if is_file:
            name = f"{vmid}/{name}.{wanted}"
        if base and store["type"] != "lvmthin":  # a thin snapshot does not depend on its origin
            name = f"{base}/{name}"
        if f"{storage}:{name}" in self.orphans:
            raise TaskError(f"disk image '{name}' already exists")
        self._take_space(storage, size)
        volume = {"content": "images", "format": wanted if is_file else "raw"}
        store.setdefault("volumes", {})[name] = volume | {"size": size, "vmid": vmid}
        return f"{storage}:{name}"

    def _take_space(self, storage: str, size: int) -> None:
        store = self.storages[storage]
        if "avail" in store:
            if size > store["avail"]:
                raise TaskError(f"unable to write to storage '{storage}': No space left on device")
            store["avail"] -= size

    def volumes_of(self, vmid: int) -> list[str]:
        """What was allocated for a guest, without what an earlier holder of its VMID left."""
        return [
            f"{storage}:{name}"
            for storage, store in self.storages.items()
            for name, volume in store.get("volumes", {}).items()
            if volume.get("vmid") == vmid and f"{storage}:{name}" not in self.orphans
        ]

    async def free_volume(self, volume: str, node: str) -> None:
        async with self.storage_locked(volume_ref(volume)[0], node):
            if self.settings.free_seconds:
                await asyncio.sleep(self.settings.free_seconds)
            self._qm_free(volume)

    def need_file(self, volume: str) -> None:
        storage, name = volume_ref(volume)
        if name not in self._store(storage).get("volumes", {}):
            raise PveError(500, f"volume '{volume}' does not exist")

    def _qm_new_drive(self, vmid: int, key: str, value: str, default: str | None) -> Any:
        volume, options = split_drive(value)
        storage = volume_ref(volume)[0] or default or ""
        if volume.endswith(":cloudinit"):
            wanted = options.pop("format", "qcow2")
            made = self._add_volume(storage, vmid, "cloudinit", _CLOUD_INIT_BYTES, wanted)
            return join_drive(made, options | {"media": "cdrom"}), [made]
        if source := options.pop("import-from", None):
            size = self._size_to_import(source, vmid)
            wanted = options.pop("format", None) or (
                format_of(source) if owner_of(source) else None
            )
            is_file = self._store(storage)["type"] in FILE_PLUGINS
            made = self._qm_alloc(storage, vmid, wanted if is_file else "raw", size)[0]
            return join_drive(made, options | {"size": format_size(size)}), [made]
        if ":iso/" in volume:
            self.need_file(volume)
        if volume in ("none", "cdrom"):
            value = join_drive(volume, options | {"media": "cdrom"})
        return super()._qm_new_drive(vmid, key, value, default)

    def _size_to_import(self, source: str, vmid: int) -> int:
        storage, name = volume_ref(source)
        self._store(storage)
        record, owner = self._volumes(storage).get(name), self.guest(owner_of(source))
        if record is None:
            cause = f"could not get size of {source}"
        elif is_cloud_init(source):
            cause = "cannot import from cloudinit disk"
        elif owner and owner.node != self.guest(vmid).node:
            cause = f"owner VM {owner.vmid} not on local node"
        else:
            return int(record["size"])
        raise PveError(500, f"cannot import from '{source}' - {cause}")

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
