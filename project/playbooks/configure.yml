---
- name: Change VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Change VMs
      tenure.pve.vm:
        operation: configure
