---
- name: Take a snapshot
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Take a snapshot
      tenure.pve.vm:
        operation: snapshot
