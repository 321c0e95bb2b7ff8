---
- name: Delete VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Delete VMs
      tenure.pve.vm:
        operation: delete
