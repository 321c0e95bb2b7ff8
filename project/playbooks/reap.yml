---
- name: Act on leases
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act on leases
      tenure.pve.vm:
        operation: reap
