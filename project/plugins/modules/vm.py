"""The documentation of the action `tenure.pve.vm`. ansible-doc looks for it here."""

DOCUMENTATION = r"""
module: vm
short_description: Bring Proxmox VE VMs to a state, within their owner's rights and quota
author: The tenure maintainers
description:
  - Creates, changes, starts, stops and deletes a whole list of VMs in one call, side by side.
  - It runs in the controller and needs no connection. It checks ownership, quota and lease, records
    every change in the ledger's audit chain, and fails the task on a refusal.
  - The cluster, its secrets and the policy come from the site file that E(TENURE_CONFIG) names,
    never from variables. The caller is the account that runs Ansible, the launcher's job, or AWX's
    record of who launched the job.
attributes:
  check_mode:
    description: Applies the policy and changes nothing.
    support: full
  diff_mode:
    description: Shows each VM's fields before and after.
    support: full
options:
  vms:
    description:
      - The VM requests. An existing VM is named by C(name) or C(vmid).
      - "Fields: C(name), C(vmid), C(image), C(size), C(cores), C(sockets), C(vcpus), C(memory),
        C(balloon), C(disk), C(disks), C(network), C(ip), C(gateway), C(firewall), C(nameserver),
        C(searchdomain), C(node), C(storage), C(full), C(user), C(ssh_keys), C(password),
        C(password_file), C(agent), C(boot), C(vga), C(onboot), C(tags), C(notes), C(meta),
        C(lease), C(team), C(power), C(provision), C(owner) and C(options)."
      - A field that is left out is never changed.
      - Under AWX, C(password_file) and another user as C(owner) are refused.
    type: list
    elements: dict
  state:
    description: V(present) creates a VM, or changes one that exists. It never replaces one.
    type: str
    choices: [present, started, stopped, restarted, absent]
    default: present
  force:
    description: With V(stopped), pull the plug instead of shutting down.
    type: bool
    default: false
  now:
    description: With V(absent), destroy the VM at once, even where the site has a trash.
    type: bool
    default: false
  if_exists:
    description: With V(absent), a VM that the caller does not have is no error.
    type: bool
    default: false
  restart:
    description: With V(present), restart a running VM if a change needs it.
    type: bool
    default: true
  timeout:
    description: Seconds that a clean shutdown may take before the plug is pulled.
    type: int
    default: 60
  operation:
    description:
      - For the collection's own playbooks, in place of O(state), and not for other use. The request
        is then read from C(tenure_vms), or for one VM from the survey names.
    type: str
"""

EXAMPLES = r"""
- name: Have two web servers
  tenure.pve.vm:
    vms:
      - {name: web1, image: debian-13, size: small}
      - {name: web2, image: debian-13, cores: 2, memory: 4G}
  register: web

- name: Delete one of them
  tenure.pve.vm:
    vms: [{name: web2}]
    state: absent
"""

RETURN = r"""
job:
  description: The job's ID in the ledger.
  type: str
  returned: unless in check mode, or refused before a job was recorded
status:
  description: V(ok), V(failed), V(invalid) or V(refused).
  type: str
  returned: always
error:
  description: C(code), C(message) and C(hint), or null.
  type: dict
  returned: always
stats:
  description: What the collection's playbooks print and hand to M(ansible.builtin.set_stats).
  type: dict
  returned: with O(operation)
vms:
  description: One entry for each VM, as C(tenure --json) prints it.
  type: list
  elements: dict
  returned: always
  sample: [{name: web1, vmid: 8000, ip: 192.0.2.50, state: active, power: running, action: create}]
"""
