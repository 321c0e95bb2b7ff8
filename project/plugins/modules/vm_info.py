"""The documentation of the action `tenure.pve.vm_info`. `make docs` writes it."""

DOCUMENTATION = r"""
module: vm_info
short_description: Read the caller's Proxmox VE VMs
version_added: 0.2.0
author: The tenure project
description:
- Returns the VMs that C(tenure list) shows, or one VM as C(tenure show) does.
- It runs on the controller and needs no connection. The cluster, its secrets
  and the policy come from the site file that E(TENURE_CONFIG) names, never from
  variables.
- The caller is the account that runs Ansible, or the person who launched the
  job in AWX. Inside tenure's image it is the name in E(TENURE_IDENTITY).
requirements:
- The Python package tenure, of the same version as this collection, in Ansible's
  own Python
attributes:
  check_mode:
    description: It only reads.
    support: full
  diff_mode:
    description: It only reads.
    support: N/A
seealso:
- module: tenure.pve.vm
options:
  name:
    description: The name or VMID of one VM, which may be in the trash. If the
      caller has no such VM, RV(vms) is empty.
    type: str
  all:
    description: Return everyone's VMs. Only for admins.
    type: bool
    default: false
  owner:
    description: Only this user's VMs.
    type: str
  team:
    description: Only this team's VMs.
    type: str
  tag:
    description: Only VMs with this tag.
    type: str
  batch:
    description: Only the VMs of this batch.
    type: str
  state:
    description: Only VMs in this state, such as V(running), V(stopped), V(expired)
      or V(trashed).
    type: str
  expiring:
    description: Only VMs whose lease has ended or will end soon.
    type: bool
    default: false
  node:
    description: Only VMs on this node.
    type: str
  image:
    description: Only VMs made from this image.
    type: str
"""

EXAMPLES = r"""
- name: Read my running web servers
  tenure.pve.vm_info:
    tag: web
    state: running
  register: web

- name: Read one VM
  tenure.pve.vm_info:
    name: db1
  register: db
"""

RETURN = r"""
status:
  description: V(ok), V(failed), V(invalid) or V(refused).
  type: str
  returned: always
error:
  description: C(code), C(message) and C(hint), or null.
  type: dict
  returned: always
vms:
  description: One entry for each VM, as C(tenure --json) prints it.
  type: list
  elements: dict
  returned: always
  sample:
  - name: web1
    vmid: 8000
    ip: 192.0.2.50
    state: active
    power: running
  contains:
    name:
      description: The VM's name.
      type: str
      returned: always
    vmid:
      description: Its VMID.
      type: int
      returned: always
    node:
      description: The node that it is on.
      type: str
      returned: always
    kind:
      description: V(qemu) or V(lxc).
      type: str
      returned: always
    owner:
      description: Its owner.
      type: str
      returned: always
    team:
      description: Its team, or null.
      type: str
      returned: always
    state:
      description: Its state in the ledger, such as V(active), V(expired), V(trashed)
        or V(deleted).
      type: str
      returned: always
    power:
      description: Such as V(running), V(stopped) or V(unknown).
      type: str
      returned: always
    ip:
      description: Its address, or null if that is not known.
      type: str
      returned: always
    cores:
      description: Its CPU cores.
      type: int
      returned: always
    memory_mib:
      description: Its memory in MiB.
      type: int
      returned: always
    disk_gib:
      description: The size of its disks in GiB.
      type: float
      returned: always
    expires:
      description: The end of its lease in UTC, or null.
      type: str
      returned: always
    image:
      description: The image that it was made from, or null.
      type: str
      returned: always
    network:
      description: Its network, or null.
      type: str
      returned: always
    managed_team:
      description: The team whose managers created it, or null.
      type: str
      returned: always
    batch:
      description: Its batch, or null.
      type: str
      returned: always
    login:
      description: The login for SSH, or null.
      type: str
      returned: always
    ssh_port:
      description: The port for SSH.
      type: int
      returned: always
    action:
      description: What the job did to it, such as V(create), or null.
      type: str
      returned: always
    changes:
      description: The old and the new value of each field that changed.
      type: dict
      returned: always
    restart:
      description: Whether the change restarts it.
      type: bool
      returned: always
    warnings:
      description: Warnings about this VM.
      type: list
      elements: str
      returned: always
    error:
      description: C(code), C(message) and C(hint), or null.
      type: dict
      returned: always
    steps:
      description: The outcome of each step.
      returned: after provisioning
      type: dict
    provision_job:
      description: The ID of the job that ran the steps.
      returned: after provisioning
      type: str
    earliest_deletion:
      description: When a VM that is trashed or expired may be destroyed, or null.
      type: str
      returned: always
    offered_to:
      description: The user to whom it is offered, or null.
      type: str
      returned: always
    shared_with:
      description: The users with whom it is shared.
      type: list
      elements: str
      returned: always
    password:
      description: The login's new password.
      returned: when a password was generated
      type: str
    tags:
      description: Its tags.
      returned: when one VM is read by name
      type: list
      elements: str
    notes:
      description: Its notes.
      returned: when one VM is read by name
      type: str
    meta:
      description: Its metadata.
      returned: when one VM is read by name
      type: dict
    disks:
      description: The size of each disk in GiB, by slot.
      returned: when one VM is read by name
      type: dict
    protected:
      description: Whether Proxmox protects it from deletion.
      returned: when one VM is read by name
      type: bool
    template:
      description: The template that it came from.
      returned: when one VM is read by name
      type: int
    usage:
      description: Its uptime, and its use of CPU, memory and network.
      returned: when one VM is read by name
      type: dict
    console:
      description: The address of its console in Proxmox.
      returned: for a VM from an ISO
      type: str
"""
