"""What every front says in the same way about a VM."""

import re
import shlex

from tenure.lifecycle.result import VmInfo


def state_of(vm: VmInfo) -> str:
    """One word: the power of an active VM, and the state of any other."""
    return vm.power if vm.state == "active" else vm.state


def ssh_line(vm: VmInfo) -> str | None:
    """People paste it into a shell, and a login that was set in Proxmox can be any text."""
    if not vm.ip:
        return None
    port = ["-p", str(vm.ssh_port)] if vm.ssh_port != 22 else []
    return shlex.join(["ssh", *port, f"{vm.login}@{vm.ip}" if vm.login else vm.ip])


def is_disk(field: str) -> bool:
    """Whether a key of `VmInfo.changes` names a disk. A number there is its size in GiB."""
    return bool(re.fullmatch(r"disk|(scsi|virtio|sata)\d+", field))
