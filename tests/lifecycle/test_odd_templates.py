"""Templates built from odd but legal parts. Each gives the VM that was asked for, or no write."""

import random
from urllib.parse import unquote

from tenure.proxmox.guest import Guest, GuestRef
from tests.support.lab import public_key

TEMPLATES = 40
STORAGES = {"nas": "nfs", "folder": "dir", "thick": "lvm", "appliance": "vendor"}
DISK_SLOTS = ("scsi0", "scsi1", "scsi13", "virtio0", "virtio5", "sata0", "sata5", "ide0")
# Each part that no token can clone, and the words that its refusal must have.
UNUSABLE = {
    "does not have": {"sata3": "local:iso/gone.iso,media=cdrom"},
    "physical CD drive": {"sata3": "cdrom,media=cdrom"},
    "only root may clone": {"hostpci0": "0000:01:00.0"},
    "only clone disks that are on a storage": {"virtio9": "/dev/sdb,size=1G"},
}


def odd_template(rng):
    """Return its configuration, its boot disk, and the cause for which it must be refused."""

    def storage():
        return rng.choice([home, home, home, *homes])

    homes = [*STORAGES, "ceph", "local-lvm"]
    home, slots = rng.choice(homes), rng.sample(DISK_SLOTS, rng.randint(1, 3))
    config = {slot: f"{storage()}:{rng.randint(1, 4)}" for slot in slots}
    config |= {"net0": None, "agent": 1, "sockets": rng.choice([1, 2])}
    config |= rng.choice([{"boot": f"order={slots[0]}"}, {"boot": "c", "bootdisk": slots[0]}])
    config |= rng.choice([{}, {"machine": "q35"}, {"arch": "aarch64", "bios": "ovmf"}])
    config |= rng.choice([{}, {"bios": "ovmf", "efidisk0": f"{home}:1"}])
    config |= rng.choice([{}, {}, {"tpmstate0": f"{home}:1,version=v2.0"}])
    config |= rng.choice(
        [{}, {"ide1": "none,media=cdrom"}, {"ide3": "local:iso/rocky-10.iso,media=cdrom"}]
    )
    config |= rng.choice([{}, {"protection": 1}, {"balloon": 512}, {"serial0": "socket"}])
    if slot := rng.choice([None, "ide2", "scsi30", "sata1"]):
        config[slot] = f"{storage()}:cloudinit"
    for number in rng.sample([0, 1, 2, 10], rng.randint(0, 3)):
        tag = rng.choice(["", ",tag=30", ",tag=31", ",firewall=1"])
        config[f"net{number}"] = f"{rng.choice(['virtio', 'e1000'])},bridge=vmbr0{tag}"
        config[f"ipconfig{number}"] = rng.choice([None, "ip=dhcp", "ip=127.9.0.9/24"])
    cause = rng.choice(list(UNUSABLE)) if rng.random() < 0.15 else None
    return config | UNUSABLE.get(cause, {}), slots[0], cause


def test_each_template_gives_its_vm_or_is_refused_and_doctor_knows_which(lab):
    rng, cluster, cases = random.Random(11), lab.cluster, {}
    for name, plugin in STORAGES.items():
        cluster.add_storage(name, plugin, shared=plugin == "nfs")
        cluster.grant(f"/storage/{name}", "Datastore.AllocateSpace", "Datastore.Audit")
    for vmid in range(9100, 9100 + TEMPLATES):
        config, _, _ = cases[vmid] = odd_template(rng)
        cluster.add_vm(vmid, f"t{vmid}", template=True, **config)
        cluster.grant(f"/vms/{vmid}", "VM.Audit", "VM.Clone")
    lab.set_site(images={f"t{vmid}": {"template": vmid} for vmid in cases})
    checks = lab.cli("doctor", "--json").json["checks"]
    failed = {check["message"].split(":")[0] for check in checks if check["status"] == "failed"}

    for vmid, (config, boot_slot, cause) in cases.items():
        name, writes = f"vm{vmid}", len(cluster.writes)
        request = {"name": name, "image": f"t{vmid}", "cores": 2, "memory": 384, "disk": "6G"}
        report = lab.run("bob", "create", request | {"disks": ["1G"]})

        assert (f"t{vmid}" in failed) == bool(report.error) == bool(cause), (config, report.error)
        if cause:
            assert (cause in report.error["message"], len(cluster.writes)) == (True, writes)
        else:
            check_vm(lab, name, config, boot_slot)

    assert 0.8 * TEMPLATES <= len(lab.rows()) == len(lab.guests()) < TEMPLATES


def check_vm(lab, name, template, boot_slot):
    row, made = lab.row(name), lab.guest(name)
    config = made.config
    first = min((n for n in (0, 1, 2, 10) if template.get(f"net{n}")), default=0)
    assert f"ip={row.ip}/24" in config[f"ipconfig{first}"]
    assert ("tag=60" in config[f"net{first}"], made.status) == (True, "running")
    assert ("tag=31" in str(config), "127.9.0.9" in str(config)) == (False, False)
    assert unquote(config["sshkeys"]).strip() == public_key("bob")
    (drive,) = [slot for slot, value in config.items() if "-cloudinit" in str(value)]
    assert template.get(drive) or drive.startswith("scsi") == ("bios" in template)
    others = sum(
        int(template[s].split(":")[1]) for s in template if s in DISK_SLOTS and s != boot_slot
    )
    guest = Guest(GuestRef(made.node, "qemu", made.vmid), config)
    assert (guest.disks[boot_slot].size_mib, guest.memory_mib, guest.cores) == (6144, 384, 2)
    assert row.disk_mib == guest.disk_mib == (6 + 1 + others) * 1024
    assert (row.cores, row.memory_mib) == (2 * template["sockets"], 384)
