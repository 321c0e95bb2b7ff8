"""Cloning a VM, with every state that a clone passes through."""

import asyncio
import copy
import re
import uuid
from typing import Any

from fakepve import FakeVm, PveError, TaskError
from fakepve.lxc import split_props
from fakepve.qemu import CLONE_SKIP, drives_of, volume_ref, with_mac

from tenure_demo.standin.base import VM, Base, Values, kind_of, route
from tenure_demo.standin.config_values import NIC, stored
from tenure_demo.standin.volumes import is_cloud_init, own_drives


def cloned_config(source: Values) -> Values:
    """Everything but the drives' volumes: a copy with a new identity."""
    config = {
        key: with_mac(value, fresh=True) if NIC.fullmatch(key) else value
        for key, value in source.items()
        if key not in CLONE_SKIP and not re.fullmatch(r"unused\d+", key)
    }
    smbios = split_props(config.get("smbios1", ""))[1] | {"uuid": uuid.uuid4()}
    config["smbios1"] = ",".join(f"{key}={value}" for key, value in sorted(smbios.items()))
    return with_new_generation(config)


def with_new_generation(config: Values) -> Values:
    return config | {"vmgenid": str(uuid.uuid4())} if config.get("vmgenid") else config


class Clone(Base):
    @route("POST", VM + "/clone")
    async def _clone(self, values: Values, user: str) -> Any:
        node, newid = values["node"], values["newid"]
        self._qm_check_pool(values.get("pool"))
        self._check_destination(values)
        self.need_quorum()
        source = self.find(node, values["vmid"])
        await self.acquire(source, "clone", wait=1)
        self.release(source, "clone")
        self._check_lock(source)
        snapshot = values.get("snapname")
        if snapshot and snapshot not in source.snapshots:
            raise PveError(500, f"snapshot '{snapshot}' does not exist")
        config = dict(source.snapshots[snapshot] if snapshot else source.config)
        values = {"full": not source.template} | values
        self._check_source(config, values, user)
        if values["full"] and source.status == "running" and "tpmstate0" in config and not snapshot:
            raise PveError(500, "cannot clone TPM state while VM is running")
        self._check_free_on(node, newid)

        async def body() -> None:
            self._check_free_on(node, newid)
            if self.guest(newid):
                file = f"/etc/pve/nodes/{node}/qemu-server/{newid}.conf"
                raise TaskError(f"close (rename) atomic file '{file}' failed: File exists")
            if source.status != "running":
                await self._copy(config, values)
                return
            # A running source is held for the whole copy, although it gets no `lock` key.
            await self.acquire(source, f"clone to {newid}", wait=1)
            try:
                await self._copy(config, values)
            finally:
                self.release(source, f"clone to {newid}")

        log = [f"creating a clone of VM {source.vmid} with ID {newid}"]
        return await self.task(node, "qmclone", source.vmid, user, body, log=log)

    def copy_firewall(self, vmid: int, newid: int) -> None:
        files = self._fw()["guests"]
        if vmid in files:
            files[newid] = copy.deepcopy(files[vmid])

    async def _copy(self, source: Values, values: Values) -> None:
        vm = FakeVm(values["newid"], "", node=values["node"], lock="clone")
        vm.config = {"lock": "clone", "description": "qmclone temporary file"}
        self.vms.append(vm)
        self.copy_firewall(values["vmid"], vm.vmid)
        if self.settings.clone_seconds:
            await asyncio.sleep(self.settings.clone_seconds)
        await self.pass_gate("qmclone", "working")
        try:
            await self._fill_stub(vm, source, values)
        except (PveError, TaskError) as error:
            if vm.node == values["node"]:
                self.remove_guest(vm)
            else:  # the clean-up looks for the config on the node that it has just left
                self.free_belongings(vm.vmid)
            raise TaskError(f"clone failed: {error}") from None

    async def _fill_stub(self, vm: Any, source: Values, values: Values) -> None:
        storage = values.get("storage")
        for _key, volume, _options in own_drives(source):
            await self.wait_for_storage(storage or volume_ref(volume)[0], vm.node)
        if self.guest(vm.vmid) is not vm:
            raise TaskError("its config file was removed")
        self.need_writable_config(vm)
        drives = self.copy_drives(source, vm.vmid, storage, values["full"], values.get("format"))
        vm.config = cloned_config(source) | drives
        vm.config["name"] = values.get("name") or f"Copy-of-VM-{source.get('name', values['vmid'])}"
        if values.get("description"):
            vm.config["description"] = stored("description", values["description"])
        vm.lock = None
        vm.node = values.get("target", vm.node)
        if "pool" in values:
            self._pool_join(values["pool"], vm.vmid)

    def _check_free_on(self, node: str, vmid: int) -> None:
        """Proxmox looks for one file only, so it misses containers and other nodes."""
        holder = self.guest(vmid)
        if holder and holder.node == node and kind_of(holder) == "qemu":
            raise PveError(500, f"unable to create VM {vmid}: config file already exists")

    def _check_destination(self, values: Values) -> None:
        target = values.get("target", values["node"])
        if target not in self.nodes:
            raise PveError(500, f"no such cluster node '{target}'")
        if storage := values.get("storage"):
            store = self._check_enabled(storage, target)
            if target != values["node"] and not store.get("shared"):
                raise PveError(500, f"can't clone to non-shared storage '{storage}'")

    def _check_source(self, config: Values, values: Values, user: str) -> None:
        for option in ("storage", "format"):
            if option in values and not values["full"]:
                raise PveError(500, f"parameter '{option}' not allowed for linked clones")
        for _key, volume, _options in drives_of(config):
            if volume == "cdrom":
                self.require(user, "/", "Sys.Console")
            elif volume.startswith("/"):
                raise PveError(500, f"unable to parse volume ID '{volume}'")
        self.check_host_devices(user, config)
        for _key, volume, _options in own_drives(config):
            self._qm_image_store(values.get("storage") or volume_ref(volume)[0], user)
        for key in filter(NIC.fullmatch, config):
            self._check_bridge(user, config[key])
        target = values.get("target", values["node"])
        storages = {volume_ref(volume)[0] for _, volume, _ in drives_of(config)} - {None}
        if target != values["node"] and not all(self._store(s).get("shared") for s in storages):
            raise PveError(500, f"can't clone VM to node '{target}' (VM uses local storage)")
        of_snapshot = "snapname" in values
        for key, volume, _options in own_drives(config):
            full = values["full"] or key == "tpmstate0"
            feature, kind = ("copy", "Full") if full else ("clone", "Linked")
            if not (is_cloud_init(volume) or self.volume_can(feature, volume, of_snapshot)):
                what = f"{'a snapshot of ' if of_snapshot else ''}'{volume}' ({key})"
                raise PveError(500, f"{kind} clone feature is not supported for {what}")
