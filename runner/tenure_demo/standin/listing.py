"""What the cluster says about itself: guests, nodes and bridges, with the listing's lag."""

import asyncio
import secrets
import uuid
from typing import Any

from tenure_demo.standin.base import GIB, NODE, VM, Base, Values, kind_of, name_of, route

_VERSIONS = {8: "8.2.4", 9: "9.1.1"}
_HOST_MEMORY = 2 * GIB
_HOST_CORES = 16
_COUNTERS = ("cpu", "mem", "netin", "netout", "diskread", "diskwrite")


def new_fingerprint() -> str:
    return secrets.token_bytes(32).hex(":").upper()


class Listing(Base):
    def __init__(self) -> None:
        super().__init__()
        self.ca_fingerprint, self.ca_is_readable = new_fingerprint(), True
        self._reported: dict[int, Values] = {}
        self._next_report: asyncio.TimerHandle | None = None

    def report_statistics(self) -> None:
        """Do what pvestatd does every ten seconds. A dead node's last report stays."""
        if self._next_report:
            self._next_report.cancel()
        if lag := self.settings.listing_lag:
            self._reported = {
                guest.vmid: self._statistics(guest) or self._reported.get(guest.vmid, {})
                for guest in self._guests()
            }
            self._next_report = asyncio.get_running_loop().call_later(lag, self.report_statistics)

    def _statistics(self, guest: Any) -> Values:
        if not self.nodes[guest.node]["online"]:
            return {}
        if kind_of(guest) == "qemu":
            usage: Values = self._vm_usage(guest)
        else:
            usage = {"maxcpu": self._cpus(guest), "maxmem": self._maxmem(guest)}
            usage |= {"maxdisk": self._maxdisk(guest), "uptime": self._uptime(guest)}
            usage |= dict.fromkeys(_COUNTERS, 0) | guest.stats
        name = name_of(guest) or f"VM {guest.vmid}"
        # Unlike `status/current`, the listing has QEMU's own word, such as "paused", as `status`.
        status = guest.qmpstatus if kind_of(guest) == "qemu" else guest.status
        return usage | {"name": name, "status": status, "template": int(guest.template)}

    @staticmethod
    def _cpus(container: Any) -> Any:
        """A container without a limit may use all of its node's cores."""
        limit = float(container.config.get("cpulimit", 0))
        return container.config.get("cores") or (limit if limit % 1 else int(limit)) or _HOST_CORES

    def _guest_row(self, guest: Any, visible_pools: set[str]) -> Values:
        row = {"id": guest.guest, "type": kind_of(guest), "vmid": guest.vmid, "node": guest.node}
        optional = {
            "tags": guest.config.get("tags"),
            "lock": guest.lock,
            "pool": guest.pool if guest.pool in visible_pools else None,
            "hastate": guest.ha_state,
        }
        row |= {key: value for key, value in optional.items() if value}
        lagging = self.settings.listing_lag
        statistics = self._reported.get(guest.vmid) if lagging else self._statistics(guest)
        return row | (statistics or {"status": "unknown"})

    def _node_row(self, node: str, user: str) -> Values:
        state = self.nodes[node]
        row: Values = {"id": f"node/{node}", "type": "node", "node": node, "level": ""}
        row["status"] = "online" if state["online"] else "offline"
        if state["online"] and self.allowed(user, f"/nodes/{node}", "Sys.Audit"):
            running = [g for g in self._guests() if g.node == node and g.status == "running"]
            used = _HOST_MEMORY + sum(_memory(guest) for guest in running)
            total = state.get("memory", 64 * GIB)
            row |= {"maxmem": total, "mem": min(used, total), "maxcpu": _HOST_CORES, "cpu": 0.02}
            row |= {"maxdisk": 100 * GIB, "disk": 4 * GIB, "uptime": 3600}
        return row

    def _members(self, pool: str, kind: str | None) -> list[Values]:
        """A pool lists its guests as the cluster does, lag included."""
        return [
            self._guest_row(self.guest(row["vmid"]), set()) if "vmid" in row else row
            for row in super()._members(pool, kind)
        ]

    def _visible(self, guests: list[Any], user: str) -> list[Any]:
        return [guest for guest in guests if self.allowed(user, f"/vms/{guest.vmid}", "VM.Audit")]

    @route("GET", "/cluster/resources")
    async def _list_resources(self, values: Values, user: str) -> list[Values]:
        wanted, rows = values.get("type"), []
        pools = {pool for pool in self.pools if self.allowed(user, f"/pool/{pool}", "Pool.Audit")}
        if wanted is None:
            rows += [{"id": f"/pool/{pool}", "type": "pool", "pool": pool} for pool in pools]
        if wanted in (None, "vm"):
            rows += [self._guest_row(guest, pools) for guest in self._visible(self._guests(), user)]
        if wanted in (None, "node"):
            rows += await self._list_nodes(values, user)
        if wanted in (None, "storage"):
            for name, store in self.storages.items():
                if self.allowed(user, f"/storage/{name}", "Datastore.Audit"):
                    total, used, _ = self._space(store)
                    rows += [
                        self._storage_resource(node, name) | {"maxdisk": total, "disk": used}
                        for node in self._storage_nodes(name)
                    ]
        return rows

    @route("GET", "/nodes")
    async def _list_nodes(self, _values: Values, user: str) -> list[Values]:
        return [self._node_row(node, user) for node in self.nodes]

    @route("GET", "/cluster/status")
    async def _read_cluster_status(self, _values: Values, _user: str) -> list[Values]:
        cluster = {"type": "cluster", "id": "cluster", "name": self.cluster_name, "version": 1}
        cluster |= {"nodes": len(self.nodes), "quorate": int(self.quorate)}
        return [cluster] + [
            {"type": "node", "id": f"node/{node}", "name": node, "nodeid": number, "level": ""}
            | {"ip": f"127.0.1.{number}", "online": int(state["online"]), "local": int(number == 1)}
            for number, (node, state) in enumerate(self.nodes.items(), 1)
        ]

    @route("GET", "/version")
    async def _read_version(self, _values: Values, _user: str) -> Values:
        version = _VERSIONS[self.settings.version]
        return {"version": version, "release": version.rpartition(".")[0], "repoid": "0" * 16}

    @route("GET", NODE + "/time")
    async def _read_time(self, _values: Values, _user: str) -> Values:
        return {"time": self.now(), "localtime": self.now(), "timezone": "UTC"}

    @route("GET", NODE + "/certificates/info")
    async def _list_certificates(self, values: Values, _user: str) -> list[Values]:
        unit = uuid.uuid5(uuid.NAMESPACE_OID, self.ca_fingerprint)
        issuer = f"/CN=Proxmox Virtual Environment/OU={unit}/O=PVE Cluster Manager CA"
        ca = {"filename": "pve-root-ca.pem", "fingerprint": self.ca_fingerprint, "subject": issuer}
        # A node's own certificate can be renewed at any time, so it never identifies a cluster.
        own = {"filename": "pve-ssl.pem", "fingerprint": new_fingerprint()}
        own["subject"] = f"/OU=PVE Cluster Node/O=Proxmox Virtual Environment/CN={values['node']}"
        return [row | {"issuer": issuer} for row in ([ca, own] if self.ca_is_readable else [own])]

    @route("GET", NODE + "/network")
    async def _list_network(self, values: Values, user: str) -> list[Values]:
        address = f"127.0.1.{list(self.nodes).index(values['node']) + 1}"
        rows: list[Values] = [{"iface": "eno1", "type": "eth", "method": "manual"}]
        for bridge in sorted(self.bridges):
            held = self.privileges(user, f"/sdn/zones/localnetwork/{bridge}")
            if held.keys() & {"SDN.Use", "SDN.Audit", "SDN.Allocate"}:
                row = {"iface": bridge, "type": "bridge", "bridge_vlan_aware": 1}
                if bridge == "vmbr0":
                    row |= {"method": "static", "address": address, "cidr": f"{address}/24"}
                rows.append({"method": "manual"} | row)
        wanted = values.get("type", "").removeprefix("any_").removeprefix("local_")
        common = {"active": 1, "autostart": 1, "families": ["inet"]}
        return [row | common for row in rows if wanted in ("", row["type"])]

    @route("GET", NODE + "/qemu")
    async def _list_vms(self, values: Values, user: str) -> list[Values]:
        here = [vm for vm in self.vms if vm.node == values["node"]]
        brief = not values.get("full")
        return [self._live_status(vm, listing=brief) for vm in self._visible(here, user)]

    @route("GET", VM + "/status/current")
    async def _read_status(self, values: Values, _user: str) -> Values:
        return self._live_status(self.find(values["node"], values["vmid"]), listing=False)

    def _live_status(self, vm: Any, listing: bool) -> Values:
        status: Values = self._vm_status(vm, listing)
        return status | {"name": name_of(vm) or f"VM {vm.vmid}"}


def _memory(guest: Any) -> int:
    return int(str(guest.config.get("memory", 512)).rpartition("=")[2]) * 1024**2
