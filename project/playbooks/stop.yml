---
- name: Stop VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop VMs
      tenure.pve.vm:
        operation: stop
