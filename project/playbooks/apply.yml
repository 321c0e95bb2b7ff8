---
- name: Bring a batch in line with its file
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Bring a batch in line with its file
      tenure.pve.vm:
        operation: apply
