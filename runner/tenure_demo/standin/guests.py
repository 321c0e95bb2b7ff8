"""Making guests from an ISO or an OS template, rolling them back, and destroying them."""

from itertools import count
from typing import Any

from fakepve import PveError, TaskError
from fakepve.qemu import volume_ref
from fakepve.routing import param_error

from tenure_demo.records import ROOT
from tenure_demo.standin.base import NODE, VM, Base, Values, kind_of, route
from tenure_demo.standin.clone import with_new_generation
from tenure_demo.standin.power import set_power
from tenure_demo.standin.values import NIC, check_balloon, check_ssh_keys, stored
from tenure_demo.standin.volumes import own_drives

_SNAPSHOT_ONLY = ("snapstate", "snaptime", "description", "vmstate")


class Guests(Base):
    def remove_guest(self, guest: Any) -> None:
        """Its pool membership, its ACLs and its volumes go with it."""
        if self.guest(guest.vmid) is not guest:
            return
        (self.vms if kind_of(guest) == "qemu" else self.cts).remove(guest)
        self._pool_leave(guest.vmid)
        self.free_volumes_of(guest.vmid)
        for grants in self.acl.values():
            grants[:] = [grant for grant in grants if grant[0] != f"/vms/{guest.vmid}"]

    @route("POST", NODE + "/qemu")
    async def _create_vm(self, values: Values, user: str) -> Any:
        check_ssh_keys(values.get("sshkeys", ""))
        check_balloon(values)
        for key in filter(NIC.fullmatch, values):
            self._check_bridge(user, values[key])
        if self.settings.version > 8 and not self._may_tag(values, user):

            async def refuse() -> None:
                raise TaskError(f"unable to create VM {values['vmid']} - {_tag_refusal(values)}")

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
            self.remove_guest(vm)

        check()
        return await self.task(vm.node, "qmdestroy", vm.vmid, user, body, vm=vm)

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
