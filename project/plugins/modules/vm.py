"""The documentation of the action `tenure.pve.vm`. `make docs` writes it."""

DOCUMENTATION = r"""
module: vm
short_description: Manage Proxmox VE VMs, within their owner's rights and quota
version_added: 0.1.0
author: The tenure project
description:
- Creates, changes, starts, stops and deletes one VM, or a whole list of them
  in parallel.
- It checks ownership, quota and lease, records every change in the audit, and
  fails the task if the request is refused. A field that is left out is never
  changed.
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
    description: Applies the policy and changes nothing.
    support: full
  diff_mode:
    description: Shows each VM's fields before and after.
    support: full
seealso:
- module: tenure.pve.vm_info
options:
  state:
    description:
    - V(present) creates a VM, or changes one that exists. It never replaces one.
    - With V(absent), it is not an error if the caller has no such VM.
    type: str
    default: present
    choices:
    - present
    - started
    - stopped
    - restarted
    - absent
  wait:
    description: Wait until SSH answers on each running VM.
    type: bool
    default: false
    version_added: 0.2.0
  operation:
    description: The collection's own playbooks use this instead of O(state).
      Do not set it yourself.
    type: str
  vms:
    description: Several VMs, instead of O(name) and the other fields of a single
      VM. It may be empty.
    type: list
    elements: dict
    suboptions:
      name:
        description: The VM's name. An existing VM may be named by its VMID instead.
        type: str
      vmid:
        description: The VMID. A new VM gets a free one if this is not set.
        type: int
      image:
        description: One of the site's images.
        type: str
      size:
        description: One of the site's sizes.
        type: str
      cores:
        description: CPU cores in each socket.
        type: int
      sockets:
        description: CPU sockets.
        type: int
      vcpus:
        description: How many of the CPUs are plugged in.
        type: int
      memory:
        description: Memory, such as V(4G). A bare number is MiB.
        type: raw
      balloon:
        description: The minimum memory with ballooning, such as V(1G).
        type: raw
      disk:
        description: The boot disk, such as V(40G). A bare number is GiB.
        type: raw
      disks:
        description: Extra disks. Each is a size, or has C(size), C(storage),
          C(bus) and C(cache).
        elements: raw
        type: list
      network:
        description: One of the site's networks.
        type: str
      ip:
        description: An address, or V(dhcp). A new VM gets a free one from its
          network's range if this is not set.
        type: str
      gateway:
        description: The gateway to use instead of the network's. Only for admins.
        type: str
      firewall:
        description: Turn Proxmox's firewall on for the network device.
        type: bool
      nameserver:
        description: DNS servers.
        type: list
        elements: str
      searchdomain:
        description: DNS search domains.
        type: list
        elements: str
      node:
        description: The node for a new VM.
        type: str
      storage:
        description: The storage for a new VM's disks.
        type: str
      full:
        description: Make a full clone instead of a linked clone.
        type: bool
      user:
        description: The user account that cloud-init creates.
        type: str
      ssh_keys:
        description: Public keys for that login.
        type: list
        elements: str
      password:
        description: That login's password. Set C(no_log) on the task.
        type: str
      password_file:
        description: A file on the controller that holds the password. Refused
          under AWX.
        type: path
      generate_password:
        description: Set a random password, and return it once. Set C(no_log)
          on the task. Refused under AWX.
        version_added: 0.2.0
        type: bool
      agent:
        description: Enable the QEMU guest agent.
        type: bool
      boot:
        description: The boot order, such as V(order=scsi0;net0).
        type: str
      vga:
        description: The display, such as V(std) or V(serial0).
        type: str
      onboot:
        description: Start the VM when its node starts.
        type: bool
      tags:
        description: Tags in Proxmox.
        type: list
        elements: str
      notes:
        description: Free text for the VM's notes.
        type: str
      meta:
        description: Metadata for the inventory, such as C(service).
        type: dict
      lease:
        description: How long a new VM lives, such as V(30d). An existing VM keeps
          its lease, with a warning.
        type: str
      team:
        description: The team that shares the VM, or V(none).
        type: str
      power:
        description: Whether the VM should be running.
        type: str
        choices:
        - running
        - stopped
      provision:
        description: The site's provisioning steps to run on a new VM.
        type: list
        elements: str
      owner:
        description: Another user as the owner. Only for admins and managers.
          Refused under AWX.
        type: str
      options:
        description: Raw keys of Proxmox's configuration. Only for admins.
        type: dict
  force:
    description: With V(stopped), force stop without a clean shutdown.
    type: bool
    default: false
  now:
    description: With V(absent), destroy the VM at once, even if the site has
      a trash.
    version_added: 0.2.0
    type: bool
    default: false
  restart:
    description: With V(present), restart a running VM if a change needs it.
    type: bool
    default: true
  timeout:
    description: Seconds that a clean shutdown may take before a force stop. If
      not set, 60.
    type: int
  ssh_timeout:
    description: Seconds that a VM may take to answer SSH. If not set, 300.
    version_added: 0.2.0
    type: int
  name:
    description: The VM's name. An existing VM may be named by its VMID instead.
    type: str
    version_added: 0.2.0
  vmid:
    description: The VMID. A new VM gets a free one if this is not set.
    type: int
    version_added: 0.2.0
  image:
    description: One of the site's images.
    type: str
    version_added: 0.2.0
  size:
    description: One of the site's sizes.
    type: str
    version_added: 0.2.0
  cores:
    description: CPU cores in each socket.
    type: int
    version_added: 0.2.0
  sockets:
    description: CPU sockets.
    type: int
    version_added: 0.2.0
  vcpus:
    description: How many of the CPUs are plugged in.
    type: int
    version_added: 0.2.0
  memory:
    description: Memory, such as V(4G). A bare number is MiB.
    type: raw
    version_added: 0.2.0
  balloon:
    description: The minimum memory with ballooning, such as V(1G).
    type: raw
    version_added: 0.2.0
  disk:
    description: The boot disk, such as V(40G). A bare number is GiB.
    type: raw
    version_added: 0.2.0
  disks:
    description: Extra disks. Each is a size, or has C(size), C(storage), C(bus)
      and C(cache).
    elements: raw
    type: list
    version_added: 0.2.0
  network:
    description: One of the site's networks.
    type: str
    version_added: 0.2.0
  ip:
    description: An address, or V(dhcp). A new VM gets a free one from its network's
      range if this is not set.
    type: str
    version_added: 0.2.0
  gateway:
    description: The gateway to use instead of the network's. Only for admins.
    type: str
    version_added: 0.2.0
  firewall:
    description: Turn Proxmox's firewall on for the network device.
    type: bool
    version_added: 0.2.0
  nameserver:
    description: DNS servers.
    type: list
    elements: str
    version_added: 0.2.0
  searchdomain:
    description: DNS search domains.
    type: list
    elements: str
    version_added: 0.2.0
  node:
    description: The node for a new VM.
    type: str
    version_added: 0.2.0
  storage:
    description: The storage for a new VM's disks.
    type: str
    version_added: 0.2.0
  full:
    description: Make a full clone instead of a linked clone.
    type: bool
    version_added: 0.2.0
  user:
    description: The user account that cloud-init creates.
    type: str
    version_added: 0.2.0
  ssh_keys:
    description: Public keys for that login.
    type: list
    elements: str
    version_added: 0.2.0
  password:
    description: That login's password. Set C(no_log) on the task.
    type: str
    version_added: 0.2.0
  password_file:
    description: A file on the controller that holds the password. Refused under
      AWX.
    type: path
    version_added: 0.2.0
  generate_password:
    description: Set a random password, and return it once. Set C(no_log) on the
      task. Refused under AWX.
    version_added: 0.2.0
    type: bool
  agent:
    description: Enable the QEMU guest agent.
    type: bool
    version_added: 0.2.0
  boot:
    description: The boot order, such as V(order=scsi0;net0).
    type: str
    version_added: 0.2.0
  vga:
    description: The display, such as V(std) or V(serial0).
    type: str
    version_added: 0.2.0
  onboot:
    description: Start the VM when its node starts.
    type: bool
    version_added: 0.2.0
  tags:
    description: Tags in Proxmox.
    type: list
    elements: str
    version_added: 0.2.0
  notes:
    description: Free text for the VM's notes.
    type: str
    version_added: 0.2.0
  meta:
    description: Metadata for the inventory, such as C(service).
    type: dict
    version_added: 0.2.0
  lease:
    description: How long a new VM lives, such as V(30d). An existing VM keeps
      its lease, with a warning.
    type: str
    version_added: 0.2.0
  team:
    description: The team that shares the VM, or V(none).
    type: str
    version_added: 0.2.0
  power:
    description: Whether the VM should be running.
    type: str
    choices:
    - running
    - stopped
    version_added: 0.2.0
  provision:
    description: The site's provisioning steps to run on a new VM.
    type: list
    elements: str
    version_added: 0.2.0
  owner:
    description: Another user as the owner. Only for admins and managers. Refused
      under AWX.
    type: str
    version_added: 0.2.0
  options:
    description: Raw keys of Proxmox's configuration. Only for admins.
    type: dict
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Create a web server, and wait until SSH answers
  tenure.pve.vm:
    name: web1
    image: debian-13
    size: small
    wait: true
  register: web

- name: Create two more
  tenure.pve.vm:
    vms:
      - {name: web2, image: debian-13, size: small}
      - {name: web3, image: debian-13, cores: 2, memory: 4G}

- name: Delete one of them
  tenure.pve.vm:
    name: web3
    state: absent
"""

RETURN = r"""
job:
  description: The job's ID in the ledger, or null if none was recorded.
  type: str
  returned: always
stats:
  description: What the collection's playbooks pass to M(ansible.builtin.set_stats).
  type: dict
  returned: with O(operation)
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
