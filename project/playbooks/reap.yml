---
- name: Enforce leases
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Enforce leases
      tenure.pve.vm:
        operation: reap
