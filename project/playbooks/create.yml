---
- name: Create VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Create VMs
      tenure.pve.vm:
        operation: create
