"""How to make a first template, from Debian's cloud image."""

import shlex

from tenure.proxmox.guest import Guest, GuestRef

NAME = "debian-13"
FIRST_VMID = 9000
_FILE = "debian-13-genericcloud-amd64.qcow2"
_SOURCE = f"https://cloud.debian.org/images/cloud/trixie/latest/{_FILE}"


def planned_template(vmid: int, storage: str, bridge: str) -> Guest:
    config = {
        "name": NAME,
        "ostype": "l26",
        "memory": "1024",
        "cpu": "x86-64-v2-AES",
        "agent": "1",
        # Debian's cloud image does not boot without a serial port.
        "serial0": "socket",
        "net0": f"virtio,bridge={bridge}",
        "scsihw": "virtio-scsi-single",
        # A raw file has no snapshots. A storage without qcow2 warns, and uses its own format.
        "scsi0": f"{storage}:0,import-from=/var/tmp/{_FILE},format=qcow2",
        "ide2": f"{storage}:cloudinit",
        "boot": "order=scsi0",
    }
    return Guest(GuestRef("", "qemu", vmid), config)


def qm_lines(template: Guest) -> list[str]:
    vmid = template.ref.vmid
    options = " ".join(f"--{key} {shlex.quote(value)}" for key, value in template.config.items())
    return [
        f"wget -P /var/tmp {_SOURCE}",
        "# The next two lines add the guest agent. Only a VM on DHCP needs it.",
        "apt-get install -y libguestfs-tools",
        f"virt-customize -a /var/tmp/{_FILE} --install qemu-guest-agent --truncate /etc/machine-id",
        f"qm create {vmid} {options}",
        f"qm disk resize {vmid} scsi0 8G",
        f"qm template {vmid}",
    ]
