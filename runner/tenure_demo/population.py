"""The standard cluster: three nodes, two templates and a least-privilege token."""

import json

from tenure_demo.control.admin import Admin
from tenure_demo.standin.access import AGENT_PRIVILEGE

NODES = ("pve1", "pve2", "pve3")
POOL = "tenure"
FIRST_FILLER = 10000

_TEMPLATES = {9000: ("debian-13", "ceph"), 9001: ("debian-local", "local-lvm")}
_CONFIG_AREAS = ("HWType", "Options", "CPU", "Memory", "Disk", "CDROM", "Network", "Cloudinit")
_GUEST_PRIVILEGES = (
    *("VM.Allocate", "VM.Audit", "VM.PowerMgmt", "VM.Snapshot", "Pool.Audit"),
    *("VM.Console", "VM.Clone"),
    *(f"VM.Config.{area}" for area in _CONFIG_AREAS),
)


def add_standard_population(admin: Admin) -> None:
    for node in NODES:
        admin.add_node(node)
    admin.add_storage("local", "dir", "iso,vztmpl,backup", size_gib=100)
    admin.add_storage("local-lvm", "lvmthin")
    admin.add_storage("ceph", "rbd", shared=True, size_gib=65536)
    admin.add_file("local:iso/rocky-10.iso")
    admin.add_file("local:vztmpl/alpine.tar.xz")
    admin.add_pool(POOL)
    for vmid, (name, storage) in _TEMPLATES.items():
        admin.add_vm(
            vmid,
            name,
            template=True,
            memory=1024,
            scsi0=f"{storage}:4",
            ide2=f"{storage}:cloudinit",
            boot="order=scsi0",
        )


def grant_least_privilege(admin: Admin, version: int) -> None:
    admin.grant(f"/pool/{POOL}", *_GUEST_PRIVILEGES, AGENT_PRIVILEGE[version])
    for vmid in _TEMPLATES:
        admin.grant(f"/vms/{vmid}", "VM.Audit", "VM.Clone")
    for storage in ("local", "local-lvm", "ceph"):
        admin.grant(f"/storage/{storage}", "Datastore.AllocateSpace", "Datastore.Audit")
    admin.grant("/sdn/zones/localnetwork/vmbr0", "SDN.Use")
    admin.grant("/vms", "VM.Audit")
    admin.grant("/nodes", "Sys.Audit")


def add_fillers(admin: Admin, count: int) -> None:
    """Running guests that tenure did not make, each with an address and inventory metadata."""
    for n in range(count):
        vmid = FIRST_FILLER + n
        metadata = {"service": f"service{n % 20}", "instance": "prod" if n % 3 else "dev"}
        admin.add_vm(
            vmid,
            f"filler-{n}",
            node=NODES[n % len(NODES)],
            status="running",
            memory=64,
            scsi0=f"ceph:vm-{vmid}-disk-0,size=4G",
            boot="order=scsi0",
            ipconfig0=f"ip=127.64.{n // 250}.{n % 250 + 1}/16",
            description=f"```ansible\n{json.dumps(metadata)}\n```",
        )
