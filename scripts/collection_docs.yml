---
# The words of the collection's documentation. Run `make docs` after a change here or to a model.
vm:
  page:
    short_description: Manage Proxmox VE VMs, within their owner's rights and quota
    version_added: 0.1.0
    author: &author The tenure project
    description:
      - Creates, changes, starts, stops and deletes one VM, or a whole list of them in parallel.
      - It checks ownership, quota and lease, records every change in the audit, and fails the task
        if the request is refused. A field that is left out is never changed.
      - &where It runs on the controller and needs no connection. The cluster, its secrets and the
        policy come from the site file that E(TENURE_CONFIG) names, never from variables.
      - &who The caller is the account that runs Ansible, or the person who launched the job in AWX.
        Inside tenure's image it is the name in E(TENURE_IDENTITY).
    requirements: &requirements
      - The Python package tenure, of the same version as this collection, in Ansible's own Python
    attributes:
      check_mode: {description: Applies the policy and changes nothing., support: full}
      diff_mode: {description: Shows each VM's fields before and after., support: full}
    seealso: [{module: tenure.pve.vm_info}]
  options:
    state:
      description:
        - V(present) creates a VM, or changes one that exists. It never replaces one.
        - With V(absent), it is not an error if the caller has no such VM.
      type: str
      default: present
    wait:
      description: Wait until SSH answers on each running VM.
      type: bool
      default: false
      version_added: 0.2.0
    operation:
      description: The collection's own playbooks use this instead of O(state). Do not set it yourself.
      type: str
  examples: |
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
  returned:
    job:
      description: The job's ID in the ledger, or null if none was recorded.
      type: str
      returned: always
    stats:
      description: What the collection's playbooks pass to M(ansible.builtin.set_stats).
      type: dict
      returned: with O(operation)

vm_info:
  page:
    short_description: Read the caller's Proxmox VE VMs
    version_added: 0.2.0
    author: *author
    description:
      - Returns the VMs that C(tenure list) shows, or one VM as C(tenure show) does.
      - *where
      - *who
    requirements: *requirements
    attributes:
      check_mode: {description: It only reads., support: full}
      diff_mode: {description: It only reads., support: N/A}
    seealso: [{module: tenure.pve.vm}]
  options:
    name: The name or VMID of one VM, which may be in the trash. If the caller has no such VM, RV(vms) is empty.
    all: Return everyone's VMs. Only for admins.
    owner: Only this user's VMs.
    team: Only this team's VMs.
    tag: Only VMs with this tag.
    batch: Only the VMs of this batch.
    state: Only VMs in this state, such as V(running), V(stopped), V(expired) or V(trashed).
    expiring: Only VMs whose lease has ended or will end soon.
    node: Only VMs on this node.
    image: Only VMs made from this image.
  examples: |
    - name: Read my running web servers
      tenure.pve.vm_info:
        tag: web
        state: running
      register: web

    - name: Read one VM
      tenure.pve.vm_info:
        name: db1
      register: db

# JobRequest
job:
  vms: Several VMs, instead of O(name) and the other fields of a single VM. It may be empty.
  force: With V(stopped), force stop without a clean shutdown.
  now:
    description: With V(absent), destroy the VM at once, even if the site has a trash.
    version_added: 0.2.0
  restart: With V(present), restart a running VM if a change needs it.
  timeout: Seconds that a clean shutdown may take before a force stop. If not set, 60.
  ssh_timeout:
    description: Seconds that a VM may take to answer SSH. If not set, 300.
    version_added: 0.2.0

# VmRequest
request:
  name: The VM's name. An existing VM may be named by its VMID instead.
  vmid: The VMID. A new VM gets a free one if this is not set.
  image: One of the site's images.
  size: One of the site's sizes.
  cores: CPU cores in each socket.
  sockets: CPU sockets.
  vcpus: How many of the CPUs are plugged in.
  memory: {description: "Memory, such as V(4G). A bare number is MiB.", type: raw}
  balloon: {description: "The minimum memory with ballooning, such as V(1G).", type: raw}
  disk: {description: "The boot disk, such as V(40G). A bare number is GiB.", type: raw}
  disks:
    description: Extra disks. Each is a size, or has C(size), C(storage), C(bus) and C(cache).
    elements: raw
  network: One of the site's networks.
  ip: An address, or V(dhcp). A new VM gets a free one from its network's range if this is not set.
  gateway: The gateway to use instead of the network's. Only for admins.
  firewall: Turn Proxmox's firewall on for the network device.
  nameserver: DNS servers.
  searchdomain: DNS search domains.
  node: The node for a new VM.
  storage: The storage for a new VM's disks.
  full: Make a full clone instead of a linked clone.
  user: The user account that cloud-init creates.
  ssh_keys: Public keys for that login.
  password: That login's password. Set C(no_log) on the task.
  password_file: A file on the controller that holds the password. Refused under AWX.
  generate_password:
    description: Set a random password, and return it once. Set C(no_log) on the task. Refused under AWX.
    version_added: 0.2.0
  agent: Enable the QEMU guest agent.
  boot: The boot order, such as V(order=scsi0;net0).
  vga: The display, such as V(std) or V(serial0).
  onboot: Start the VM when its node starts.
  tags: Tags in Proxmox.
  notes: Free text for the VM's notes.
  meta: Metadata for the inventory, such as C(service).
  lease: How long a new VM lives, such as V(30d). An existing VM keeps its lease, with a warning.
  team: The team that shares the VM, or V(none).
  power: Whether the VM should be running.
  provision: The site's provisioning steps to run on a new VM.
  owner: Another user as the owner. Only for admins and managers. Refused under AWX.
  options: Raw keys of Proxmox's configuration. Only for admins.

returned:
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
    sample: [{name: web1, vmid: 8000, ip: 192.0.2.50, state: active, power: running}]

# VmInfo
result:
  name: The VM's name.
  vmid: Its VMID.
  node: The node that it is on.
  kind: V(qemu) or V(lxc).
  owner: Its owner.
  team: Its team, or null.
  state: Its state in the ledger, such as V(active), V(expired), V(trashed) or V(deleted).
  power: Such as V(running), V(stopped) or V(unknown).
  ip: Its address, or null if that is not known.
  cores: Its CPU cores.
  memory_mib: Its memory in MiB.
  disk_gib: The size of its disks in GiB.
  expires: The end of its lease in UTC, or null.
  image: The image that it was made from, or null.
  network: Its network, or null.
  managed_team: The team whose managers created it, or null.
  batch: Its batch, or null.
  login: The login for SSH, or null.
  ssh_port: The port for SSH.
  action: What the job did to it, such as V(create), or null.
  changes: The old and the new value of each field that changed.
  restart: Whether the change restarts it.
  warnings: Warnings about this VM.
  error: C(code), C(message) and C(hint), or null.
  steps: {description: The outcome of each step., returned: after provisioning}
  provision_job: {description: The ID of the job that ran the steps., returned: after provisioning}
  earliest_deletion: When a VM that is trashed or expired may be destroyed, or null.
  offered_to: The user to whom it is offered, or null.
  shared_with: The users with whom it is shared.
  tags: {description: Its tags., returned: &by_name when one VM is read by name}
  notes: {description: Its notes., returned: *by_name}
  meta: {description: Its metadata., returned: *by_name}
  disks: {description: "The size of each disk in GiB, by slot.", returned: *by_name}
  protected: {description: Whether Proxmox protects it from deletion., returned: *by_name}
  usage: {description: "Its uptime, and its use of CPU, memory and network.", returned: *by_name}
  password: {description: The login's new password., returned: when a password was generated}
  template: {description: The template that it came from., returned: *by_name}
  console: {description: The address of its console in Proxmox., returned: for a VM from an ISO}
