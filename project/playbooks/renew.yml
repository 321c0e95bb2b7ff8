---
- name: Renew leases
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Renew leases
      tenure.pve.vm:
        operation: renew
