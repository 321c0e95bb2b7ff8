"""Starting and stopping VMs, and what a running guest says about its addresses."""

import asyncio
import time
from typing import Any

from fakepve import PveError, TaskError
from fakepve.lxc import split_props
from fakepve.qemu import drives_of
from fakepve.routing import param_error

from tenure_demo.records import ROOT
from tenure_demo.standin.base import CONTAINER, VM, Base, Values, route
from tenure_demo.standin.config_values import NIC
from tenure_demo.standin.volumes import is_cloud_init


def set_power(guest: Any, status: str) -> None:
    guest.status = guest.qmpstatus = status
    guest.stats.clear()
    if status == "running":  # a stop keeps it, as the record that the guest has run
        guest.started_at = time.time()
        guest.cloud_init_drive = dict(guest.config)


def dhcp_address(vmid: int) -> str:
    """On loopback, so that a client that dials a guest stays on this machine."""
    return f"127.{128 + (vmid >> 16) % 127}.{(vmid >> 8) % 256}.{vmid % 256}/8"


class Power(Base):
    @route("POST", VM + "/status/start")
    async def _start(self, values: Values, user: str) -> Any:
        self.need_quorum()
        node, vmid = values["node"], values["vmid"]
        if (managed := self.vm(vmid)) and managed.ha_managed:
            return await self._ha_request(managed, user, "started")

        async def body() -> None:
            self._boot(self.find(node, vmid))

        return await self.task(node, "qmstart", vmid, user, body, vm=self.vm(vmid))

    def _boot(self, vm: Any) -> None:
        if vm.template:
            raise TaskError("you can't start a vm if it's a template")
        if vm.lock == "backup" and vm.status == "running":
            _continue(vm)  # in the QEMU process that the backup uses
            return
        self._check_lock(vm, allow=("suspended",))
        if vm.status == "running":
            raise TaskError(f"VM {vm.vmid} already running")
        self._qm_lock(vm, None)
        self.apply_pending(vm)
        volumes = [volume for _, volume, _ in drives_of(vm.config)]
        if any(map(is_cloud_init, volumes)):
            for snippet in split_props(vm.config.get("cicustom", ""))[1].values():
                self.need_file(snippet)
            self.log("generating cloud-init ISO")
        for volume in volumes:
            if ":iso/" in volume:
                self.need_file(volume)
        for key in filter(NIC.fullmatch, vm.config):
            bridge = split_props(vm.config[key])[1].get("bridge")
            if bridge and bridge not in self.bridges:
                raise TaskError(f"bridge '{bridge}' does not exist")
        set_power(vm, "running")
        if str(vm.config.get("freeze", 0)) == "1":
            vm.qmpstatus = "prelaunch"

    @route("POST", VM + "/status/suspend")
    async def _suspend(self, values: Values, user: str) -> Any:
        vm = self.find(values["node"], values["vmid"])
        self._need_running(vm)

        async def body() -> None:
            self._check_lock(vm, allow=("backup",))
            if values.get("todisk"):
                set_power(vm, "stopped")
                self._qm_lock(vm, "suspended")
            else:
                vm.qmpstatus = "paused"

        task_type = "qmsuspend" if values.get("todisk") else "qmpause"
        return await self.task(vm.node, task_type, vm.vmid, user, body, vm=vm)

    @route("POST", VM + "/status/resume")
    async def _resume(self, values: Values, user: str) -> Any:
        vm = self.find(values["node"], values["vmid"])
        hibernated = vm.lock == "suspended"
        if not hibernated:
            self._need_running(vm)

        async def body() -> None:
            if hibernated:
                self._boot(vm)
            else:
                self._check_lock(vm, allow=("backup",))
                self._need_running(vm)
                _continue(vm)

        return await self.task(vm.node, "qmresume", vm.vmid, user, body, vm=vm)

    @route("POST", VM + "/status/stop")
    async def _stop(self, values: Values, user: str) -> Any:
        vm = self.find(values["node"], values["vmid"])
        overrule = values.get("overrule-shutdown")
        if vm.ha_managed and overrule:
            raise param_error(**{"overrule-shutdown": "Not applicable for HA resources."})
        if vm.ha_managed:
            return await self._ha_request(vm, user, "stopped")
        if overrule and self.tasks.get(vm.lock_holder, {}).get("type") == "qmshutdown":
            await self.kill_task(vm.lock_holder)

        async def body() -> None:
            self._check_lock(vm)
            set_power(vm, "stopped")

        return await self.task(vm.node, "qmstop", vm.vmid, user, body, vm=vm)

    @route("POST", VM + "/status/shutdown")
    async def _shut_down(self, values: Values, user: str) -> Any:
        vm = self.find(values["node"], values["vmid"])
        paused = _is_paused(vm)
        if paused and not values.get("forceStop"):
            raise PveError(500, "VM is paused - cannot shutdown")
        if vm.ha_managed:
            return await self._ha_request(vm, user, "stopped")

        async def body() -> Any:
            self._check_lock(vm)
            if paused:
                set_power(vm, "stopped")
            return await self._powerdown(vm, values) if vm.status == "running" else None

        return await self.task(vm.node, "qmshutdown", vm.vmid, user, body, vm=vm)

    @route("POST", VM + "/status/reboot")
    async def _reboot(self, values: Values, user: str) -> Any:
        vm = self.find(values["node"], values["vmid"])
        if _is_paused(vm):
            raise PveError(500, "VM is paused - cannot shutdown")
        self._need_running(vm)

        async def start_again() -> None:
            await self.pause(2)
            if self.quorate:
                await self._start(values, ROOT)

        async def body() -> None:
            self._check_lock(vm)
            await self._powerdown(vm, values)
            # The task ends here, and another process starts the VM.
            vm.restart = asyncio.create_task(start_again())

        return await self.task(vm.node, "qmreboot", vm.vmid, user, body, vm=vm)

    @route("POST", VM + "/agent/ping")
    async def _ping_agent(self, values: Values, _user: str) -> Values:
        await self._vm_with_agent(values)
        return {"result": {}}

    @route("GET", VM + "/agent/network-get-interfaces")
    async def _read_agent_interfaces(self, values: Values, _user: str) -> Values:
        vm = await self._vm_with_agent(values)
        if vm.agent is not None:
            return {"result": vm.agent}
        interfaces = [_interface("lo", "00:00:00:00:00:00", "127.0.0.1/8")]
        for key in filter(NIC.fullmatch, sorted(vm.config)):
            number = key.removeprefix("net")
            mac = vm.config[key].split(",")[0].partition("=")[2].lower()
            address = split_props(vm.config.get(f"ipconfig{number}", ""))[1].get("ip", "dhcp")
            cidr = address if "/" in address else dhcp_address(vm.vmid)
            interfaces.append(_interface(f"eth{number}", mac, cidr))
        return {"result": interfaces}

    async def _vm_with_agent(self, values: Values) -> Any:
        vm = self.find(values["node"], values["vmid"])
        first, options = split_props(vm.config.get("agent", "0"))
        if options.get("enabled", first) != "1":
            raise PveError(500, "No QEMU guest agent configured")
        if vm.status != "running":
            raise PveError(500, f"VM {vm.vmid} is not running")
        if vm.agent_hangs or _is_paused(vm):
            await self.pause(3)
            raise PveError(500, "QEMU guest agent is not running")
        return vm

    @route("GET", CONTAINER + "/interfaces")
    async def _read_container_interfaces(self, values: Values, user: str) -> Any:
        interfaces = await self._lxc_interfaces(user, values)
        for interface in interfaces or []:
            interface["hwaddr"] = interface["hardware-address"] = interface["hwaddr"].lower()
            if "inet" not in interface:
                interface["inet"] = dhcp_address(values["vmid"])
                address, prefix = interface["inet"].split("/")
                entry = {"ip-address-type": "inet", "ip-address": address, "prefix": prefix}
                interface["ip-addresses"].append(entry)
        return interfaces


def _is_paused(vm: Any) -> bool:
    return vm.qmpstatus in ("paused", "suspended", "prelaunch")


def _continue(vm: Any) -> None:
    if vm.qmpstatus == "prelaunch":
        set_power(vm, "running")
    vm.qmpstatus = "running"


def _interface(name: str, mac: str, cidr: str) -> Values:
    address, prefix = cidr.split("/")
    entry = {"ip-address": address, "ip-address-type": "ipv4", "prefix": int(prefix)}
    return {"name": name, "hardware-address": mac, "ip-addresses": [entry]}
