"""What an administrator does by hand. It takes effect at once and is not in the request log."""

import contextlib
import copy
import uuid
from collections.abc import Iterator
from typing import Any

from fakepve.lxc import normalise
from fakepve.qemu import DRIVE_KEY, NEW_DISK, drives_of, join_drive, split_drive

from tenure_demo.control.handle import Handle, on_loop
from tenure_demo.records import ROOT, Guest
from tenure_demo.standin.base import GIB, kind_of
from tenure_demo.standin.clone import cloned_config, with_new_generation
from tenure_demo.standin.config_values import stored, with_pending
from tenure_demo.standin.power import set_power


class Admin(Handle):
    @on_loop
    def add_node(self, name: str, memory_gib: int = 64) -> None:
        self._pve.nodes[name] = {"online": True, "memory": memory_gib * GIB}

    @on_loop
    def add_storage(
        self,
        name: str,
        plugin: str,
        content: str = "images,rootdir",
        *,
        shared: bool = False,
        size_gib: int = 2048,
        nodes: tuple[str, ...] = (),
    ) -> None:
        """`plugin` is Proxmox's name for the kind of storage.

        "dir" and "nfs" hold files: raw unless qcow2 is asked for, and only qcow2 has snapshots.
        "lvm", and any name that Proxmox does not ship, can only copy: no linked clone, no snapshot.
        """
        store = {"type": plugin, "content": content, "shared": int(shared), "active": 1}
        store |= {"avail": size_gib * GIB, "files": set(), "volumes": {}}
        self._pve.storages[name] = store | ({"nodes": ",".join(nodes)} if nodes else {})

    @on_loop
    def add_file(self, volume: str) -> None:
        """Add a file, such as `local:iso/a.iso` or `local:snippets/a.yml`, and allow its kind."""
        storage, _, path = volume.partition(":")
        content, _, name = path.partition("/")
        self._pve.store_file(storage, name, GIB, content)
        if content not in self._pve.storages[storage]["content"].split(","):
            self._pve.storages[storage]["content"] += f",{content}"

    @on_loop
    def remove_file(self, volume: str) -> None:
        """Delete a file or a disk. A VM that names a missing ISO or snippet cannot start."""
        storage, _, path = volume.partition(":")
        self._pve.storages[storage]["files"].discard(path.removeprefix("iso/"))
        self._pve.orphans.discard(volume)
        self._pve._qm_free(volume)

    @on_loop
    def register_tags(self, *tags: str) -> None:
        """Setting or removing these tags on a VM then needs Sys.Modify on `/`."""
        self._pve.registered_tags.update(tags)

    @on_loop
    def set_firewall(self, /, vmid: int | None, **options: Any) -> None:
        """Set firewall options, such as `enable=1`, of a guest or with None of the cluster."""
        self._firewall(vmid)["options"].update(options)

    @on_loop
    def firewall(self, vmid: int | None) -> Any:
        """A copy of a guest's or the cluster's firewall file: `options`, `rules`, `ipset`."""
        return copy.deepcopy(self._firewall(vmid))

    @on_loop
    def add_bridge(self, name: str) -> None:
        self._pve.bridges.add(name)

    @on_loop
    def add_pool(self, name: str) -> None:
        self._pve.pools.setdefault(name, set())

    @on_loop
    def add_token(self, token_id: str, secret: str, *, privsep: bool = False) -> None:
        self._pve.apitokens[token_id] = secret
        if privsep:
            self._pve.separated_tokens.add(token_id)

    @on_loop
    def grant(self, path: str, *privileges: str, to: str | None = None) -> None:
        self._pve.grant(to or self.user, path, *privileges)

    @on_loop
    def revoke(self, privilege: str, path: str | None = None) -> None:
        """Take a privilege out of every grant, or out of those on `path`."""
        for grants in self._pve.acl.values():
            for where, privileges in grants:
                if path in (None, where):
                    privileges.discard(privilege)
            grants[:] = [grant for grant in grants if grant[1]]

    @on_loop
    def add_vm(
        self,
        /,
        vmid: int,
        name: str,
        *,
        node: str = "pve1",
        status: str = "stopped",
        pool: str | None = None,
        template: bool = False,
        **config: Any,
    ) -> None:
        """`scsi0="ceph:4"` allocates a disk, and None leaves out a key that has a default.

        `template` turns the disks into base volumes where the storage has them. For a template
        whose disks kept their names, add a plain VM and then `set_config(vmid, template=1)`.
        """
        self._check_free(vmid)
        vm = self._pve.add_vm(vmid, name, node=node, status=status, pool=pool)
        defaults = {"cores": 1, "memory": 512, "net0": "virtio,bridge=vmbr0"}
        self.set_config(vmid, **defaults | {"smbios1": f"uuid={uuid.uuid4()}"} | config)
        if template:
            self.set_config(vmid, template=1)
            for key, volume, options in drives_of(vm.config, skip_cdrom=True):
                vm.config[key] = join_drive(self._pve._qm_rename_volume(volume), options)

    @on_loop
    def add_container(
        self,
        /,
        vmid: int,
        name: str,
        *,
        node: str = "pve1",
        status: str = "stopped",
        pool: str | None = None,
        **config: Any,
    ) -> None:
        """With `cores=None` it counts its `cpulimit`, or else the 16 cores of its node."""
        self._check_free(vmid)
        self._pve.add_ct(vmid, name, node=node, status=status, pool=pool)
        self.set_config(vmid, **{"cores": 1, "net0": "name=eth0,bridge=vmbr0,ip=dhcp"} | config)

    @on_loop
    def set_config(self, /, vmid: int, **changes: Any) -> None:
        """In force at once, even on a running or locked guest. None removes a key."""
        guest = self._existing(vmid)
        for key, value in changes.items():
            kept = None if value is None else self._kept(guest, key, value)
            guest.config = with_pending(guest.config, {key: kept})
        guest.lock = guest.config.get("lock")
        if kind_of(guest) == "qemu":
            guest.template = bool(guest.config.get("template"))

    def lock(self, vmid: int, lock: str = "backup") -> None:
        self.set_config(vmid, lock=lock)

    def unlock(self, vmid: int) -> None:
        self.set_config(vmid, lock=None)

    @on_loop
    def delete(self, vmid: int) -> None:
        self._pve.destroy(self._existing(vmid), ROOT)

    @on_loop
    def clone(self, vmid: int, newid: int, *, name: str = "copy", pool: str | None = None) -> None:
        """A full clone: the same notes and tags, and a new UUID and MACs."""
        source = self._existing(vmid)
        self._add_copy(newid, cloned_config(source.config) | {"name": name}, source.node, pool)
        self._pve.copy_firewall(vmid, newid)

    @on_loop
    def restore(self, backup: Guest, *, vmid: int | None = None, pool: str | None = None) -> None:
        """Bring back what `guest()` returned earlier: stopped, with the same UUID and MACs."""
        config = with_pending(backup.config, {"lock": None, "parent": None})
        if backup.kind == "qemu":
            self._add_copy(vmid or backup.vmid, with_new_generation(config), backup.node, pool)
        else:
            self._pve.add_ct(vmid or backup.vmid, node=backup.node, pool=pool, config=config)
        task_type = "qmrestore" if backup.kind == "qemu" else "vzrestore"
        self._pve.add_ended_task(backup.node, task_type, vmid or backup.vmid)

    @on_loop
    def migrate(self, vmid: int, node: str) -> None:
        if node not in self._pve.nodes:
            raise KeyError(f"no node is called {node}")
        self._existing(vmid).node = node

    @on_loop
    def start(self, vmid: int) -> None:
        """Start a guest as root@pam, which leaves a task in its node's history."""
        guest = self._existing(vmid)
        is_vm = kind_of(guest) == "qemu"
        if is_vm:
            self._pve.apply_pending(guest)
        else:
            guest.config, guest.pending = with_pending(guest.config, guest.pending), {}
        set_power(guest, "running")
        self._pve.add_ended_task(guest.node, "qmstart" if is_vm else "vzstart", vmid)

    @on_loop
    def pause(self, vmid: int, qmpstatus: str = "paused") -> None:
        """Pause a running VM, or with "suspended" let it sleep.

        Its own `status` stays "running". The cluster's listing shows `qmpstatus` as the status.
        """
        vm = self._existing(vmid)
        if vm.status != "running":
            raise ValueError(f"VM {vmid} is not running")
        vm.qmpstatus = qmpstatus

    @contextlib.contextmanager
    def backup(self, vmid: int) -> Iterator[None]:
        """Back a VM up for the length of the block, under `lock: backup`.

        A stopped VM reads "running" meanwhile, with `qmpstatus` "prelaunch". A start or a resume
        really starts it, and otherwise it is stopped again at the end.
        """
        self._set_backup(vmid, True)
        try:
            yield
        finally:
            self._set_backup(vmid, False)

    @on_loop
    def stop(self, vmid: int) -> None:
        set_power(self._existing(vmid), "stopped")

    @on_loop
    def set_pool(self, vmid: int, pool: str | None) -> None:
        self._pve._pool_leave(self._existing(vmid).vmid)
        if pool:
            self._pve._pool_join(pool, vmid)

    @on_loop
    def manage_with_ha(self, vmid: int) -> None:
        guest = self._existing(vmid)
        guest.ha_state = "started" if guest.status == "running" else "stopped"

    @on_loop
    def _set_backup(self, vmid: int, active: bool) -> None:
        vm = self._existing(vmid)
        self.set_config(vmid, lock="backup" if active else None)
        if active and vm.status == "stopped":
            vm.status, vm.qmpstatus = "running", "prelaunch"
        elif not active and vm.qmpstatus == "prelaunch":
            set_power(vm, "stopped")

    def _firewall(self, vmid: int | None) -> Any:
        return self._pve.firewall_config("cluster" if vmid is None else "vm", vmid=vmid)

    def _check_free(self, vmid: int) -> None:
        if self._pve.guest(vmid):
            raise ValueError(f"VMID {vmid} is taken")

    def _add_copy(self, vmid: int, config: dict[str, Any], node: str, pool: str | None) -> None:
        self._check_free(vmid)
        vm = self._pve.add_vm(vmid, "", node=node, pool=pool)
        vm.config = config | self._pve.copy_drives(config, vmid, None, full=True)

    def _kept(self, guest: Any, key: str, value: Any) -> Any:
        value = int(value) if isinstance(value, bool) else value
        if kind_of(guest) == "lxc":
            return normalise(key, value)
        volume = split_drive(value)[0] if DRIVE_KEY.match(key) else ""
        if NEW_DISK.match(volume) or volume.endswith(":cloudinit"):
            return self._pve._qm_new_drive(guest.vmid, key, value, None)[0]
        return stored(key, value)
