---
- name: Delete a snapshot
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Delete a snapshot
      tenure.pve.vm:
        operation: snapshot_delete
