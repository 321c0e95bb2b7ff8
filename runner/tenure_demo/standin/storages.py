"""Storages: what each kind can do, its lock, and what happens when it is dead."""

import asyncio
import contextlib
import re
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Any

from fakepve import PveError, TaskError
from fakepve.qemu import drives_of, volume_ref
from fakepve.routing import split_list
from fakepve.storage import TYPES

from tenure_demo.standin.base import CONTAINER, NODE, VM, Base, Values, route

FILE_PLUGINS = ("dir", "nfs", "cifs", "cephfs")
_SNAPSHOT_PLUGINS = ("lvmthin", "rbd", "zfspool", "zfs", "btrfs")


def format_of(volume: str) -> str:
    return next((name for name in ("qcow2", "vmdk") if volume.endswith(f".{name}")), "raw")


class Storages(Base):
    def __init__(self) -> None:
        super().__init__()
        # Real seconds for which a dead storage holds up a listing that probes it.
        self.probe_seconds: dict[str, float] = {}
        self._storage_locks: dict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)

    def lock_of_storage(self, storage: str, node: str) -> asyncio.Lock:
        """A shared storage has one lock in the cluster, and a local one has one on each node."""
        return self._storage_locks[storage, "" if self._store(storage).get("shared") else node]

    @contextlib.asynccontextmanager
    async def storage_locked(self, storage: str, node: str) -> AsyncIterator[None]:
        store, lock = self._active_store(storage, node), self.lock_of_storage(storage, node)
        if lock.locked():
            self.log("trying to acquire lock...")
        try:
            async with asyncio.timeout(self.lock_wait * self.time_scale):
                await lock.acquire()
        except TimeoutError:
            if store.get("shared"):
                cause = f"cfs-lock 'storage-{storage}' error: got lock request timeout"
            else:
                file = f"/var/lock/pve-manager/pve-storage-{storage}"
                cause = f"can't lock file '{file}' - got timeout"
            raise TaskError(cause) from None
        try:
            yield
        finally:
            lock.release()

    async def wait_for_storage(self, storage: str, node: str) -> None:
        """Allocating takes no time here, so it only has to get the lock."""
        async with self.storage_locked(storage, node):
            return

    def volume_can(self, feature: str, volume: str, of_snapshot: bool = False) -> bool:
        """`feature` is "clone" (linked), "copy", "snapshot" or "template"."""
        storage, name = volume_ref(volume)
        if storage is None:
            return False
        plugin = self._store(storage)["type"]
        is_base = name.rpartition("/")[2].startswith(("base-", "basevol-"))
        snapshots = plugin in _SNAPSHOT_PLUGINS or format_of(name) == "qcow2"
        has_bases = plugin in (*_SNAPSHOT_PLUGINS, *FILE_PLUGINS)
        if of_snapshot:
            copies = snapshots and not plugin.startswith("zfs")
            by_feature = {"clone": plugin in ("lvmthin", "rbd"), "copy": copies}
            return by_feature.get(feature, snapshots)
        return {
            "clone": has_bases and is_base,
            "copy": True,
            "snapshot": snapshots and not is_base,
            "template": has_bases and not is_base,
        }[feature]

    def _qm_can_snapshot(self, config: Values) -> bool:
        disks = drives_of(config, skip_cdrom=True)
        return all(self.volume_can("snapshot", volume) for _, volume, _ in disks)

    def _qm_rename_volume(self, volid: str) -> Any:
        return super()._qm_rename_volume(volid) if self.volume_can("template", volid) else volid

    def _parse_volname(self, store: Values, name: str) -> Any:
        """A linked clone's volume is named after its base, but belongs to the clone."""
        return super()._parse_volname(_known(store), re.sub(r"^(\d+/)?base-[^/]+/", "", name))

    def _volume_name(self, store: Values, vmid: int, disk_format: str, name: str) -> Any:
        return super()._volume_name(_known(store), vmid, disk_format, name)

    @route("GET", NODE + "/storage")
    async def _list_storages(self, values: Values, user: str) -> Any:
        """Only `content` spares a storage the probe. `storage` and the caller's rights do not."""
        wanted = set(split_list(values.get("content")))
        for name, seconds in list(self.probe_seconds.items()):
            offered = set(split_list(self.storages[name]["content"]))
            if self._storage_enabled(name, values["node"]) and (not wanted or wanted & offered):
                await asyncio.sleep(seconds)
        rows = await self._ns_list(values, user)
        for row in rows if values.get("format") else []:
            formats = row["formats"] if self.settings.version > 8 else row.pop("formats")
            if row["type"] == "lvm":  # it has qcow2 only with `snapshot-as-volume-chain`
                formats["supported"] = ["raw"]
            row["format"] = [dict.fromkeys(formats["supported"], 1), formats["default"]]
        return rows

    @route("GET", VM + "/feature")
    async def _read_vm_feature(self, values: Values, _user: str) -> Values:
        vm, vmid, node = self.vm(values["vmid"]), values["vmid"], values["node"]
        if vm is None or vm.node != node:
            raise PveError(500, f"unable to find configuration file for VM {vmid} on node '{node}'")
        config = _config_asked_for(vm, values)
        disks = [volume for _, volume, _ in drives_of(config, skip_cdrom=True)]
        storages = {volume_ref(volume)[0] for _, volume, _ in drives_of(config)} - {None}
        nodes = set(self.nodes)
        for storage in storages:
            shared = self._store(storage).get("shared")
            nodes &= set(self._storage_nodes(storage)) if shared else {node}
        return {"hasFeature": self._all_can(disks, values), "nodes": sorted(nodes)}

    @route("GET", CONTAINER + "/feature")
    async def _read_container_feature(self, values: Values, _user: str) -> Values:
        container = self._find_ct(values["node"], values["vmid"])
        mounts = container.volumes(_config_asked_for(container, values))
        return {"hasFeature": self._all_can([mount["volume"] for _, mount in mounts], values)}

    def _all_can(self, volumes: list[str], values: Values) -> int:
        return int(
            all(self.volume_can(values["feature"], x, "snapname" in values) for x in volumes)
        )


def _known(store: Values) -> Values:
    """A third party's plugin behaves here as plain LVM does."""
    return store if store["type"] in TYPES else store | {"type": "lvm"}


def _config_asked_for(guest: Any, values: Values) -> Any:
    name = values.get("snapname")
    if name and name not in guest.snapshots:
        raise PveError(500, f"snapshot '{name}' does not exist")
    return guest.snapshots[name] if name else guest.config
