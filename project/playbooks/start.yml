---
- name: Start VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start VMs
      tenure.pve.vm:
        operation: start
