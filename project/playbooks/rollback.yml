---
- name: Roll back to a snapshot
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Roll back to a snapshot
      tenure.pve.vm:
        operation: rollback
