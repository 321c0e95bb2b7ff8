---
- name: Apply a batch file
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Apply a batch file
      tenure.pve.vm:
        operation: apply
