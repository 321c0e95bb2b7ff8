"""Making guests from an ISO or an OS template, rolling them back, and destroying them."""

from datetime import UTC, datetime
from itertools import count
from typing import Any

from fakepve import PveError, TaskError
from fakepve.qemu import CREATE_ONLY, DRIVE_KEY, volume_ref
from fakepve.routing import param_error

from tenure_demo.records import ROOT, Destroy
from tenure_demo.standin.base import CURRENT_TASK, NODE, VM, Base, Values, copy_of, kind_of, route
from tenure_demo.standin.clone import with_new_generation
from tenure_demo.standin.config_values import check_balloon, check_cpu_type, check_ssh_keys, stored
from tenure_demo.standin.power import set_power
from tenure_demo.standin.volumes import own_drives

_SNAPSHOT_ONLY = ("snapstate", "snaptime", "description", "vmstate")


class Guests(Base):
    def __init__(self) -> None:
        super().__init__()
        self.destroys: list[Destroy] = []

    def destroy(self, guest: Any, user: str) -> None:
        self._record_destroy(guest, user)
        self.remove_guest(guest)

    def remove_guest(self, guest: Any) -> None:
        """Its pool membership, its ACLs, its firewall and its volumes go with it."""
        if self.guest(guest.vmid) is not guest:
            return
        (self.vms if kind_of(guest) == "qemu" else self.cts).remove(guest)
        self._pool_leave(guest.vmid)
        self.free_belongings(guest.vmid)
        for grants in self.acl.values():
            grants[:] = [grant for grant in grants if grant[0] != f"/vms/{guest.vmid}"]

    def free_belongings(self, vmid: int) -> None:
        self._fw()["guests"].pop(vmid, None)
        for volume in self.volumes_of(vmid):
            self._qm_free(volume)

    def _record_destroy(self, guest: Any, user: str) -> None:
        self.destroys.append(Destroy(copy_of(guest), datetime.fromtimestamp(self.now(), UTC), user))

    def _drop(self, container: Any) -> None:
        """fakepve removes every container through this, also after a failed create."""
        if (task := CURRENT_TASK.get()) and task["type"] == "vzdestroy":
            self._record_destroy(container, task["user"])
        self.remove_guest(container)

    def _pool_join(self, pool: str, vmid: int) -> None:
        task = CURRENT_TASK.get()
        if task and self.fault_strikes("pool join"):
            if task["type"] == "qmcreate":  # its config is removed, and its disks are forgotten
                for volume in self.volumes_of(vmid):
                    self.log(f"scsi0: successfully created disk '{volume},size=1G'")
                    self.orphans.add(volume)
                self.remove_guest(self.guest(vmid))
            cause = "cfs-lock 'file-user_cfg' error: got lock request timeout"
            raise TaskError(f"can't add VM {vmid} to pool '{pool}': {cause}")
        super()._pool_join(pool, vmid)

    @route("POST", NODE + "/qemu")
    async def _create_vm(self, values: Values, user: str) -> Any:
        check_cpu_type(values.get("cpu", ""))
        check_ssh_keys(values.get("sshkeys", ""))
        check_balloon(values)
        self._qm_check_pool(values.get("pool"))
        config = {
            k: x for k, x in values.items() if k not in CREATE_ONLY and not DRIVE_KEY.match(k)
        }
        self.check_before_write(user, values["vmid"], config, values.get("pool", ""))
        self.check_host_devices(user, config)
        for key, value in config.items():
            if key.startswith("serial") and value != "socket" and user != ROOT:
                raise PveError(500, f"only root can set '{key}' config for real devices")
        if self.settings.version > 8 and not self._may_tag(values, user):

            async def refuse() -> None:
                raise TaskError(
                    f"unable to create VM {values['vmid']} - 403 {_tag_refusal(values)}"
                )

            return await self.task(values["node"], "qmcreate", values["vmid"], user, refuse)
        return await self._qm_create({key: stored(key, x) for key, x in values.items()}, user)

    @route("POST", NODE + "/lxc")
    async def _create_container(self, values: Values, user: str) -> Any:
        if not self._may_tag(values, user):
            raise PveError(403, _tag_refusal(values))
        default = {"unprivileged": int(self.settings.version > 8)}
        return await self._lxc_create(user, default | values)

    def _may_tag(self, values: Values, user: str) -> bool:
        """The check of a new guest's tags ignores the pool that it is about to join."""
        path = f"/vms/{values['vmid']}"
        return not values.get("tags") or bool(self.allowed(user, path, "VM.Config.Options"))

    @route("DELETE", VM)
    async def _destroy(self, values: Values, user: str) -> Any:
        if values.get("skiplock") and user != ROOT:
            raise param_error(skiplock="Only root may use this option.")
        vm = self.find(values["node"], values["vmid"])

        def check() -> None:
            self._qm_check_protection(vm, f"can't remove VM {vm.vmid}")
            if vm.ha_managed and not values.get("purge"):
                cause = "used in HA resources and purge parameter not set."
                raise PveError(500, f"unable to remove VM {vm.vmid} - {cause}")
            if vm.status == "running":
                raise PveError(500, f"VM {vm.vmid} is running - destroy failed")

        async def body() -> None:
            check()
            self._check_lock(vm, allow=("suspended",))
            for _key, base, _options in own_drives(vm.config) if vm.template else []:
                storage, name = volume_ref(base)
                if any(other.startswith(f"{name}/") for other in self._volumes(storage)):
                    raise TaskError(f"base volume '{base}' is still in use by linked cloned")
            self.need_writable_config(vm)
            await self._free_disks(vm)
            self.destroy(vm, user)

        check()
        return await self.task(vm.node, "qmdestroy", vm.vmid, user, body, vm=vm)

    async def _free_disks(self, vm: Any) -> None:
        """A disk that cannot be freed stays, and only the log says so."""
        warns = self.fault_strikes("leave disks and warn")
        fails = warns or self.fault_strikes("leave disks")
        for volume in self.volumes_of(vm.vmid):
            try:
                if fails:
                    raise TaskError("image is in use")
                await self.free_volume(volume, vm.node)
            except (PveError, TaskError) as error:
                self.orphans.add(volume)
                line = f"Could not remove disk '{volume}', check manually: {error}"
                self.log(f"WARN: {line}" if warns else line)

    @route("POST", VM + "/snapshot/{snapname}/rollback")
    async def _roll_back(self, values: Values, user: str) -> Any:
        vm, name = self.find(values["node"], values["vmid"]), values["snapname"]
        if values.get("start") and self.settings.version > 8:
            self.require(user, f"/vms/{vm.vmid}", "VM.PowerMgmt")

        async def body() -> None:
            if name not in vm.snapshots:
                raise TaskError(f"snapshot '{name}' does not exist")
            self._check_lock(vm)
            snapshot = vm.snapshots[name]
            for _key, volume, _options in own_drives(snapshot):
                on_zfs = self._store(volume_ref(volume)[0])["type"] == "zfspool"
                if on_zfs and name != list(vm.snapshots)[-1]:
                    cause = f"'{name}' is not most recent snapshot on '{volume}'"
                    raise TaskError(f"can't rollback, {cause}")
            self.need_writable_config(vm)
            then = {key: x for key, x in snapshot.items() if key not in _SNAPSHOT_ONLY}
            kept = {k: x for k, x in vm.config.items() if k.startswith(("description", "unused"))}
            restored = {volume for _, volume, _ in own_drives(then)}
            for volume in sorted({volume for _, volume, _ in own_drives(vm.config)} - restored):
                kept[next(f"unused{n}" for n in count() if f"unused{n}" not in kept)] = volume
            vm.config, vm.pending = with_new_generation(then | kept | {"parent": name}), {}
            resumes = values.get("start") or snapshot.get("vmstate")
            set_power(vm, "running" if resumes else "stopped")

        return await self.task(vm.node, "qmrollback", vm.vmid, user, body, vm=vm)


def _tag_refusal(values: Values) -> str:
    return f"Permission check failed (/vms/{values['vmid']}, VM.Config.Options)"
